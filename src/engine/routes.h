#pragma once

#include <string>

#include "engine/world.h"
#include "transport/loopback.h"

namespace troupe {

namespace shm {
class ShmTransport;
}

// The process's transports, and which of them leads to each member.
class Routes {
 public:
  Routes(Engine& engine, Transport::Listener& listener) : engine_(engine), loopback_(listener) {}

  // From now on the engine polls it. Null removes it, which needs every world to be closed.
  void use_node_transport(shm::ShmTransport* node);
  void use_network_transport(NetworkTransport* network);
  // With both, the stream leads to the peers whose cards have no address for the network.
  void use_stream_transport(StreamTransport* stream, std::size_t most_staged_bytes = 0);

  // Chooses on first use.
  Member& open(Member& member) {
    if (member.transport == nullptr) [[unlikely]]
      choose(member);
    return member;
  }
  // What carries its data, such as "shared memory".
  std::string describe(Member& member);
  // For a wait that involves no message. The death of a member on another node shows as a loss
  // instead, some time after this.
  bool has_died(Member& member);
  // Whether closing every world would cut nothing short. Keep advancing the engine until so.
  bool flush();
  // Ends one use of the peer, and after the last disconnects.
  void release(PeerId peer, bool is_graceful);

 private:
  void choose(Member& member);
  Transport* choose_between_nodes(const Member& member) const;
  void replace(Transport*& kept, Transport* transport);

  Engine& engine_;
  Loopback loopback_;
  Transport* node_ = nullptr;
  Transport* network_ = nullptr;
  Transport* stream_ = nullptr;
};

}  // namespace troupe
