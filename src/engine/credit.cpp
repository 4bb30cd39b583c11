// Flow control: how much unexpected payload each peer may have this process hold.
//
// Eager payload is paid for with *credit*, which the receiver returns once it no longer holds the
// payload. Half of the limit is shared out equally, and is the peers' to keep. The other half is
// *lent* to those that run out.
//
// Out of credit, a sender sends offers, which are always accepted. If such an offer is unexpected,
// the receiver lends its cost and *prefetches* the payload, which ends the send as if it had been
// eager. When there is nothing left to lend, it collects the credit of messages that have been
// received, and *recalls* what the borrowers have not spent.
#include <algorithm>

#include "engine/engine.h"

namespace troupe {
namespace {

// A peer that is outside MPI cannot answer a recall, so none is lent more than this part of the
// limit ahead of its need.
constexpr std::size_t advances_in_a_limit = 64;
constexpr std::size_t smallest_advance = 4096;

}  // namespace

void Engine::share_out_credit(WorldState& world) {
  const std::array limits{world.is_strict ? 0 : world.unexpected_limit, world.unexpected_limit / 4};
  for (std::size_t budget = 0; budget < limits.size(); ++budget) {
    const std::size_t limit = limits[budget];
    const std::size_t share = world.peer_count == 1 ? limit : limit / 2 / world.peer_count;
    world.pools[budget] = {limit, share, limit - share * world.peer_count};
  }
}

void Engine::return_credit(PeerId peer, std::size_t budget) {
  CreditPool& pool = world_with(peer).pools[budget];
  std::size_t& owed = route_to(peer).budgets[budget].owed;
  if (const auto loan = pool.loans.find(peer); loan != pool.loans.end()) {
    const auto waiting = uncredited_.lower_bound({world_of(peer), budget, 0});
    const bool is_wanted =
        waiting != uncredited_.end() && waiting->first < std::tuple(world_of(peer), budget + 1, 0U);
    collect_loan(peer, budget, is_wanted ? 0 : pool.limit / advances_in_a_limit);
    if (owed < (pool.share + loan->second.amount) / 4) return;
    loan->second.may_be_unspent |= owed > 0;
  }
  if (owed > 0)
    notify(peer, credit_kind, {std::exchange(owed, 0), 0, static_cast<std::int32_t>(budget)});
}

// Doubles the credit of a peer that has run out, so that its next messages need not be offers.
void Engine::lend_credit(PeerId peer, std::size_t budget) {
  CreditPool& pool = world_with(peer).pools[budget];
  if (pool.spare == 0) return;
  Loan& loan = pool.loans[peer];
  const std::size_t most = pool.limit / advances_in_a_limit;
  const std::size_t advance = std::min({std::max(pool.share + loan.amount, smallest_advance),
                                        most - std::min(most, loan.amount), pool.spare / 2});
  if (advance == 0) return;
  pool.spare -= advance;
  loan.amount += advance;
  loan.may_be_unspent = true;
  notify(peer, credit_kind, {advance, 0, static_cast<std::int32_t>(budget)});
}

// Repays a loan, down to `kept`, out of the credit that is owed to its borrower.
void Engine::collect_loan(PeerId peer, std::size_t budget, std::size_t kept) {
  CreditPool& pool = world_with(peer).pools[budget];
  std::size_t& lent = pool.loans.at(peer).amount;
  std::size_t& owed = route_to(peer).budgets[budget].owed;
  const std::size_t amount = std::min(owed, lent - std::min(lent, kept));
  owed -= amount;
  lent -= amount;
  pool.spare += amount;
}

void Engine::recall_loans(WorldId world, std::size_t budget) {
  for (auto& [peer, loan] : worlds_[world]->pools[budget].loans) {
    collect_loan(peer, budget, 0);
    if (loan.amount == 0 || loan.is_recalled || !std::exchange(loan.may_be_unspent, false) ||
        route_to(peer).is_lost)
      continue;
    loan.is_recalled = true;
    notify(peer, recall_kind, {loan.amount, 0, static_cast<std::int32_t>(budget)});
    collect_loan(peer, budget, 0);  // This process has answered itself already.
  }
}

// Returns false if it makes no sense.
bool Engine::on_credit_notice(PeerId peer, const Header& header) {
  const auto [amount, nothing, tag] = header.envelope;
  if (tag != 0 && tag != 1) return false;
  const auto index = static_cast<std::size_t>(tag);
  Budget& budget = route_to(peer).budgets[index];
  if (header.kind == credit_kind) {
    budget.credit += amount;
  } else if (header.kind == recall_kind) {
    const std::size_t refund = std::min<std::size_t>(amount, budget.credit);
    budget.credit -= refund;
    notify(peer, refund_kind, {refund, 0, tag});
  } else {
    std::map<PeerId, Loan>& loans = world_with(peer).pools[index].loans;
    const auto loan = loans.find(peer);
    if (loan == loans.end() || !std::exchange(loan->second.is_recalled, false)) return false;
    budget.owed += amount;
    collect_loan(peer, index, 0);
  }
  return true;
}

// One that can never fit must not hold up the others.
void Engine::await_room(Message& offer) {
  const WorldState& world = world_with(offer.peer);
  const CreditPool& pool = world.pools[budget_of(offer.header.envelope.context)];
  const std::size_t lendable = pool.limit - pool.share * world.peer_count;
  if (cost_of(std::min<std::size_t>(offer.header.bytes, lendable)) <= lendable)
    uncredited_.emplace(turn_of(offer), &offer);
}

// Each budget's offers take their turns in the order in which they came.
bool Engine::prefetch_offers() {
  bool has_begun = false;
  for (auto next = uncredited_.begin(); next != uncredited_.end();) {
    const auto [world, budget, stamp] = next->first;
    Message& offer = *next->second;
    const CreditPool& pool = worlds_[world]->pools[budget];
    const std::size_t cost = cost_of(offer.header.bytes);
    if (cost > pool.spare) recall_loans(world, budget);
    const bool fits = cost <= pool.spare;
    if (fits) prefetch(offer);
    has_begun |= fits;
    next = uncredited_.lower_bound({world, fits ? budget : budget + 1, 0});
  }
  return has_begun;
}

void Engine::prefetch(Message& offer) {
  const PeerId peer = offer.peer;
  const std::size_t budget = budget_of(offer.header.envelope.context);
  CreditPool& pool = world_with(peer).pools[budget];
  uncredited_.erase(turn_of(offer));
  pool.spare -= cost_of(offer.header.bytes);
  pool.loans[peer].amount += cost_of(offer.header.bytes);
  lend_credit(peer, budget);

  offer.payload = Scratch(pool_, offer.header.bytes);
  offer.is_arriving = true;
  Prefetch& fetch = prefetches_[&offer];
  fetch.is_prefetch = true;
  fetch.message = &offer;
  fetch.destination = {offer.payload.bytes()};
  fetch.ticket = offer.offer.value();
  track(fetch, peer);
  route_to(peer).transport->fetch(peer, fetch);
}

// From here on it is like any eager message.
void Engine::finish_prefetch(Message& message) {
  ReceiveRequest* successor = prefetches_.extract(&message).mapped().successor;
  message.is_arriving = false;
  message.offer.reset();
  claimed_offers_.erase(&message);
  if (successor == nullptr) return;
  untrack(*successor);  // It may yet be posted again, if it disputes the message.
  deliver(*successor, message);
}

// For a peer whose requests have failed. What it had been lent goes to the others.
void Engine::forget_credit(PeerId peer) {
  std::erase_if(uncredited_, [&](const auto& entry) { return entry.second->peer == peer; });
  std::erase_if(prefetches_, [&](const auto& entry) {
    const Prefetch& fetch = entry.second;
    if (fetch.peer != peer) return false;
    fetch.message->is_arriving = false;
    if (fetch.successor != nullptr) discard(*fetch.message);
    return true;
  });
  for (CreditPool& pool : world_with(peer).pools) {
    if (const auto loan = pool.loans.extract(peer)) pool.spare += loan.mapped().amount;
  }
}

bool Engine::awaits_refund(WorldId world) const {
  return !uncredited_.empty() && std::ranges::any_of(worlds_[world]->pools, [](const auto& pool) {
    return std::ranges::any_of(pool.loans,
                               [](const auto& loan) { return loan.second.is_recalled; });
  });
}

}  // namespace troupe
