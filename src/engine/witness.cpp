#include "engine/witness.h"

#include <fmt/format.h>

#include <algorithm>
#include <map>
#include <set>

#include "engine/engine.h"

namespace troupe {
namespace {

constexpr std::size_t most_needs_described = 4;
constexpr std::size_t most_calls_described = 6;
constexpr std::chrono::seconds time_before_explaining{1};

// The sends and receives of the tasks that are under way.
class Steps {
 public:
  explicit Steps(const Needs& steps) {
    for (const Need& step : steps) by_family_[family_of(step.context)].emplace(step.tag, &step);
  }

  // For a need that a task works for: adds the peers of that task's steps. Returns whether any step
  // is on the need's communicator.
  bool add_awaited(const Need& need, RankSet& awaited) {
    const Context family = need.kind == Need::Kind::agreement
                               ? aside_from(need.context, Aside::agreement)
                               : family_of(need.context);
    const auto found = by_family_.find(family);
    if (found == by_family_.end()) return false;
    const std::multimap<std::int32_t, const Need*>& steps = found->second;
    if (need.kind == Need::Kind::collective) {
      for (auto [step, end] = steps.equal_range(need.tag); step != end; ++step)
        awaited.insert(rank_of(step->second->peer));
    } else if ((need.kind == Need::Kind::agreement || need.kind == Need::Kind::window) &&
               listed_.insert(family).second) {
      for (const auto& [tag, step] : steps) {
        if (need.kind == Need::Kind::agreement || !step->has_any_source)
          awaited.insert(rank_of(step->peer));
      }
    }
    return true;
  }
  void begin_call() { listed_.clear(); }

 private:
  std::map<Context, std::multimap<std::int32_t, const Need*>> by_family_;
  std::set<Context> listed_;  // The families whose every step has been added for this call.
};

}  // namespace

Witness::Clock::duration Witness::make_round(Clock::time_point now) {
  last_round_ = now;
  Clock::time_point latest;
  for (Waiter* waiter = first_waiter; waiter != nullptr; waiter = waiter->next()) {
    if (waiter->since == Clock::time_point()) waiter->since = now;
    latest = std::max(latest, waiter->since);
    if (now - waiter->since > time_before_explaining && !waiter->is_explained)
      explain_delay(*waiter);
  }
  return first_waiter == nullptr ? Clock::duration() : now - latest;
}

// A call that has failed cannot return while a peer might yet read its buffer.
void Witness::explain_delay(Waiter& waiter) const {
  if (std::ranges::none_of(engine_.worlds_,
                           [](const auto& world) { return world && world->is_troubled; }))
    return;
  std::set<Context> families;
  for (const Need& need : waiter.needs()) families.insert(family_of(need.context));
  for (const Need& offer : engine_.pending_needs()) {
    const Failure* failure = engine_.failure_of(world_of(offer.peer), offer.context);
    if (failure == nullptr || failure->error_class != ErrorClass::not_same ||
        !families.contains(family_of(offer.context)))
      continue;
    waiter.is_explained = true;
    return log_line(
        fmt::format("rank {}: {} has failed, and will return when rank {} is back in MPI: {}",
                    rank_of(engine_.self_in(world_of(offer.peer))), waiter.caller.name,
                    rank_of(offer.peer), failure->text));
  }
}

std::uint64_t Witness::episode() const {
  std::uint64_t episode = 0;
  for (const Waiter* waiter = first_waiter; waiter != nullptr; waiter = waiter->next())
    episode = hash_together(episode,
                            static_cast<std::uint64_t>(waiter->since.time_since_epoch().count()));
  return episode;
}

std::string Witness::describe(const Need& need) const {
  using enum Need::Kind;
  const Ledger* ledger = engine_.ledger_of(need.context);
  const std::string where = ledger != nullptr ? ledger->title() : "a communicator";
  const std::string tag = need.tag == any ? "any tag" : fmt::format("tag {}", need.tag);
  std::string peer = fmt::format("rank {} of the world", rank_of(need.peer));
  if (ledger != nullptr) peer = ledger->title_of(need.peer);
  if (need.has_any_source) peer = "any source";
  switch (need.kind) {
    case receive:
    case probe:
      return fmt::format("a message from {}, {}, on {}", peer, tag, where);
    case send:
      return fmt::format("{} to receive its message, {}, on {}", peer, tag, where);
    case collective: {
      const Ledger::Entry* entry = ledger == nullptr ? nullptr : ledger->find(need.tag);
      if (entry == nullptr) return "a collective on " + where;
      return ledger->title_of_call(entry->account().call, need.tag);
    }
    case agreement:
      return "all survivors of " + where;
    case window:
      return "other members of " + where;
    case end_of_job:
      return "the other ranks to finalize";
    case other:
      return "a transfer that is under way, or the program itself";
  }
  return "";
}

// Empty unless a send would have ended, had its receiver had room to hold the message.
std::string Witness::explain_lack_of_credit(WorldId world) const {
  for (const Request* request : engine_.requests_underway()) {
    if (!request->is_send || world_of(request->peer) != world ||
        static_cast<const SendRequest*>(request)->header.kind != Engine::uncredited_kind)
      continue;
    return fmt::format(
        " (rank {} of the world has no room for more unexpected messages; post its receives "
        "earlier, or raise TROUPE_UNEXPECTED_LIMIT, which is {} bytes)",
        rank_of(request->peer), engine_.worlds_[world]->unexpected_limit);
  }
  return "";
}

bool Witness::is_at_rest(WorldId world) const {
  const auto is_moving = [&](const Request* request) {
    return world_of(request->peer) == world && !request->is_send;
  };
  return errands == 0 && !engine_.lock().is_in_callback() && engine_.watches_.empty() &&
         engine_.ready_tasks_.empty() && engine_.bad_news_.empty() && engine_.suspicions_.empty() &&
         engine_.fresh_revocations_.empty() && !engine_.awaits_refund(world) &&
         std::ranges::none_of(engine_.requests_underway(), is_moving);
}

void Witness::add_releasers(const Need& need, RankSet& releasers) const {
  const Engine::WorldState& world = engine_.world_with(need.peer);
  const auto add = [&](PeerId peer) {
    if (!world.peers[index_of(peer)].is_lost) releasers.insert(rank_of(peer));
  };
  const Ledger* ledger = engine_.ledger_of(need.context);
  // In a program that expects failures, any member may be about to revoke the communicator.
  if (ledger != nullptr && (need.has_any_source || world.is_tolerant)) {
    std::ranges::for_each(ledger->members(), add);
  } else if (need.has_any_source) {
    for (int rank = 0; rank < std::ssize(world.peers); ++rank)
      add(peer_in(world_of(need.peer), rank));
  } else {
    add(need.peer);
  }
}

void Witness::count(WorldId world, const RankSet& counted, Testimony& testimony) const {
  const std::vector<Engine::Peer>& peers = engine_.worlds_[world]->peers;
  std::set<PeerId> among;
  for (const int rank : counted.ranks()) {
    if (rank >= std::ssize(peers)) break;
    const Engine::Peer& peer = peers[static_cast<std::size_t>(rank)];
    testimony.sent += peer.messages_sent + peer.notices_sent;
    testimony.received += peer.messages_matched + peer.notices_heard;
    among.insert(peer_in(world, rank));
  }
  for (const Request* request : engine_.requests_underway())
    testimony.sent += among.contains(request->peer) ? 1U : 0U;
  std::vector<Message*> held = engine_.held_messages();
  held.insert(held.end(), engine_.claimed_offers_.begin(), engine_.claimed_offers_.end());
  for (const Message* message : held) {
    if (among.contains(message->peer) && Engine::awaits_fetch(*message)) ++testimony.received;
  }
}

Testimony Witness::testify(WorldId world, const RankSet& counted) const {
  Testimony testimony{.absence = "outside MPI, or in a call that does not wait",
                      .episode = episode()};
  if (first_waiter == nullptr) return testimony;

  // A task that is not waited for may still send what a peer waits for.
  Needs steps = engine_.pending_needs();
  std::erase_if(steps, [&](const Need& step) {
    return step.request->join == nullptr || world_of(step.peer) != world;
  });
  // A wildcard has a whole communicator for releasers, so each is added only once.
  std::set<std::pair<Context, std::optional<PeerId>>> added;
  const auto add_new_releasers = [&](const Need& need) {
    const auto peer = need.has_any_source ? std::nullopt : std::optional(need.peer);
    if (added.emplace(family_of(need.context), peer).second)
      add_releasers(need, testimony.releasers);
  };
  std::ranges::for_each(steps, add_new_releasers);
  Steps indexed_steps(steps);

  bool is_blocked = is_at_rest(world);
  Clock::duration waited = Clock::duration::max();
  std::size_t waiter_count = 0;
  for (const Waiter* waiter = first_waiter; waiter != nullptr; waiter = waiter->next()) {
    const bool is_new = waiter->since == Clock::time_point();
    waited = std::min(waited, is_new ? Clock::duration() : last_round_ - waiter->since);
    const Needs needs = waiter->needs();
    is_blocked &= !needs.empty();
    Testimony::Call call{waiter->caller.name};
    std::vector<std::string> wants;
    indexed_steps.begin_call();
    for (const Need& need : needs) {
      if (wants.size() < most_needs_described) wants.push_back(describe(need));
      testimony.is_finalizing |= need.kind == Need::Kind::end_of_job;
      if (need.kind == Need::Kind::other || world_of(need.peer) != world) {
        is_blocked = false;
      } else if (need.request != nullptr || need.kind == Need::Kind::probe) {
        add_new_releasers(need);
      } else if (need.kind != Need::Kind::end_of_job) {  // A task works for it.
        is_blocked &= indexed_steps.add_awaited(need, call.awaited);
      }
    }
    if (needs.size() > wants.size())
      wants.push_back(fmt::format("{} more", needs.size() - wants.size()));
    call.wants = fmt::format("{:.1000}", fmt::format("{}", fmt::join(wants, "; and ")));
    call.wants += explain_lack_of_credit(world);
    call.place = waiter->script != nullptr
                     ? waiter->script->place
                     : CodePlace::of_call_returning_to(waiter->caller.return_address);
    if (++waiter_count <= most_calls_described) testimony.calls.push_back(std::move(call));
  }

  if (!is_blocked || waited < time_to_be_stuck) return testimony;
  const Waiter::Script* script = first_waiter->script;
  if (may_be_certain &&
      (script != nullptr ? script->is_alone && waiter_count == 1 : are_alone(waiter_count))) {
    testimony.state = Testimony::stuck;
  } else if (waited >= time_to_be_stalled) {
    testimony.state = Testimony::stalled;
  }
  count(world, counted, testimony);
  return testimony;
}

}  // namespace troupe
