#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <tuple>
#include <vector>

#include "topology/container.h"
#include "topology/cpus.h"
#include "topology/place.h"

namespace troupe {

// Changes with anything that two processes must agree on: the card, the rings or the wire headers.
inline constexpr std::string_view protocol_tag = "TrpW";

#ifdef __aarch64__
inline constexpr std::string_view own_architecture = "aarch64";
#else
inline constexpr std::string_view own_architecture = "x86-64";
#endif

// Each process numbers its worlds for itself, and never uses a number twice.
using WorldNumber = std::uint32_t;
inline constexpr WorldNumber launched_world = 0;

// What a process has as its MPI_COMM_WORLD when it is about to join a world.
enum class CommWorldState : std::uint8_t {
  none,
  unused,   // A world that is over, before MPI was initialised on it. Another can take its place.
  current,  // A world that goes on beside the new one.
  outdated  // For good, a world that the program has moved on from.
};
constexpr CommWorldState last_of(CommWorldState /*any*/) { return CommWorldState::outdated; }

// How to reach a process. A world is a list of cards.
struct Card {
  std::uint64_t identity = 0;  // Random. Names the process's socket on its node.
  std::uint64_t secret = 0;    // Random. A peer that connects must show it.
  Place place;
  bool has_membarrier = false;
  std::uint64_t core_cache_bytes = 512 << 10;
  std::string architecture{own_architecture};

  CpuSet cpus;
  bool may_use_nccl = false;  // It has a GPU, and NCCL is not turned off.
  // These are empty in a world of one node.
  std::vector<std::string> tcp_hosts;  // The addresses of the TCP transport, the likeliest first.
  std::uint16_t tcp_port = 0;
  std::string network_address;  // UCX's, if the process uses that.
  std::string whereabouts;      // The same for people: the host, and its devices' addresses.
  std::string why_not_verbs;    // If it has fallen back to TCP.
  std::string description;      // Such as "process 12 on a".
  std::vector<std::string> detector_addresses;  // As "ADDRESS PORT"; none in a world of one host.
  Container container;

  // These are set in a card for a world that has no launcher.
  WorldNumber world_number = launched_world;
  std::uint64_t world_secret = 0;            // Random. The world's contexts are derived from it.
  std::optional<std::uint64_t> name_in_job;  // If the process has a launcher too.
  CommWorldState comm_world = CommWorldState::none;

  auto fields() {
    return std::tie(identity, secret, place, has_membarrier, core_cache_bytes, may_use_nccl, cpus,
                    tcp_hosts, tcp_port, network_address, whereabouts, why_not_verbs, description,
                    detector_addresses, container, world_number, world_secret, name_in_job,
                    comm_world, architecture);
  }

  bool has_network_address() const { return !tcp_hosts.empty() || !network_address.empty(); }

  std::string encode() const;
  // Throws if the bytes are not an undamaged card of this version and architecture.
  static Card decode(std::string_view bytes);
};

}  // namespace troupe
