#pragma once

#include <array>
#include <functional>
#include <memory>

#include "base/log.h"
#include "rendezvous/protocols.h"
#include "rendezvous/timings.h"

namespace troupe::rendezvous {

// Moves the payloads that do not go eagerly: asks `choose` for each, and hands it to that protocol.
class Rendezvous {
 public:
  Rendezvous(Owner& owner, Pool& pool, Explainer& explainer);

  // Each adds the protocols that work over that transport, or with null removes them.
  void use_node_transport(shm::ShmTransport* node);
  void use_network_transport(NetworkTransport* network);
  void use_stream_transport(StreamTransport* stream, std::size_t most_staged_bytes);
  // For a protocol from a higher layer, which must outlive this.
  void use(Protocol& protocol) { protocol_at(protocol.id) = &protocol; }
  Sends& sends() { return sends_; }
  Timings& timings() { return timings_; }

  // These two complete the header. The first is for a send that may end before it is matched, and
  // returns whether it has; if not it has done nothing.
  bool send_buffered(const Route& route, Outgoing& outgoing);
  void send(const Route& route, Outgoing& outgoing);
  // `header` is the request's.
  void get(const Route& route, const Header& header, Incoming& incoming);
  // Whether the send of that request has ended already.
  static bool is_buffered(const Header& header) {
    return proposal_in(header) == ProtocolId::buffered_eager;
  }

  // As in Protocol.
  bool on_request(PeerId peer, const Header& header, std::span<const std::byte> payload);
  bool on_step(PeerId peer, const Header& header, std::span<const std::byte> payload);
  void on_sent(Outgoing& outgoing) { protocol_at(proposal_in(outgoing.header))->on_sent(outgoing); }
  void discard(PeerId peer, const Header& header, const Request& request);
  void withdraw(const Route& route);

 private:
  Protocol*& protocol_at(ProtocolId id) { return protocols_.at(static_cast<std::size_t>(id)); }
  void own(ProtocolId id, std::unique_ptr<Protocol> protocol);
  Situation situation_of(const Route& route, const Outgoing& outgoing) const;
  bool is_far(PeerId peer, std::size_t bytes) const;
  void measure_distance(PeerId peer, std::size_t bytes) const;
  bool is_cross_memory_quicker(PeerId peer, std::size_t bytes);
  bool start(const Route& route, Outgoing& outgoing, const Side& source, ProtocolId protocol);
  void explain(const Choice& choice) const;

  Owner& owner_;
  Pool& pool_;
  Explainer& explainer_;
  shm::ShmTransport* node_ = nullptr;
  StreamTransport* stream_ = nullptr;
  Sends sends_;
  Timings timings_;
  std::array<Protocol*, 1U << protocol_bits> protocols_{};
  std::array<std::unique_ptr<Protocol>, protocol_count> owned_;
};

}  // namespace troupe::rendezvous
