// Every difference between versions of UCX, and every fault of one version, that Troupe works
// round. Troupe supports 1.13 to 1.22. An entry that takes no `Version` names the one in which its
// fault was seen, and is harmless on the others.
#pragma once

#include <array>
#include <chrono>
#include <compare>
#include <string_view>
#include <utility>

namespace troupe::ucx {

struct Version {
  unsigned major = 0;
  unsigned minor = 0;

  auto operator<=>(const Version&) const = default;
};

namespace workarounds {

// Settings

// From 1.15 ucs_config_parser_fill_opts takes a list entry, in place of a table and its prefix.
constexpr bool parser_takes_list_entry(Version version) { return version >= Version{1, 15}; }

// Before 1.17 ucp_config_modify knows TCP's settings only without their prefix: "KEEPCNT" for
// "TCP_KEEPCNT". Those of verbs keep "RC_" and "UD_", which name tables that transports share.
constexpr std::string_view name_to_modify(std::string_view name, Version version) {
  constexpr std::string_view tcp = "TCP_";
  return version < Version{1, 17} && name.starts_with(tcp) ? name.substr(tcp.size()) : name;
}

// Before 1.21 this function of UCX warns of each modified setting that no open transport has, such
// as a time-out of verbs on a host without them. Its messages are muted.
inline constexpr const char* warner_of_unused_settings = "ucp_warn_unused_uct_config";

// The modules that would load CUDA into a host-only program. From 1.20 "gda" is one: it lets a GPU
// drive a NIC, and comes with the verbs modules and not with "cuda".
inline constexpr const char* all_but_cuda_modules = "^cuda,gda";

inline constexpr std::array<std::pair<const char*, const char*>, 3> defaults{{
    // From 1.16 a host whose address is on a bridge would otherwise have no device.
    {"UCX_TCP_BRIDGE_ENABLE", "y"},
    // 1.13 writes UCX_TCP_SYN_CNT over this setting, so its default must be given again.
    {"UCX_TCP_TX_MAX_BUFS", "-1"},
    // 1.13 takes sockets' events in batches, and aborts if handling one closes a socket whose event
    // is later in the batch. Answering a dead peer does that. Later versions keep the assertion.
    {"UCX_TCP_MAX_POLL", "1"},
}};

// Connections

// From 1.20.1 TCP asks this function whether an interface has the best route to a peer. No route
// leads to one of TcpLayer's aliases, so the function is hooked wherever it exists.
inline constexpr const char* route_check = "ucs_netlink_is_best_route";

// 1.13 aborts if an endpoint is closed while it is still connecting. So a worker is flushed before
// its endpoints are closed, for at most this long.
inline constexpr std::chrono::seconds time_to_flush_before_closing{1};

// 1.13 may abort a process whose peer dies while the two connect. So a world that must survive
// deaths connects all its pairs at the start, and waits this long for that. In a larger world most
// pairs never talk, and each connects on first use.
inline constexpr std::chrono::seconds time_to_connect_early{2};
inline constexpr int most_members_to_connect_early = 128;

// While a peer has yet to answer a new TCP connection, 1.13 claims to have work and has none. After
// this many such claims in a row, a rank sleeps on a timer and not on the worker's descriptor.
inline constexpr int most_false_wake_ups = 8;

// Reports

// 1.13 has no call that lists the transports of a context or of an endpoint, so they are read from
// the reports that it prints. These mark the lines, which look like:
//   # resource 0 : md 1 dev 0 flags -- tcp/eth0
//   # lane[0]: 1:tcp/eth0.0 md[1] -> md[1]/tcp/sysdev[255] rma_bw#0 am am_bw#0
inline constexpr std::string_view resource_marker = " resource ";
inline constexpr std::string_view lane_marker = "lane[";

}  // namespace workarounds
}  // namespace troupe::ucx
