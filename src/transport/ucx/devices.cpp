#include "transport/ucx/devices.h"

#include <fmt/format.h>
#include <linux/capability.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <functional>

namespace troupe::ucx {
namespace {

// UCX's own receive buffers take over 64 MiB before the first message.
constexpr rlim_t least_locked_bytes = 128 << 20;

bool is_exempt_from_lock_limit() {
  __user_cap_header_struct header{.version = _LINUX_CAPABILITY_VERSION_3};
  std::array<__user_cap_data_struct, _LINUX_CAPABILITY_U32S_3> held{};
  return syscall(SYS_capget, &header, held.data()) == 0 &&
         (held[0].effective & (1U << CAP_IPC_LOCK)) != 0;
}

// Keeps the items that suit, unless none does.
template <typename Item, typename Test>
std::vector<Item> preferring(std::vector<Item> items, Test suits) {
  if (std::ranges::any_of(items, suits)) std::erase_if(items, std::not_fn(suits));
  return items;
}

}  // namespace

Devices Devices::find(const std::vector<std::string>& nearest, bool peers_are_on_this_host) {
  Devices devices{.verbs_ports = ports_on(nearest, active_verbs_ports())};
  if (!peers_are_on_this_host) {
    devices.interfaces = preferring(running_interfaces(), [](const Interface& interface) {
      return may_lead_to_other_hosts(interface.name);
    });
  }
  if (devices.interfaces.empty()) devices.interfaces = {{"lo", "127.0.0.1"}};
  return devices;
}

std::string Devices::names() const {
  std::vector<std::string> names = verbs_ports;
  for (const Interface& interface : interfaces) names.push_back(interface.name);
  return fmt::format("{}", fmt::join(names, ","));
}

std::vector<std::string> ports_on(const std::vector<std::string>& cards,
                                  std::vector<std::string> ports) {
  return preferring(std::move(ports), [&](const std::string& port) {
    return std::ranges::count(cards, port.substr(0, port.rfind(':'))) > 0;
  });
}

std::optional<std::string> make_room_for_locked_memory() {
  rlimit limit{};
  getrlimit(RLIMIT_MEMLOCK, &limit);
  limit.rlim_cur = limit.rlim_max;
  setrlimit(RLIMIT_MEMLOCK, &limit);
  if (limit.rlim_max >= least_locked_bytes || is_exempt_from_lock_limit()) return std::nullopt;
  return fmt::format("the memlock limit is only {} KiB; raise it until `ulimit -l` says unlimited",
                     limit.rlim_max >> 10);
}

}  // namespace troupe::ucx
