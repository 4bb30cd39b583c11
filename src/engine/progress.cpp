#include "engine/progress.h"

#include <poll.h>

#include <algorithm>
#include <ctime>

#include "base/error.h"
#include "topology/cpus.h"

namespace troupe {
namespace {

using namespace std::chrono_literals;

// Rare work, such as accepting a new peer, costs a system call to look for: about 1% of this.
constexpr auto rare_poll_interval = 25us;
// Ranks that share a CPU would each look on every turn.
constexpr auto crowded_rare_poll_interval = 250us;
constexpr auto tick_interval = 200ms;
// A tick reads every request, and must leave time to finish them however many there are.
constexpr int intervals_to_a_tick = 10;
constexpr unsigned polls_between_rare_polls = 1024;
constexpr unsigned spins_between_clock_readings = 64;
constexpr int most_polls_to_catch_up = 64;
constexpr int most_polls_to_drain = 256;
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

void Progress::add(ProgressSource& source, Polling polling) {
  sources_.push_back(&source);
  (polling == Polling::always ? always_polled_ : polled_on_request_).push_back(&source);
  lock_.wake_sleepers();
}

void Progress::remove(ProgressSource& source) {
  for (auto* sources : {&sources_, &always_polled_, &polled_on_request_})
    std::erase(*sources, &source);
  lock_.wake_sleepers();
}

void Progress::set_wait_policy(const WaitPolicy& policy) {
  wait_policy_ = policy;
  lock_.wake_sleepers();
}

bool Progress::advance() {
  return guarded([&] {
    bool progressed = false;
    for (ProgressSource* source : always_polled_) progressed |= source->poll();
    // A rank that is never idle must still hear from new peers.
    if (++turn_count_ % polls_between_rare_polls == 0) progressed |= poll_rarely(now());
    if (is_poll_requested_) [[unlikely]] {
      is_poll_requested_ = false;
      for (ProgressSource* source : polled_on_request_) progressed |= source->poll();
    }
    if (!watches_.empty()) [[unlikely]]
      poll_watches();
    for (; !ready_tasks_.empty(); progressed = true) ready_tasks_.pop().task.resume();
    if (progressed) lock_.wake_sleepers();
    return progressed;
  });
}

void Progress::run_ready_tasks() {
  while (!ready_tasks_.empty()) ready_tasks_.pop().task.resume();
}

void Progress::poll_watches() {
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

void Progress::drain_transports() {
  for (ProgressSource* source : always_polled_) {
    source->poll_rarely(now());
    for (int polls = 0; polls < most_polls_to_drain && source->poll();) ++polls;
  }
}

void Progress::catch_up() {
  guarded([&] { poll_rarely(now()); });
  int polls = 0;
  while (polls < most_polls_to_catch_up && advance()) ++polls;
  // A program that tests in a loop is waiting too, perhaps for a rank that needs this CPU.
  if (polls == 0 && (wait_policy_.spin == 0us || lock_.is_wanted())) lock_.yield();
}

// A receiver gets one payload a poll, and a ring holds few, so a caller that looked at all of its
// requests after each poll would take quadratic time.
void Progress::catch_up_for(std::size_t request_count, Duration latest_look) {
  if (request_count < fewest_requests_to_batch) return;
  const Duration longest_lull = std::max(
      latest_look, static_cast<Duration::rep>(request_count) * Duration(time_to_look_at_request));
  Time latest = now();
  for (std::size_t polls = 0; polls < request_count;) {
    if (advance()) {
      ++polls;
      latest = now();
    } else if (now() - latest > longest_lull) {
      return;
    } else {
      lock_.yield();
    }
  }
}

bool Progress::poll_rarely(Time now) {
  recent_time_ = now;
  if (now < next_rare_poll_) return false;
  next_rare_poll_ =
      now + (wait_policy_.spin > 0us ? rare_poll_interval : crowded_rare_poll_interval);
  bool progressed = false;
  for (ProgressSource* source : sources_) progressed |= source->poll_rarely(now);
  if (now >= next_tick_) {
    const std::chrono::nanoseconds before = thread_cpu_time();
    tick();
    next_tick_ = std::max(next_tick_, now + intervals_to_a_tick * (thread_cpu_time() - before));
    progressed = true;  // It may have ended a wait.
  }
  if (progressed) lock_.wake_sleepers();
  return progressed;
}

void Progress::tick() {
  const Time time = now();
  next_tick_ = time + tick_interval;
  is_tick_requested_ = false;
  for (ProgressSource* source : sources_) source->tick(time);
}

bool Progress::is_idle() const {
  return paused_task_count == 0 && !lock_.is_in_callback() && !has_tasks_to_run() &&
         std::ranges::all_of(sources_, &ProgressSource::is_idle);
}

void Progress::rest(Idleness& idleness, const WaitPolicy& policy, Time deadline) {
  const bool may_spin = idleness.may_spin && policy.spin > 0us && !lock_.is_wanted();
  if (may_spin && ++idleness.spins % spins_between_clock_readings != 0) return;

  const Time time = now();
  if (idleness.since == Time()) idleness.since = time;
  const auto waited = time - idleness.since;
  idleness.may_spin = waited < policy.spin;
  guarded([&] {
    if (poll_rarely(time)) return;
    if (std::exchange(shares_its_cpu, false)) return sleep(deadline);
    if (may_spin && idleness.may_spin) return;
    if (waited >= policy.yield) return sleep(deadline);
    const bool is_for_a_thread = lock_.is_wanted();
    yield();
    shares_its_cpu = policy.spin > 0us && !is_for_a_thread && now() - time > policy.spin / 2;
  });
}

void Progress::yield() {
  // With the lock on, this may be any of the process's threads.
  if (!wait_policy_.home_cpu || lock_.is_enabled() || ++yield_count_ % yields_between_moves != 0)
    return lock_.yield();
  const Time start = now();
  lock_.yield();
  // A rank that has found a CPU to itself keeps it.
  if (now() - start > longest_lone_yield) move_to(*wait_policy_.home_cpu);
}

void Progress::sleep(Time deadline) {
  using Sleep = ProgressSource::Sleep;
  if (lock_.has_sleeper()) return lock_.wait_for_sleeper(std::min(deadline, recent_time_ + 1h));

  Sleep depth =
      first_waiter != nullptr || is_tick_requested_ ? Sleep::until_tick : Sleep::until_woken;
  if (!watches_.empty()) depth = Sleep::briefly;
  std::vector<pollfd> descriptors{{.fd = lock_.doorbell().descriptor(), .events = POLLIN}};
  for (ProgressSource* source : sources_) {
    depth = std::min(depth, source->prepare_to_sleep());
    if (source->descriptor() >= 0)
      descriptors.push_back({.fd = source->descriptor(), .events = POLLIN});
  }

  if (depth != Sleep::not_now && ready_tasks_.empty()) {
    if (depth <= Sleep::until_tick) deadline = std::min(deadline, next_tick_);
    if (depth == Sleep::briefly) deadline = std::min(deadline, recent_time_ + brief_sleep);
    if (std::ranges::count(watches_, PollInterval::microseconds, &Watch::interval) > 0)
      deadline = recent_time_ + urgent_sleep;
    lock_.sleep_in([&] { clock_.sleep(descriptors, deadline); });
    if (descriptors.front().revents != 0) lock_.doorbell().silence();
  }
  // Another thread may have added sources meanwhile, or removed some.
  for (ProgressSource* source : sources_) {
    const auto found = std::ranges::find(descriptors, source->descriptor(), &pollfd::fd);
    source->stop_sleeping(found != descriptors.end() && found->revents != 0);
  }
  next_rare_poll_ = {};
  poll_rarely(now());
}

void Progress::abandon_requests() noexcept {
  if (breakdown_) return;
  break_down(std::make_exception_ptr(Error(
      ErrorClass::other,
      "an earlier collective failed part way through, so this rank can no longer communicate")));
}

void Progress::break_down(std::exception_ptr cause) noexcept {
  if (breakdown_) return;
  breakdown_ = std::move(cause);
  lock_.wake_sleepers();
  const Error error = as_error(breakdown_);
  // Transports first, so that no peer touches a buffer once it has been told.
  for (const auto* sources : {&always_polled_, &polled_on_request_}) {
    for (ProgressSource* source : *sources) source->on_breakdown(error);
  }
}

}  // namespace troupe
