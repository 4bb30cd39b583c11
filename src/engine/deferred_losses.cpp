// Losses that fail a communicator only once one of its calls needs the lost member. Until then,
// what that member sent can be received however late, and the others go on among themselves.
#include <set>

#include "engine/engine.h"

namespace troupe {

// A receive from any source may be waiting for one that has died, but one that has left in good
// order had sent all that it meant to.
const Failure* Engine::loss_that_fails_any_source(const Ledger& ledger) const {
  for (const PeerId peer : ledger.lost) {
    if (!loss_of(peer)->is_departure()) return loss_of(peer);
  }
  return ledger.lost.size() + 1 == ledger.members().size() ? loss_of(ledger.lost.back()) : nullptr;
}

// For a call that cannot end without that peer.
void Engine::apply_deferred_loss(PeerId peer, Context context, bool has_any_source) {
  const Ledger* ledger = ledger_of(context);
  if (ledger == nullptr || ledger->terms.deferral == Ledger::Deferral::none || ledger->lost.empty())
    return;
  const Failure* loss = has_any_source ? loss_that_fails_any_source(*ledger) : loss_of(peer);
  if (loss != nullptr && ledger->defers(*loss)) revoke(ledger->members(), context, *loss);
}

// For a loss that has just been recorded. A transfer that it has cut off may be any communicator's.
void Engine::apply_deferred_loss_to_pending(PeerId peer, bool has_cut_off_transfer) {
  std::set<std::pair<Context, bool>> needs;  // With whether any source will do.
  for (const ReceiveRequest* receive : matcher_.posted_receives()) {
    const Envelope& pattern = receive->link.key;
    if (pattern.source == any ? world_of(receive->peer) == world_of(peer) : receive->peer == peer)
      needs.emplace(family_of(pattern.context), pattern.source == any);
  }
  for (const auto& [context, ledger] : ledgers_.all()) {
    if (has_cut_off_transfer && ledger->has_member(peer)) needs.emplace(context, false);
  }
  for (const auto& [context, has_any_source] : needs)
    apply_deferred_loss(peer, context, has_any_source);
}

}  // namespace troupe
