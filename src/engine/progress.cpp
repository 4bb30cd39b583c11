// The engine's clock: polling the transports, resuming tasks, and resting when there is no work.
#include <poll.h>

#include <algorithm>

#include "base/error.h"
#include "engine/engine.h"

namespace troupe {
namespace {

using namespace std::chrono_literals;

// Rare work, such as accepting a new peer, costs a system call to look for: about 1% of this.
constexpr auto rare_poll_interval = 25us;
constexpr unsigned polls_between_rare_polls = 1024;
constexpr unsigned spins_between_clock_readings = 64;
constexpr int most_polls_to_catch_up = 64;
constexpr timespec brief_sleep{.tv_nsec = 10'000'000};
constexpr timespec urgent_sleep{.tv_nsec = 50'000};

}  // namespace

bool Engine::progress() {
  return guarded([&] {
    bool progressed = false;
    for (Transport* transport : polled_) progressed |= transport->poll();
    // A rank that is never idle must still hear from new peers.
    if (++progress_count_ % polls_between_rare_polls == 0)
      progressed |= poll_rare_work(Clock::now());
    if (!watches_.empty()) [[unlikely]]
      poll_watches();
    for (; !ready_tasks_.empty(); progressed = true) ready_tasks_.pop().task.resume();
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

// Advances until nothing moves, within reason.
void Engine::catch_up() {
  guarded([&] { poll_rare_work(Clock::now()); });
  int polls = 0;
  while (polls < most_polls_to_catch_up && progress()) ++polls;
  // A program that tests in a loop is waiting too, perhaps for a rank that needs this CPU.
  if (polls == 0 && (network_.patience.spin == 0us || lock_.is_wanted())) lock_.yield();
}

void Engine::abandon_requests() noexcept {
  if (failure_) return;
  fail_with(std::make_exception_ptr(Error(
      ErrorClass::other,
      "an earlier collective failed part way through, so this rank can no longer communicate")));
}

void Engine::fail_with(std::exception_ptr failure) noexcept {
  failure_ = std::move(failure);
  lock_.wake_sleepers();
  if (network_.courier != nullptr) network_.courier->abandon(failure_);
}

bool Engine::poll_rare_work(Clock::time_point now) {
  if (now < next_rare_poll_) return false;
  next_rare_poll_ = now + rare_poll_interval;
  bool progressed = false;
  for (Transport* transport : polled_) progressed |= transport->poll_rare_work();
  if (progressed) lock_.wake_sleepers();
  return progressed;
}

void Engine::rest(Idleness& idleness, const Patience& patience) {
  const bool may_spin = idleness.may_spin && patience.spin > 0us && !lock_.is_wanted();
  if (may_spin && ++idleness.spins % spins_between_clock_readings != 0) return;

  const Clock::time_point now = Clock::now();
  if (idleness.since == Clock::time_point()) idleness.since = now;
  const auto waited = now - idleness.since;
  idleness.may_spin = waited < patience.spin;
  guarded([&] {
    if (poll_rare_work(now) || (may_spin && idleness.may_spin)) return;
    if (waited < patience.yield) return lock_.yield();
    sleep();
  });
}

void Engine::sleep() {
  if (lock_.has_sleeper()) return lock_.wait_for_sleeper();

  std::vector<pollfd> descriptors{{.fd = lock_.doorbell().descriptor(), .events = POLLIN}};
  auto depth = watches_.empty() ? Transport::Sleep::until_woken : Transport::Sleep::briefly;
  for (Transport* transport : polled_) {
    depth = std::min(depth, transport->prepare_to_sleep());
    descriptors.push_back({.fd = transport->descriptor(), .events = POLLIN});
  }
  if (depth != Transport::Sleep::not_now) {
    const timespec* limit = depth == Transport::Sleep::briefly ? &brief_sleep : nullptr;
    if (std::ranges::count(watches_, Haste::urgent, &Watch::haste) > 0) limit = &urgent_sleep;
    lock_.sleep_in([&] { ppoll(descriptors.data(), descriptors.size(), limit, nullptr); });
    if (descriptors.front().revents != 0) lock_.doorbell().silence();
  }
  for (Transport* transport : polled_) transport->stop_sleeping();
  next_rare_poll_ = {};
  poll_rare_work(Clock::now());
}

}  // namespace troupe
