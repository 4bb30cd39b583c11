#include "engine/detective.h"

#include <algorithm>

#include "base/archive.h"
#include "engine/engine.h"

namespace troupe {
namespace {

constexpr std::chrono::milliseconds time_between_inquiries{500};
constexpr std::chrono::seconds time_before_inquiry{2};
constexpr std::chrono::seconds time_to_poll{10};
constexpr int rounds_to_widen = 2;
// A letter has several sets of ranks, and must fit in one eager message.
constexpr std::size_t most_ranks = 8192;

bool waits_only_for(const std::map<int, Testimony>& suspects, const Testimony& testimony) {
  return std::ranges::all_of(testimony.releasers.ranks(),
                             [&](int rank) { return suspects.contains(rank); });
}

}  // namespace

void Detective::send(PeerId peer, const Letter& letter) {
  engine_.notify(peer, Engine::inquiry_kind, {}, to_bytes(letter));
}

void Detective::make_round(Clock::time_point now) {
  Witness& witness = engine_.witness();
  const Clock::duration waited = witness.make_round(now);
  if (waited >= time_between_inquiries) watch_exits();
  if (!exiting_.empty() && !on_being_awaited) watch_polling(now);
  if (inquiry_) {
    Inquiry& inquiry = *inquiry_;
    const bool is_stale = inquiry.episode != witness.episode() ||
                          engine_.failure_of(inquiry.world) != nullptr ||
                          inquiry.loss_count != engine_.losses_in(inquiry.world).size();
    const bool has_widened = inquiry.stage == Stage::widening && --inquiry.rounds_left == 0;
    if (is_stale || (has_widened && !advance(inquiry))) inquiry_.reset();
    return;
  }
  if (waited < time_before_inquiry || now < next_inquiry_) return;
  next_inquiry_ = now + time_between_inquiries;
  const Needs needs = witness.first_waiter->needs();
  if (needs.empty() || needs.front().kind == Need::Kind::other) return;
  const WorldId world = world_of(needs.front().peer);
  if (engine_.failure_of(world) != nullptr || engine_.worlds_[world]->peers.size() > most_ranks)
    return;
  Testimony own = witness.testify(world);
  if (own.is_finalizing) return;
  Inquiry& inquiry = inquiry_.emplace(Inquiry{world, own.episode, engine_.losses_in(world).size()});
  if (!take_answer(inquiry, rank_of(engine_.self_in(world)), std::move(own))) inquiry_.reset();
}

// No thread can help a call that waits only for ranks that are exiting, so this needs no inquiry.
void Detective::watch_exits() {
  if (!on_being_awaited && exiting_.empty()) return;
  const Needs needs = engine_.witness().first_waiter->needs();
  if (needs.empty() || needs.front().kind == Need::Kind::other) return;
  const WorldId world = world_of(needs.front().peer);
  const PeerId self = engine_.self_in(world);
  if (engine_.failure_of(world) != nullptr) return;
  if (on_being_awaited) {
    if (!exiting_.insert(self).second) return;
    for (int rank = 0; rank < std::ssize(engine_.worlds_[world]->peers); ++rank) {
      if (!exiting_.contains(peer_in(world, rank))) send(peer_in(world, rank), {Letter::exiting});
    }
    return;
  }
  std::vector<int> awaited = engine_.witness().testify(world).releasers.ranks();
  std::erase(awaited, rank_of(self));
  const auto is_exiting = [&](int rank) { return exiting_.contains(peer_in(world, rank)); };
  if (!awaited.empty() && std::ranges::all_of(awaited, is_exiting))
    send(peer_in(world, awaited.front()), {Letter::awaiting});
}

// A rank that polls says nothing of what for. If it gets nothing for long, it may be for the exit.
void Detective::watch_polling(Clock::time_point now) {
  const PeerId exiting = *exiting_.begin();
  if (engine_.failure_of(world_of(exiting)) != nullptr) return;
  std::uint64_t message_count = 0;
  for (const Engine::Peer& peer : engine_.world_with(exiting).peers)
    message_count += peer.messages_sent + peer.messages_matched;
  const bool has_paused = now - std::exchange(polling_.latest, now) > time_before_inquiry;
  if (std::exchange(polling_.message_count, message_count) != message_count || has_paused ||
      engine_.witness().first_waiter != nullptr)
    polling_.since = now;
  if (now - polling_.since > time_to_poll) send(exiting, {Letter::awaiting});
}

bool Detective::hear(PeerId peer, std::string_view payload) {
  std::optional<Letter> letter = from_bytes<Letter>(payload);
  if (letter) letters_.emplace_back(peer, std::move(*letter));
  return letter.has_value();
}

bool Detective::read_letters() {
  for (auto& [peer, letter] : std::exchange(letters_, {})) {
    const WorldId world = world_of(peer);
    if (engine_.failure_of(world) != nullptr) continue;
    const bool is_suspected = letter.kind == Letter::question && !letter.counted.bits.empty();
    if (on_being_awaited && (letter.kind == Letter::awaiting || is_suspected)) on_being_awaited();
    if (letter.kind == Letter::exiting) {
      exiting_.insert(peer);
    } else if (letter.kind == Letter::question) {
      send(peer,
           {Letter::answer, letter.number, {}, engine_.witness().testify(world, letter.counted)});
    } else if (letter.kind == Letter::verdict) {
      if (letter.number == engine_.witness().episode()) fail_waiters(world, letter.report);
    } else if (letter.kind == Letter::answer && inquiry_ && inquiry_->world == world &&
               letter.number == asking_count_ && inquiry_->unanswered.erase(rank_of(peer)) > 0 &&
               !take_answer(*inquiry_, rank_of(peer), std::move(letter.testimony))) {
      inquiry_.reset();
    }
  }
  return true;
}

void Detective::ask(Inquiry& inquiry, const std::set<int>& ranks, const RankSet& counted) {
  inquiry.unanswered = ranks;
  ++asking_count_;
  for (const int rank : ranks)
    send(peer_in(inquiry.world, rank), {Letter::question, asking_count_, counted});
}

bool Detective::take_answer(Inquiry& inquiry, int rank, Testimony testimony) {
  const auto earlier = inquiry.suspects.find(rank);
  if (inquiry.stage == Stage::following) {
    const bool is_senior =
        rank < rank_of(engine_.self_in(inquiry.world)) && !testimony.is_finalizing;
    if (testimony.state == Testimony::moving || is_senior) return false;
    if (testimony.state == Testimony::stalled) inquiry.least = Testimony::stalled;
  } else if (inquiry.stage != Stage::widening) {
    const Testimony& before = earlier->second;
    const bool has_moved = inquiry.stage == Stage::recounting &&
                           (testimony.sent != before.sent || testimony.received != before.received);
    if (has_moved || testimony.episode != before.episode || testimony.state < inquiry.least ||
        !waits_only_for(inquiry.suspects, testimony))
      return false;
  }
  if (testimony.state >= inquiry.least) inquiry.suspects[rank] = std::move(testimony);
  return !inquiry.unanswered.empty() || advance(inquiry);
}

bool Detective::advance(Inquiry& inquiry) {
  if (inquiry.stage == Stage::following) return follow(inquiry);
  if (inquiry.stage == Stage::recounting) {
    conclude(inquiry);
    return false;
  }
  if (inquiry.stage == Stage::widening && !narrow(inquiry)) return false;
  inquiry.stage = inquiry.stage == Stage::widening ? Stage::counting : Stage::recounting;
  std::set<int> ranks;
  RankSet counted;
  for (const auto& suspect : inquiry.suspects) counted.insert(*ranks.insert(suspect.first).first);
  ask(inquiry, ranks, counted);
  return true;
}

// It asks the lowest ranks first, and no more than have answered, since most inquiries end early.
bool Detective::follow(Inquiry& inquiry) {
  const auto size = static_cast<int>(engine_.worlds_[inquiry.world]->peers.size());
  const auto is_new = [&](int rank) {
    return rank < size && !inquiry.suspects.contains(rank) &&
           engine_.loss_of(peer_in(inquiry.world, rank)) == nullptr;
  };
  std::set<int> ranks;
  for (const auto& suspect : inquiry.suspects) {
    for (const int rank : suspect.second.releasers.ranks()) {
      if (is_new(rank)) ranks.insert(rank);
    }
  }
  while (ranks.size() > inquiry.suspects.size()) ranks.erase(std::prev(ranks.end()));
  if (ranks.empty()) {
    if (inquiry.least == Testimony::stalled && warned_episode_ == inquiry.episode) return false;
    inquiry.stage = Stage::widening;
    inquiry.rounds_left = rounds_to_widen;
    for (int rank = 0; rank < size; ++rank) {
      if (is_new(rank)) ranks.insert(rank);
    }
    if (ranks.empty()) return advance(inquiry);
  }
  ask(inquiry, ranks);
  return true;
}

// Leaves the suspects that only other suspects could release. The lowest of them makes the report.
bool Detective::narrow(Inquiry& inquiry) {
  std::map<int, Testimony>& suspects = inquiry.suspects;
  for (std::size_t count = 0; count != suspects.size();) {
    count = suspects.size();
    std::erase_if(suspects,
                  [&](auto& suspect) { return !waits_only_for(suspects, suspect.second); });
  }
  const auto lowest = std::ranges::find(suspects, false,
                                        [](auto& suspect) { return suspect.second.is_finalizing; });
  return lowest != suspects.end() && lowest->first == rank_of(engine_.self_in(inquiry.world));
}

void Detective::conclude(const Inquiry& inquiry) {
  std::uint32_t in_flight = 0;
  for (const auto& suspect : inquiry.suspects)
    in_flight += suspect.second.sent - suspect.second.received;
  if (in_flight != 0) return;
  if (inquiry.least == Testimony::stalled) {
    warned_episode_ = inquiry.episode;
    return log_line(
        fmt::format("warning: possible deadlock: these ranks have waited {} s for each other, and "
                    "go on waiting "
                    "because another thread or a new call could yet send{}",
                    Witness::time_to_be_stalled.count(), report_on(inquiry.suspects)));
  }
  std::string report = "deadlock: these ranks wait only for each other, and nothing is in flight" +
                       report_on(inquiry.suspects);
  if (std::exchange(warned_episode_, inquiry.episode) != inquiry.episode) log_line(report);
  report.resize(std::min(report.size(), Failure::most_text_bytes));
  for (const auto& [rank, testimony] : inquiry.suspects)
    send(peer_in(inquiry.world, rank),
         {.kind = Letter::verdict, .number = testimony.episode, .report = report});
}

void Detective::fail_waiters(WorldId world, const std::string& report) {
  const Failure failure{ErrorClass::deadlock, report};
  engine_.deadlock_ = failure;
  for (Waiter* waiter = engine_.witness().first_waiter; waiter != nullptr;
       waiter = waiter->next()) {
    ++waiter->verdict_count;
    for (const Need& need : waiter->needs()) {
      using enum Need::Kind;
      const Ledger* ledger = engine_.ledger_of(need.context);
      if (need.request != nullptr) {
        engine_.call_off(need);
      } else if (need.kind == collective || need.kind == window || need.kind == send ||
                 need.kind == receive) {
        engine_.revoke(ledger != nullptr ? ledger->members() : std::vector{engine_.self_in(world)},
                       need.context, failure);
      }
    }
  }
}

}  // namespace troupe
