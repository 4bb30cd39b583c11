// The engine's clock: polling the transports, resuming tasks, and resting when there is no work.
#include <poll.h>

#include <algorithm>
#include <ctime>

#include "base/error.h"
#include "engine/engine.h"
#include "topology/cpus.h"

namespace troupe {
namespace {

using namespace std::chrono_literals;

// Rare work, such as accepting a new peer, costs a system call to look for: about 1% of this.
constexpr auto rare_poll_interval = 25us;
// Ranks that share a CPU would each look on every turn.
constexpr auto crowded_rare_poll_interval = 250us;
constexpr auto sentry_poll_interval = 1ms;
constexpr auto round_interval = 200ms;
// A round reads every request, and must leave time to finish them however many there are.
constexpr int intervals_to_a_round = 10;
constexpr unsigned polls_between_rare_polls = 1024;
constexpr unsigned spins_between_clock_readings = 64;
constexpr int most_polls_to_catch_up = 64;
constexpr std::size_t fewest_requests_to_batch = 1024;
constexpr auto time_to_look_at_request = 20ns;
constexpr unsigned yields_between_moves = 16;
constexpr auto longest_lone_yield = 3us;
constexpr auto brief_sleep = 10ms;
constexpr auto urgent_sleep = 50us;

// Two ranks that are not bound can land on one CPU, and there take turns at spinning in vain. A
// long yield gives that away. The thread then sleeps once, as the kernel wakes it on an idle CPU.
thread_local bool shares_its_cpu = false;

std::chrono::nanoseconds thread_cpu_time() {
  timespec time{};
  clock_gettime(CLOCK_THREAD_CPUTIME_ID, &time);
  return std::chrono::seconds(time.tv_sec) + std::chrono::nanoseconds(time.tv_nsec);
}

}  // namespace

bool Engine::progress() {
  return guarded([&] {
    bool progressed = false;
    for (Transport* transport : polled_) progressed |= transport->poll();
    // A rank that is never idle must still hear from new peers.
    if (++progress_count_ % polls_between_rare_polls == 0)
      progressed |= poll_rare_work(Clock::now());
    if (!bad_news_.empty()) [[unlikely]]
      progressed |= hear_bad_news();
    if (!fresh_revocations_.empty()) [[unlikely]] {
      act_on_revocations();
      progressed = true;
    }
    if (!uncredited_.empty()) [[unlikely]]
      progressed |= prefetch_offers();
    if (!watches_.empty()) [[unlikely]]
      poll_watches();
    for (; !ready_tasks_.empty(); progressed = true) ready_tasks_.pop().task.resume();
    if (detective_.has_letters()) [[unlikely]]
      progressed |= detective_.read_letters();
    if (progressed) lock_.wake_sleepers();
    return progressed;
  });
}

void Engine::poll_watches() {
  for (std::size_t index = 0; index < watches_.size();) {  // Asking one may add another.
    Watch& watch = *watches_[index];
    if (watch.is_met()) {
      remove_watch(watch);
      ready_tasks_.push(watch);
    } else {
      ++index;
    }
  }
}

void Engine::catch_up() {
  guarded([&] { poll_rare_work(Clock::now()); });
  int polls = 0;
  while (polls < most_polls_to_catch_up && progress()) ++polls;
  // A program that tests in a loop is waiting too, perhaps for a rank that needs this CPU.
  if (polls == 0 && (patience_.spin == 0us || lock_.is_wanted())) lock_.yield();
}

// A receiver fetches one payload a poll, and a ring holds few, so a caller that looked at all of
// its requests after each poll would take quadratic time.
void Engine::catch_up_for(std::size_t request_count, Clock::duration latest_look) {
  if (request_count < fewest_requests_to_batch) return;
  const Clock::duration patience =
      std::max(latest_look, static_cast<Clock::rep>(request_count) * time_to_look_at_request);
  Clock::time_point latest = Clock::now();
  for (std::size_t polls = 0; polls < request_count;) {
    if (progress()) {
      ++polls;
      latest = Clock::now();
    } else if (Clock::now() - latest > patience) {
      return;
    } else {
      lock_.yield();
    }
  }
}

bool Engine::poll_rare_work(Clock::time_point now) {
  recent_time_ = now;
  if (now < next_rare_poll_) return false;
  next_rare_poll_ = now + (patience_.spin > 0us ? rare_poll_interval : crowded_rare_poll_interval);
  bool progressed = false;
  for (Transport* transport : polled_) progressed |= transport->poll_rare_work();
  if (now >= next_sentry_poll_) {
    next_sentry_poll_ = now + sentry_poll_interval;
    progressed |= hear_bad_news();
  }
  if (now >= next_round_) {
    const std::chrono::nanoseconds before = thread_cpu_time();
    make_round(now);
    next_round_ = std::max(next_round_, now + intervals_to_a_round * (thread_cpu_time() - before));
    progressed = true;  // It may have ended a wait.
  }
  if (progressed) lock_.wake_sleepers();
  return progressed;
}

void Engine::make_round(Clock::time_point now) {
  next_round_ = now + round_interval;
  auditor_.make_round(now);
  detective_.make_round(now);
  wake_receivers_of_cancelled_sends();
  for (WorldState* world : guarded_by_sentries_) world->sentry->make_round(now);
}

void Engine::rest(Idleness& idleness, const Patience& patience, Clock::time_point deadline) {
  const bool may_spin = idleness.may_spin && patience.spin > 0us && !lock_.is_wanted();
  if (may_spin && ++idleness.spins % spins_between_clock_readings != 0) return;

  const Clock::time_point now = Clock::now();
  if (idleness.since == Clock::time_point()) idleness.since = now;
  const auto waited = now - idleness.since;
  idleness.may_spin = waited < patience.spin;
  guarded([&] {
    if (poll_rare_work(now)) return;
    if (std::exchange(shares_its_cpu, false)) return sleep(deadline);
    if (may_spin && idleness.may_spin) return;
    if (waited >= patience.yield) return sleep(deadline);
    const bool is_for_a_thread = lock_.is_wanted();
    give_way();
    shares_its_cpu =
        patience.spin > 0us && !is_for_a_thread && Clock::now() - now > patience.spin / 2;
  });
}

void Engine::give_way() {
  // With the lock on, this may be any of the process's threads.
  if (!patience_.home || lock_.is_enabled() || ++yield_count_ % yields_between_moves != 0)
    return lock_.yield();
  const Clock::time_point start = Clock::now();
  lock_.yield();
  // A rank that has found a CPU to itself keeps it.
  if (Clock::now() - start > longest_lone_yield) move_to(*patience_.home);
}

void Engine::sleep(Clock::time_point deadline) {
  if (lock_.has_sleeper()) return lock_.wait_for_sleeper(std::min(deadline, recent_time_ + 1h));

  std::vector<pollfd> descriptors{{.fd = lock_.doorbell().descriptor(), .events = POLLIN}};
  auto depth = watches_.empty() ? Transport::Sleep::until_woken : Transport::Sleep::briefly;
  for (Transport* transport : polled_) {
    depth = std::min(depth, transport->prepare_to_sleep());
    descriptors.push_back({.fd = transport->descriptor(), .events = POLLIN});
  }
  const std::size_t sentry_count = guarded_by_sentries_.size();
  bool needs_round = witness_.first_waiter != nullptr || auditor_.needs_round();
  for (const WorldState* world : guarded_by_sentries_) {
    descriptors.push_back({.fd = world->sentry->descriptor(), .events = POLLIN});
    needs_round |= world->sentry->needs_round();
  }

  if (depth != Transport::Sleep::not_now && bad_news_.empty() && ready_tasks_.empty() &&
      fresh_revocations_.empty() && !detective_.has_letters()) {
    if (needs_round) deadline = std::min(deadline, next_round_);
    if (depth == Transport::Sleep::briefly || !suspicions_.empty())
      deadline = std::min(deadline, recent_time_ + brief_sleep);
    if (std::ranges::count(watches_, Haste::urgent, &Watch::haste) > 0)
      deadline = recent_time_ + urgent_sleep;
    const auto left = std::max(deadline - recent_time_, Clock::duration()).count();
    const timespec limit{left / std::nano::den, left % std::nano::den};
    lock_.sleep_in([&] {
      ppoll(descriptors.data(), descriptors.size(), deadline == never ? nullptr : &limit, nullptr);
    });
    if (descriptors.front().revents != 0) lock_.doorbell().silence();
  }
  for (Transport* transport : polled_) transport->stop_sleeping();
  next_rare_poll_ = {};
  if (std::ranges::any_of(std::span(descriptors).last(sentry_count), &pollfd::revents))
    next_sentry_poll_ = {};
  poll_rare_work(Clock::now());
}

}  // namespace troupe
