#include "transport/ucx/worker.h"

#include <cstdio>
#include <cstdlib>
#include <filesystem>
#include <optional>
#include <sstream>

#include "base/system.h"

namespace troupe::ucx {
namespace {

bool has_verbs_device() {
  std::error_code no_such_folder;
  return std::filesystem::directory_iterator("/sys/class/infiniband", no_such_folder) !=
         std::filesystem::directory_iterator();
}

ucp_context_h new_context(const Library& library, bool peers_are_on_this_host) {
  // UCX carries only what leaves the node. Its own shared memory would need megabytes of /dev/shm.
  const EnvironmentDefault networks_only("UCX_TLS", "^sm,self");
  std::optional<EnvironmentDefault> loopback;
  if (peers_are_on_this_host && !has_verbs_device()) loopback.emplace("UCX_NET_DEVICES", "lo");
  ucp_params_t parameters{};
  parameters.field_mask = UCP_PARAM_FIELD_FEATURES;
  parameters.features = UCP_FEATURE_AM | UCP_FEATURE_WAKEUP;
  ucp_context_h context = nullptr;
  library.check(
      library.ucp_init_version(UCP_API_MAJOR, UCP_API_MINOR, &parameters, nullptr, &context),
      "start; check UCX_TLS and UCX_NET_DEVICES");
  return context;
}

ucp_worker_h new_worker(const Library& library, ucp_context_h context) {
  ucp_worker_params_t parameters{};
  parameters.field_mask = UCP_WORKER_PARAM_FIELD_THREAD_MODE;
  parameters.thread_mode = UCS_THREAD_MODE_SERIALIZED;  // The engine's lock sees to that.
  ucp_worker_h worker = nullptr;
  library.check(library.ucp_worker_create(context, &parameters, &worker), "create a worker");
  return worker;
}

}  // namespace

Worker::Worker(bool peers_are_on_this_host)
    : library_(Library::load()),
      context_(new_context(library_, peers_are_on_this_host), library_.ucp_cleanup),
      worker_(new_worker(library_, context_.get()), library_.ucp_worker_destroy) {}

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

std::vector<std::string> Worker::devices() const {
  // UCX 1.13 offers them only in a report, on lines like "# resource 0 : md 1 ... tcp/eth0".
  char* text = nullptr;
  std::size_t length = 0;
  std::FILE* stream = open_memstream(&text, &length);
  if (stream == nullptr) throw std::bad_alloc();
  library_.ucp_context_print_info(context_.get(), stream);
  std::fclose(stream);
  std::istringstream report(text);
  std::free(text);

  std::vector<std::string> devices;
  for (std::string line; std::getline(report, line);) {
    if (line.find(" resource ") != std::string::npos)
      devices.push_back(line.substr(line.rfind(' ') + 1));
  }
  return devices;
}

}  // namespace troupe::ucx
