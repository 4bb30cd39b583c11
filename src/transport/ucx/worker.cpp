#include "transport/ucx/worker.h"

#include <fmt/format.h>

#include <algorithm>
#include <cstdio>
#include <cstdlib>

#include "base/archive.h"
#include "base/error.h"
#include "base/limits.h"
#include "base/listeners.h"
#include "base/system.h"
#include "base/text.h"

namespace troupe::ucx {
namespace {

// UCX 1.13 tells of its transports only in reports, which it prints.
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

}  // namespace

Worker::Worker(const Devices& devices)
    : library_(Library::load()),
      context_(nullptr, library_.ucp_cleanup),
      worker_(nullptr, library_.ucp_worker_destroy) {
  if (devices.verbs_ports.empty()) {
    start(devices);
    return;
  }
  // Given verbs that it cannot use, UCX fails where it could have fallen back.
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
  uses_verbs_ = std::ranges::any_of(resources(), [](const std::string& resource) {
    return device_of(resource).find(':') != std::string::npos;
  });
  if (!uses_verbs_) why_not_verbs_ = obstacle.value_or(guess_why_not_verbs());
}

void Worker::start(const Devices& devices) {
  // UCX carries only what leaves the node. Its own shared memory would need megabytes of /dev/shm.
  const EnvironmentDefault networks_only("UCX_TLS", "^sm,self");
  // Our list may name devices that UCX has no use for.
  std::optional<EnvironmentDefault> quiet;
  if (environment_value("UCX_NET_DEVICES").empty()) quiet.emplace("UCX_WARN_INVALID_CONFIG", "n");
  const EnvironmentDefault chosen("UCX_NET_DEVICES", devices.names().c_str());
  // Gives up on an address that does not answer after 15 s, and not after two minutes.
  const EnvironmentDefault few_attempts("UCX_TCP_SYN_CNT", "3");
  // UCX 1.13 writes that number over this one, so its default must be given again.
  const EnvironmentDefault restored("UCX_TCP_TX_MAX_BUFS", "-1");
  // A large payload takes a system call for each segment, and by default those have only 64 KiB.
  const EnvironmentDefault long_segments("UCX_TCP_RX_SEG_SIZE", "256K");
  // UCX 1.13 aborts if, while it handles one socket's event, it closes a socket whose event is
  // later in the same batch, as an answer to a dead peer makes it do.
  const EnvironmentDefault no_batches("UCX_TCP_MAX_POLL", "1");
  // If a probe over TCP reaches an endpoint that has just been closed, UCX calls the sender back,
  // and prints an error if that has finished too. Only verbs need probes to hear of a death.
  std::optional<EnvironmentDefault> no_probes;
  if (devices.verbs_ports.empty()) no_probes.emplace("UCX_KEEPALIVE_INTERVAL", "inf");

  ucp_params_t parameters{};
  parameters.field_mask = UCP_PARAM_FIELD_FEATURES;
  parameters.features = UCP_FEATURE_AM | UCP_FEATURE_WAKEUP;
  ucp_context_h context = nullptr;
  library_.check(
      library_.ucp_init_version(UCP_API_MAJOR, UCP_API_MINOR, &parameters, nullptr, &context),
      "start; check UCX_TLS and UCX_NET_DEVICES");
  context_.reset(context);

  ucp_worker_params_t options{};
  options.field_mask = UCP_WORKER_PARAM_FIELD_THREAD_MODE;
  options.thread_mode = UCS_THREAD_MODE_SERIALIZED;  // The engine's lock sees to that.
  ucp_worker_h worker = nullptr;
  const auto earlier_listeners = tcp_listeners();
  library_.check(library_.ucp_worker_create(context, &options, &worker), "create a worker");
  worker_.reset(worker);

  // UCX would keep a descriptor for every silent caller, and stops listening once it has none left.
  // Its own sockets are those that are new and whose ports are in its address.
  const std::string own_address = address();
  for (const auto& [port, listener] : tcp_listeners()) {
    if (!earlier_listeners.contains(port) && own_address.find(to_bytes(port)) != std::string::npos)
      hold_back_silent_callers(listener);
  }
}

std::string Worker::limits_behind(ucs_status_t status) const {
  // These are how verbs say that a buffer could not be locked in memory.
  const bool may_be_locking =
      uses_verbs_ && (status == UCS_ERR_IO_ERROR || status == UCS_ERR_NO_MEMORY);
  return limits_nearly_reached() + (may_be_locking ? locked_memory_limit() : "");
}

std::string Worker::guess_why_not_verbs() const {
  for (const char* name : {"UCX_NET_DEVICES", "UCX_TLS"}) {
    if (const std::string_view value = environment_value(name); !value.empty())
      return fmt::format("{} is \"{}\"", name, value);
  }
  return "UCX cannot open it; check /dev/infiniband, the verbs providers and `ucx_info -d`";
}

std::string Worker::address() const {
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

// From lines like "# resource 0 : md 1 dev 0 flags -- tcp/eth0".
std::vector<std::string> Worker::resources() const {
  std::vector<std::string> resources;
  for (const std::string& line : lines_of_report(library_.ucp_context_print_info, context_.get())) {
    if (line.find(" resource ") != std::string::npos) resources.push_back(split(line, " ").back());
  }
  return resources;
}

// From lines like "# lane[0]: 1:tcp/eth0.0 md[1] -> md[1]/tcp/sysdev[255] rma_bw#0 am am_bw#0".
std::vector<std::string> Worker::resources_of(ucp_ep_h endpoint) const {
  std::vector<std::string> resources;
  for (const std::string& line : lines_of_report(library_.ucp_ep_print_info, endpoint)) {
    const std::vector<std::string> words = split(line, " ");
    const bool carries_data =
        std::ranges::count(words, "am") > 0 || line.find("_bw#") != std::string::npos;
    if (words.size() < 3 || !words[1].starts_with("lane[") || !carries_data) continue;
    const std::string lane = words[2].substr(words[2].find(':') + 1);
    add_once(resources, lane.substr(0, lane.rfind('.')));
  }
  return resources;
}

std::vector<Interface> Worker::interfaces() const {
  const std::vector<std::string> all = resources();
  std::vector<Interface> interfaces = running_interfaces();
  std::erase_if(interfaces, [&](const Interface& interface) {
    return std::ranges::count(all, interface.name, device_of) == 0;
  });
  return interfaces;
}

std::string Worker::describe_addresses() const {
  const std::vector<Interface> interfaces = running_interfaces();
  std::vector<std::string> addresses;
  for (const std::string& resource : resources()) {
    const std::string device = device_of(resource);
    const auto interface = std::ranges::find(interfaces, device, &Interface::name);
    add_once(addresses, interface == interfaces.end() ? device : device + " " + interface->address);
  }
  return fmt::format("{}", fmt::join(addresses, ", "));
}

}  // namespace troupe::ucx
