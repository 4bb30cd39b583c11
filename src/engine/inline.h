// Inline sends and receives: a small message within a node, with no request. It goes straight from
// a blocking call into the ring, and straight out of the ring into the call that waits for it.
// Whatever is out of the ordinary is declined, and left to the general path. The peer cannot tell
// the two apart.
#pragma once

#include "engine/engine.h"
#include "transport/shm/link.h"

namespace troupe {

inline bool Messaging::can_send_inline(const Member& to, Context context, std::size_t bytes) const {
  if (bytes > small_bytes || to.link == nullptr || to.world->has_failures ||
      engine_.progress.is_broken())
    return false;
  std::optional<shm::RingWriter>& writer = to.link->writer;
  return writer && !writer->is_behind &&
         to.budgets[FlowControl::budget_of(context)].credit >= FlowControl::cost_of(bytes) &&
         writer->has_room_for(bytes);
}

// Only if it can. Returns the message's sequence number.
inline std::uint32_t Messaging::send_inline(Member& to, const Envelope& envelope,
                                            Signature signature,
                                            std::span<const std::byte> payload) {
  const std::uint32_t sequence = to.messages_sent++;
  to.budgets[FlowControl::budget_of(envelope.context)].credit -=
      FlowControl::cost_of(payload.size());
  to.link->writer->write({envelope, payload.size(), signature, sequence, to.their_world}, payload);
  if (engine_.tracer) [[unlikely]]
    trace(to, payload.size(), false);
  return sequence;
}

// Not if an unexpected message fits the receive, or if other work must advance.
inline bool Messaging::may_receive_inline(const Member& from, const Envelope& pattern) {
  constexpr unsigned most_in_a_row = 1024;
  // A rank that never has to wait must still hear from the others.
  if (++inline_count_ % most_in_a_row == 0) [[unlikely]]
    engine_.progress.catch_up();
  return from.link != nullptr && from.link->reader && !from.world->has_failures &&
         !engine_.progress.is_broken() && under_way_.later == &under_way_ &&
         !engine_.progress.has_tasks_to_run() && probe(pattern) == nullptr;
}

// If the member's next message has come and fits the pattern, passes it to take(header, payload),
// which returns whether it has. Receives that are posted already get their messages first.
inline bool Messaging::try_receive_inline(Member& from, const Envelope& pattern, const auto& take) {
  if (!may_receive_inline(from, pattern)) return false;
  shm::RingReader& reader = *from.link->reader;
  for (const shm::Cell* cell = nullptr; (cell = reader.peek()) != nullptr; reader.pop()) {
    if (!is_next_message(from, *cell)) return false;
    if (!matcher_.has_receives() || matcher_.find_receive(cell->envelope) == nullptr)
      return take_message(from, *cell, pattern, take);
    engine_.progress.guarded(
        [&] { on_message(from.peer, cell->header(), reader.payload_of(*cell)); });
  }
  return false;
}

// The same, but waits a moment. Nothing else advances meanwhile, so there must be nothing else.
inline bool Messaging::receive_inline(Member& from, const Envelope& pattern, const auto& take) {
  constexpr unsigned most_looks = 4096;
  constexpr int most_yields = 8;
  if (!may_receive_inline(from, pattern) || matcher_.has_receives()) return false;
  Progress& progress = engine_.progress;
  const shm::RingReader& reader = *from.link->reader;
  const bool may_spin = progress.wait_policy().spin.count() > 0;
  const shm::Cell* cell = reader.peek(may_spin ? most_looks : 1);
  // Other threads would have to be let in while we yield.
  for (int yields = 0;
       cell == nullptr && !may_spin && !progress.lock().is_enabled() && yields < most_yields;
       ++yields) {
    progress.yield();
    cell = reader.peek();
  }
  return cell != nullptr && is_next_message(from, *cell) &&
         take_message(from, *cell, pattern, take);
}

inline bool Messaging::is_next_message(const Member& from, const shm::Cell& cell) const {
  return cell.is_whole_message() && cell.kind == Header::Kind::eager &&
         cell.world == from.own_world && cell.sequence == from.messages_matched &&
         out_of_order_.empty();
}

inline bool Messaging::take_message(Member& from, const shm::Cell& cell, const Envelope& pattern,
                                    const auto& take) {
  const Header header = cell.header();
  const Envelope& envelope = header.envelope;
  shm::RingReader& reader = *from.link->reader;
  if (envelope.context != pattern.context || envelope.source != pattern.source ||
      (envelope.tag != pattern.tag && pattern.tag != any) || !take(header, reader.payload_of(cell)))
    return false;
  ++from.messages_matched;
  flow_control.owe(from, header);
  reader.pop();
  if (engine_.tracer) [[unlikely]]
    trace(from, header.bytes, true);
  return true;
}

}  // namespace troupe
