// Losses that fail a communicator only once one of its calls needs the lost member. Until then,
// what that member sent can be received however late, and the others go on among themselves.
#include <set>

#include "engine/engine.h"

namespace troupe {
namespace {

// A receive from any source may be waiting for one that has died, but one that has left in good
// order had sent all that it meant to.
const Failure* loss_that_fails_any_source(const CommunicatorRecord& record) {
  const Failure* loss = nullptr;
  for (const PeerId peer : record.lost) {
    loss = record.world().member(peer).loss;
    if (!loss->is_departure()) return loss;
  }
  return record.lost.size() + 1 == record.members().size() ? loss : nullptr;
}

}  // namespace

bool Faults::fails_receives(const Member& source, Context context) const {
  if (source.loss == nullptr) return false;
  const CommunicatorRecord* record = record_of(context);
  return record == nullptr || !record->overlooks(*source.loss, context);
}

void Faults::apply_deferred_loss(const Member& member, Context context, bool has_any_source) {
  const CommunicatorRecord* record = record_of(context);
  if (record == nullptr || record->options.deferral == CommunicatorRecord::Deferral::none ||
      record->lost.empty())
    return;
  const Failure* loss = has_any_source ? loss_that_fails_any_source(*record) : member.loss;
  if (loss != nullptr && record->defers(*loss) && !record->overlooks(*loss, context))
    revocations.revoke(*member.world, record->members(), context, *loss);
}

// For a loss that has just been recorded. A transfer that it has cut off may be any communicator's.
void Faults::apply_deferred_loss_to_pending(const Member& member, bool has_cut_off_transfer) {
  std::set<std::pair<Context, bool>> affected;  // With whether any source will do.
  for (const ReceiveRequest* receive : engine_.messaging.posted_receives()) {
    const Envelope& pattern = receive->link.key;
    if (pattern.source == any ? receive->member->world == member.world : receive->member == &member)
      affected.emplace(pattern.context, pattern.source == any);
  }
  for (const auto& [context, record] : records.all()) {
    if (has_cut_off_transfer && &record->world() == member.world && record->has_member(member.peer))
      affected.emplace(for_collectives(context), false);
  }
  for (const auto& [context, has_any_source] : affected)
    apply_deferred_loss(member, context, has_any_source);
}

}  // namespace troupe
