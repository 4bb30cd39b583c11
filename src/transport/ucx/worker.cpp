#include "transport/ucx/worker.h"

#include <fmt/format.h>
#include <netinet/in.h>

#include <algorithm>
#include <cstdio>
#include <cstdlib>

#include "base/archive.h"
#include "base/error.h"
#include "base/limits.h"
#include "base/system.h"
#include "base/text.h"
#include "transport/ucx/log_mute.h"
#include "transport/ucx/tcp_settings.h"

namespace troupe::ucx {
namespace {

template <typename Handle>
std::vector<std::string> lines_of_report(void (*print)(Handle, std::FILE*), Handle handle) {
  char* text = nullptr;
  std::size_t length = 0;
  std::FILE* stream = open_memstream(&text, &length);
  if (stream == nullptr) throw std::bad_alloc();
  print(handle, stream);
  std::fclose(stream);
  const std::unique_ptr<char, void (*)(void*)> owner(text, std::free);
  return split(text, "\n");
}

void add_once(std::vector<std::string>& items, const std::string& item) {
  if (std::ranges::count(items, item) == 0) items.push_back(item);
}

std::string device_of(const std::string& resource) {
  return resource.substr(resource.find('/') + 1);
}

bool is_tcp(const std::string& resource) { return resource.starts_with("tcp/"); }

// UCX's own time-outs would end a connection in an outage of 8 s over verbs, or 18 s over TCP.
void set_time_outs(Configuration& configuration, std::chrono::seconds silence_limit) {
  constexpr std::int64_t longest = 24 * 3600;
  const std::int64_t limit =
      silence_limit.count() == 0 ? longest : std::min<std::int64_t>(silence_limit.count(), longest);
  // The kernel takes no more than 127 probes.
  const std::int64_t interval = limit / 30 + 1;
  configuration.set_default("UCX_TCP_KEEPINTVL", fmt::format("{}s", interval));
  configuration.set_default("UCX_TCP_KEEPCNT", std::to_string(limit / interval + 6));
  // A NIC retries 7 times, and its time-out is 4.096 us times a power of two. One lost packet
  // may cost a whole time-out, so that stays at 17 s or less.
  double seconds = 4.096e-6 * (1 << 18);
  while (7 * seconds < static_cast<double>(limit) && seconds < 17) seconds *= 2;
  configuration.set_default("UCX_RC_TIMEOUT", fmt::format("{:.3f}s", seconds),
                            {"UCX_RC_VERBS_TIMEOUT", "UCX_RC_MLX5_TIMEOUT", "UCX_DC_MLX5_TIMEOUT"});
  configuration.set_default("UCX_UD_TIMEOUT",
                            fmt::format("{}s", std::max<std::int64_t>(2 * limit, 30)),
                            {"UCX_UD_VERBS_TIMEOUT", "UCX_UD_MLX5_TIMEOUT"});
}

}  // namespace

Worker::Worker(const WorkerOptions& options)
    : library_(Library::load()),
      silence_limit_(options.silence_limit),
      job_size_(options.job_size),
      tcp_(options.silence_limit),
      hooks_(library_, tcp_),
      context_(nullptr, library_.ucp_cleanup),
      worker_(nullptr, library_.ucp_worker_destroy) {
  const Devices& devices = options.devices;
  if (devices.verbs_ports.empty()) {
    start(devices);
    return;
  }
  // UCX fails if it is offered verbs that it cannot use, so falling back on TCP is up to us.
  std::optional<std::string> obstacle = make_room_for_locked_memory();
  try {
    if (!obstacle) start(devices);
  } catch (const Error& error) {
    obstacle = error.what();
  }
  if (obstacle) {
    try {
      start({.interfaces = devices.interfaces});
    } catch (const Error& error) {
      fail(ErrorClass::other, "{} (verbs were left out, because {})", error.what(), *obstacle);
    }
  }
  const bool has_verbs = std::ranges::any_of(resources(), [](const std::string& resource) {
    return device_of(resource).find(':') != std::string::npos;
  });
  if (has_verbs) {
    pinner_.emplace(library_, context_.get());
  } else {
    why_not_verbs_ = obstacle.value_or(guess_why_not_verbs());
  }
}

Configuration Worker::configure(const Devices& devices) const {
  Configuration configuration(library_);
  // UCX carries only what leaves the node. Its own shared memory would need megabytes of /dev/shm.
  configuration.set_default("UCX_TLS", "^sm,self");
  // Our list may name devices that UCX has no use for.
  if (!configured_value(library_, "UCX_NET_DEVICES"))
    configuration.set_default("UCX_WARN_INVALID_CONFIG", "n");
  configuration.set_default("UCX_NET_DEVICES", devices.names());
  // A large payload takes a system call for each segment, and by default those have only 64 KiB.
  configuration.set_default("UCX_TCP_RX_SEG_SIZE", "256K");
  // Only verbs need keepalive messages to notice a death. Over TCP, one that reaches an endpoint
  // just closed makes UCX connect back to its sender, and print an error if that has exited too.
  if (devices.verbs_ports.empty()) configuration.set_default("UCX_KEEPALIVE_INTERVAL", "inf");
  // Buffers that stay pinned after their transfers would leave UCX no room for its own.
  if (const std::optional<std::size_t> budget = pinning_budget();
      budget && !devices.verbs_ports.empty())
    configuration.set_default("UCX_RCACHE_MAX_SIZE", std::to_string(*budget),
                              {"UCX_IB_RCACHE_MAX_SIZE"});
  set_time_outs(configuration, silence_limit_);
  for (const auto& [name, value] : workarounds::defaults) configuration.set_default(name, value);
  return configuration;
}

void Worker::start(const Devices& devices) {
  const bool are_configured = configured_value(library_, "UCX_NET_DEVICES").has_value();
  const Configuration configuration = configure(devices);
  const std::vector<Interface> running = are_configured ? running_interfaces() : devices.interfaces;
  tcp_.keep_listeners([](Alias /*from_a_failed_start*/) { return false; });

  hooks_.during(running, [&] {
    const LogMute mute(library_, workarounds::warner_of_unused_settings);
    ucp_params_t parameters{};
    parameters.field_mask = UCP_PARAM_FIELD_FEATURES | UCP_PARAM_FIELD_ESTIMATED_NUM_EPS;
    parameters.features = UCP_FEATURE_AM | UCP_FEATURE_WAKEUP;
    // The ranks on this node (estimated_num_ppn) are left out. UCX would divide a NIC's bandwidth
    // by them, so nodes with different counts could choose different lanes for one connection.
    parameters.estimated_num_eps = static_cast<std::size_t>(job_size_);
    ucp_context_h context = nullptr;
    library_.check(library_.ucp_init_version(UCP_API_MAJOR, UCP_API_MINOR, &parameters,
                                             configuration.get(), &context),
                   "start; check UCX_TLS and UCX_NET_DEVICES");
    context_.reset(context);
    tcp_.set_interfaces(choose_interfaces(devices, are_configured, running));

    ucp_worker_params_t options{};
    options.field_mask = UCP_WORKER_PARAM_FIELD_THREAD_MODE;
    options.thread_mode = UCS_THREAD_MODE_SERIALIZED;  // By the engine's lock.
    ucp_worker_h worker = nullptr;
    library_.check(library_.ucp_worker_create(context, &options, &worker), "create a worker");
    worker_.reset(worker);
  });
  const std::string packed = packed_address();
  tcp_.keep_listeners([&](Alias alias) {
    return packed.find(to_bytes(htonl(alias.address))) != std::string::npos;
  });
}

// UCX is offered only the likeliest interfaces, but any of our addresses may be the one that works.
// Devices and address families that the user has configured restrict the list.
std::vector<Interface> Worker::choose_interfaces(const Devices& devices, bool are_configured,
                                                 const std::vector<Interface>& running) const {
  const std::vector<std::string> used = resources();
  if (std::ranges::none_of(used, is_tcp)) return {};
  std::vector<Interface> interfaces = devices.interfaces;
  if (are_configured) {
    interfaces = running;
    interfaces.push_back(loopback());
    std::erase_if(interfaces, [&](const Interface& interface) {
      return std::ranges::count(used, "tcp/" + interface.name) == 0;
    });
  }
  return in_configured_families(library_, std::move(interfaces));
}

std::string Worker::limits_behind(ucs_status_t status) const {
  // These are how verbs say that a buffer could not be locked in memory.
  const bool may_be_locking =
      uses_verbs() && (status == UCS_ERR_IO_ERROR || status == UCS_ERR_NO_MEMORY);
  return limits_nearly_reached() + (may_be_locking ? locked_memory_limit() : "");
}

std::string Worker::guess_why_not_verbs() const {
  for (const char* name : {"UCX_NET_DEVICES", "UCX_TLS"}) {
    if (const std::optional<std::string> value = configured_value(library_, name))
      return fmt::format("{} is \"{}\"", name, *value);
  }
  return "UCX cannot open it; check /dev/infiniband, the verbs providers and `ucx_info -d`";
}

WorkerAddress Worker::address() const { return {packed_address(), tcp_.contact(), uses_verbs()}; }

std::string Worker::packed_address() const {
  ucp_address_t* address = nullptr;
  std::size_t length = 0;
  library_.check(library_.ucp_worker_get_address(get(), &address, &length), "get an address");
  std::string bytes(reinterpret_cast<const char*>(address), length);
  library_.ucp_worker_release_address(get(), address);
  return bytes;
}

int Worker::descriptor() const {
  int descriptor = -1;
  library_.check(library_.ucp_worker_get_efd(get(), &descriptor),
                 "supply a descriptor to sleep on");
  return descriptor;
}

std::vector<std::string> Worker::resources() const {
  std::vector<std::string> resources;
  for (const std::string& line : lines_of_report(library_.ucp_context_print_info, context_.get())) {
    if (line.find(workarounds::resource_marker) != std::string::npos)
      resources.push_back(split(line, " ").back());
  }
  return resources;
}

std::vector<std::string> Worker::resources_of(ucp_ep_h endpoint, const Contact& peer) const {
  std::vector<std::string> resources;
  for (const std::string& line : lines_of_report(library_.ucp_ep_print_info, endpoint)) {
    const std::vector<std::string> words = split(line, " ");
    const bool carries_data =
        std::ranges::count(words, "am") > 0 || line.find("_bw#") != std::string::npos;
    if (words.size() < 3 || !words[1].starts_with(workarounds::lane_marker) || !carries_data)
      continue;
    const std::string lane = words[2].substr(words[2].find(':') + 1);
    // UCX does not know which interface its connection has turned out to use.
    const auto used = is_tcp(lane) ? tcp_.interfaces_to(peer) : std::set<std::string>();
    for (const std::string& interface : used) add_once(resources, "tcp/" + interface);
    if (used.empty()) add_once(resources, lane.substr(0, lane.rfind('.')));
  }
  return resources;
}

std::string Worker::describe_addresses() const {
  std::vector<std::string> addresses;
  for (const Interface& interface : interfaces())
    addresses.push_back(interface.name + " " + interface.address);
  for (const std::string& resource : resources()) {
    if (!is_tcp(resource)) add_once(addresses, device_of(resource));
  }
  return fmt::format("{}", fmt::join(addresses, ", "));
}

}  // namespace troupe::ucx
