#include "engine/flow_control.h"

#include <algorithm>

#include "engine/engine.h"

namespace troupe {
namespace {

// A peer that is outside MPI cannot answer a recall, so none is lent more than this part of the
// limit ahead of its need.
constexpr std::size_t advances_in_a_limit = 64;
constexpr std::size_t smallest_advance = 4096;

}  // namespace

FlowControl::FlowControl(Engine& engine, ControlMessages& control)
    : engine_(engine), control_(control) {
  control.subscribe<Credit>(
      [this](Member& member, const Credit& credit) { return on_credit(member, credit); });
  engine.progress.add(*this, Progress::Polling::on_request);
}

void FlowControl::share_out(World& world) {
  const World::Options& options = world.options;
  const auto size = static_cast<std::size_t>(options.size);
  const std::array limits{options.is_strict ? 0 : options.unexpected_limit,
                          options.unexpected_limit / 4};
  for (std::size_t budget = 0; budget < limits.size(); ++budget) {
    const std::size_t limit = limits[budget];
    const std::size_t share = size == 1 ? limit : limit / 2 / size;
    world.pools[budget] = {limit, share, limit - share * size};
  }
}

void FlowControl::give_back(Member& member, std::size_t budget) {
  World::CreditPool& pool = member.world->pools[budget];
  std::size_t& owed = member.budgets[budget].owed;
  if (const auto loan = pool.loans.find(member.rank); loan != pool.loans.end()) {
    const auto waiting = awaiting_room_.lower_bound({member.own_world, budget, 0});
    const bool is_wanted =
        waiting != awaiting_room_.end() && waiting->first < Turn(member.own_world, budget + 1, 0);
    collect_loan(member, budget, is_wanted ? 0 : pool.limit / advances_in_a_limit);
    if (owed < (pool.share + loan->second.amount) / 4) return;
    loan->second.may_be_unspent |= owed > 0;
  }
  if (owed > 0) control_.send(member, Credit{Credit::grant, budget != 0, std::exchange(owed, 0)});
}

void FlowControl::lend(Member& member, std::size_t budget) {
  World::CreditPool& pool = member.world->pools[budget];
  if (pool.spare == 0) return;
  World::Loan& loan = pool.loans[member.rank];
  const std::size_t most = pool.limit / advances_in_a_limit;
  const std::size_t advance = std::min({std::max(pool.share + loan.amount, smallest_advance),
                                        most - std::min(most, loan.amount), pool.spare / 2});
  if (advance == 0) return;
  pool.spare -= advance;
  loan.amount += advance;
  loan.may_be_unspent = true;
  control_.send(member, Credit{Credit::grant, budget != 0, advance});
}

// Repays a loan, down to `kept`, out of the credit that is owed to its borrower.
void FlowControl::collect_loan(Member& member, std::size_t budget, std::size_t kept) {
  World::CreditPool& pool = member.world->pools[budget];
  std::size_t& lent = pool.loans.at(member.rank).amount;
  std::size_t& owed = member.budgets[budget].owed;
  const std::size_t amount = std::min(owed, lent - std::min(lent, kept));
  owed -= amount;
  lent -= amount;
  pool.spare += amount;
}

void FlowControl::recall_loans(World& world, std::size_t budget) {
  for (auto& [rank, loan] : world.pools[budget].loans) {
    Member& member = *world.find_rank(rank);
    collect_loan(member, budget, 0);
    if (loan.amount == 0 || loan.is_recalled || !std::exchange(loan.may_be_unspent, false) ||
        member.is_cut_off)
      continue;
    loan.is_recalled = true;
    control_.send(member, Credit{Credit::recall, budget != 0, loan.amount});
    collect_loan(member, budget, 0);  // This process has answered itself already.
  }
}

bool FlowControl::on_credit(Member& member, const Credit& credit) {
  const std::size_t index = credit.is_for_collectives ? 1 : 0;
  Member::Budget& budget = member.budgets[index];
  if (credit.action == Credit::grant) {
    budget.credit += credit.amount;
  } else if (credit.action == Credit::recall) {
    const std::size_t refund = std::min<std::size_t>(credit.amount, budget.credit);
    budget.credit -= refund;
    control_.send(member, Credit{Credit::refund, credit.is_for_collectives, refund});
  } else {
    std::map<int, World::Loan>& loans = member.world->pools[index].loans;
    const auto loan = loans.find(member.rank);
    if (loan == loans.end() || !std::exchange(loan->second.is_recalled, false)) return false;
    budget.owed += credit.amount;
    collect_loan(member, index, 0);
  }
  return true;
}

// One that can never fit must not hold up the others.
void FlowControl::await_room(Message& request) {
  const World& world = *request.member->world;
  const World::CreditPool& pool = world.pools[budget_of(request.header.envelope.context)];
  const std::size_t lendable =
      pool.limit - pool.share * static_cast<std::size_t>(world.options.size);
  if (cost_of(std::min<std::size_t>(request.header.bytes, lendable)) > lendable) return;
  awaiting_room_.emplace(turn_of(request), &request);
  engine_.progress.request_poll();
}

bool FlowControl::poll() {
  bool has_begun = false;
  for (auto next = awaiting_room_.begin(); next != awaiting_room_.end();) {
    const auto [number, budget, stamp] = next->first;
    Message& request = *next->second;
    World& world = *request.member->world;
    const std::size_t cost = cost_of(request.header.bytes);
    if (cost > world.pools[budget].spare) recall_loans(world, budget);
    const bool fits = cost <= world.pools[budget].spare;
    if (fits) prefetch(request);
    has_begun |= fits;
    next = awaiting_room_.lower_bound({number, fits ? budget : budget + 1, 0});
  }
  if (!awaiting_room_.empty()) engine_.progress.request_poll();
  return has_begun;
}

void FlowControl::prefetch(Message& request) {
  Member& member = *request.member;
  const std::size_t budget = budget_of(request.header.envelope.context);
  World::CreditPool& pool = member.world->pools[budget];
  stop_awaiting_room(request);
  pool.spare -= cost_of(request.header.bytes);
  pool.loans[member.rank].amount += cost_of(request.header.bytes);
  lend(member, budget);

  Prefetch& get = prefetches_[&request];
  get.is_prefetch = true;
  get.message = &request;
  get.request = request.request();
  request.bytes = Scratch(engine_.pool(), request.header.bytes);
  request.payload = Message::Payload::arriving;
  get.destination = {request.bytes.bytes()};
  engine_.messaging.get_payload(get, member, request.header);
}

void FlowControl::deliver_after_prefetch(const Message& message, ReceiveRequest& receive) {
  prefetches_.at(&message).successor = &receive;
}

// From here on it is like any eager message.
void FlowControl::end_prefetch(ReceiveRequest& prefetch) {
  Message& message = *static_cast<Prefetch&>(prefetch).message;
  message.payload = prefetch.has_failed ? Message::Payload::lost : Message::Payload::here;
  if (ReceiveRequest* successor = prefetches_.extract(&message).mapped().successor)
    engine_.messaging.deliver_prefetched(*successor, message);
}

void FlowControl::forget(Member& member) {
  std::erase_if(awaiting_room_, [&](const auto& entry) { return entry.second->member == &member; });
  for (World::CreditPool& pool : member.world->pools) {
    if (const auto loan = pool.loans.extract(member.rank)) pool.spare += loan.mapped().amount;
  }
}

std::vector<Message*> FlowControl::matched_messages() const {
  std::vector<Message*> messages;
  for (const auto& [message, get] : prefetches_) {
    if (get.successor != nullptr) messages.push_back(get.message);
  }
  return messages;
}

// A refund may yet make room for a request, and so end its send.
bool FlowControl::is_idle() const {
  const auto is_recalled = [](const auto& loan) { return loan.second.is_recalled; };
  for (auto next = awaiting_room_.begin(); next != awaiting_room_.end();) {
    const auto [number, budget, stamp] = next->first;
    if (std::ranges::any_of(next->second->member->world->pools[budget].loans, is_recalled))
      return false;
    next = awaiting_room_.lower_bound({number, budget + 1, 0});
  }
  return true;
}

}  // namespace troupe
