// A small message within a node, with no request: straight from a blocking call into the ring, and
// straight out of the ring into the call that waits for it. Whatever is out of the ordinary is
// declined, and left to the general path. The peer cannot tell the two apart.
#pragma once

#include "engine/engine.h"
#include "transport/shm/ring_reader.h"
#include "transport/shm/ring_writer.h"

namespace troupe {

// Null if anything is amiss or being traced, or if nothing has gone that way yet.
inline Engine::Peer* Engine::clear_route_to(PeerId peer) {
  WorldState& world = world_with(peer);
  if (world.is_troubled || failure_ || tracer) [[unlikely]]
    return nullptr;
  Peer& route = world.peers[index_of(peer)];
  if (route.rings.to == nullptr || route.rings.from == nullptr) [[unlikely]] {
    if (route.transport != nullptr) route.rings = route.transport->rings_with(peer);
  }
  return &route;
}

inline bool Engine::can_send_at_once(PeerId peer, Context context, std::size_t bytes) {
  const Peer* route = bytes <= small_bytes ? clear_route_to(peer) : nullptr;
  return route != nullptr && route->rings.to != nullptr && !route->rings.to->is_behind &&
         route->budgets[budget_of(context)].credit >= cost_of(bytes) &&
         route->rings.to->has_room_for(bytes);
}

// Only if it can. Returns the message's sequence number.
inline std::uint32_t Engine::send_at_once(PeerId peer, const Envelope& envelope,
                                          Signature signature, std::span<const std::byte> payload) {
  Peer& route = world_with(peer).peers[index_of(peer)];
  const std::uint32_t sequence = route.messages_sent++;
  route.budgets[budget_of(envelope.context)].credit -= cost_of(payload.size());
  route.rings.to->write_message({envelope, payload.size(), sequence, message_kind, signature},
                                payload);
  return sequence;
}

// As clear_route_to, and null too if a message is held for the receive, or other work must advance.
inline Engine::Peer* Engine::clear_route_from(PeerId peer, const Envelope& pattern) {
  constexpr unsigned most_in_a_row = 1024;
  // A rank that never has to wait must still hear from the others.
  if (++count_at_once_ % most_in_a_row == 0) [[unlikely]]
    catch_up();
  Peer* route = clear_route_to(peer);
  const bool is_clear = route != nullptr && route->rings.from != nullptr &&
                        underway_.later == &underway_ && watches_.empty() && ready_tasks_.empty() &&
                        probe(pattern) == nullptr;
  return is_clear ? route : nullptr;
}

// If the peer's next message has come and fits the pattern, offers it to take(header, payload),
// which returns whether it has. Receives that are posted already get their messages first.
inline bool Engine::take_at_once(PeerId peer, const Envelope& pattern, const auto& take) {
  Peer* route = clear_route_from(peer, pattern);
  if (route == nullptr) return false;
  shm::RingReader& reader = *route->rings.from;
  for (const shm::Cell* cell = nullptr; (cell = reader.peek()) != nullptr; reader.pop()) {
    if (!is_next_message(*route, *cell)) return false;
    if (!matcher_.has_receives() || matcher_.find_receive(cell->envelope) == nullptr)
      return take_message(peer, *route, *cell, pattern, take);
    guarded([&] { on_message(peer, cell->header(), reader.payload_of(*cell)); });
  }
  return false;
}

// The same, but waits a moment. Nothing else advances meanwhile, so there must be nothing else.
inline bool Engine::receive_at_once(PeerId peer, const Envelope& pattern, const auto& take) {
  constexpr unsigned most_looks = 4096;
  constexpr int most_yields = 8;
  Peer* route = clear_route_from(peer, pattern);
  if (route == nullptr || matcher_.has_receives()) return false;

  const shm::RingReader& reader = *route->rings.from;
  const bool may_spin = patience_.spin.count() > 0;
  const shm::Cell* cell = reader.peek(may_spin ? most_looks : 1);
  // Other threads would have to be let in while we yield.
  for (int yields = 0; cell == nullptr && !may_spin && !lock_.is_enabled() && yields < most_yields;
       ++yields) {
    give_way();
    cell = reader.peek();
  }
  return cell != nullptr && is_next_message(*route, *cell) &&
         take_message(peer, *route, *cell, pattern, take);
}

inline bool Engine::is_next_message(const Peer& route, const shm::Cell& cell) const {
  return cell.kind == shm::CellKind::message && cell.header_kind == message_kind &&
         cell.sequence == route.messages_matched && overtakers_.empty();
}

inline bool Engine::take_message(PeerId peer, Peer& route, const shm::Cell& cell,
                                 const Envelope& pattern, const auto& take) {
  const Header header = cell.header();
  const Envelope& envelope = header.envelope;
  if (envelope.context != pattern.context || envelope.source != pattern.source ||
      (envelope.tag != pattern.tag && pattern.tag != any) ||
      !take(header, route.rings.from->payload_of(cell)))
    return false;
  ++route.messages_matched;
  owe_credit(world_with(peer), peer, header);
  route.rings.from->pop();
  return true;
}

}  // namespace troupe
