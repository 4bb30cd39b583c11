#include "transport/tcp/background_writer.h"

#include <pthread.h>
#include <sys/timerfd.h>
#include <unistd.h>

#include <algorithm>
#include <system_error>

#include "base/threads.h"

namespace troupe::tcp {
namespace {

using namespace std::chrono_literals;

// Between attempts on a full socket. The pause doubles while the receiver takes nothing.
constexpr Duration shortest_pause = 250us;
constexpr Duration longest_pause = 32ms;

}  // namespace

bool BackgroundWriter::write_at(Outbox& outbox, Time time) {
  const std::scoped_lock lock(mutex_);
  if (is_stopped_ || (!thread_.joinable() && !start())) return false;
  turns_[&outbox] = {time};
  wake_by(time);
  return true;
}

bool BackgroundWriter::start() {
  timer_ = Descriptor(timerfd_create(CLOCK_MONOTONIC, TFD_CLOEXEC));
  if (!timer_) return false;
  try {
    thread_ = start_library_thread([this] { run(); });
  } catch (const std::system_error&) {
    is_stopped_ = true;
    return false;
  }
  pthread_setname_np(thread_.native_handle(), thread_name);
  return true;
}

void BackgroundWriter::stop() {
  std::unique_lock lock(mutex_);
  is_stopped_ = true;
  if (!thread_.joinable()) return;
  wake_by(std::chrono::steady_clock::now());
  lock.unlock();
  thread_.join();
}

// Setting the timer costs about as much as a send. So it is never put off or cancelled, and the
// thread often wakes to find that the engine has done the work.
void BackgroundWriter::wake_by(Time time) {
  if (time >= alarm_) return;
  alarm_ = time;
  const auto seconds = std::chrono::floor<std::chrono::seconds>(time.time_since_epoch());
  const std::chrono::nanoseconds rest = time.time_since_epoch() - seconds;
  const itimerspec setting{.it_value = {seconds.count(), rest.count()}};
  timerfd_settime(timer_.get(), TFD_TIMER_ABSTIME, &setting, nullptr);
}

void BackgroundWriter::run() {
  for (;;) {
    std::uint64_t expiries = 0;
    if (read(timer_.get(), &expiries, sizeof expiries) < 0 && errno != EINTR) return;
    std::unique_lock lock(mutex_);
    write_due_outboxes(lock);
    if (is_stopped_) return;
    alarm_ = never;
    Time earliest = never;
    for (const auto& [outbox, turn] : turns_) earliest = std::min(earliest, turn.time);
    wake_by(earliest);
  }
}

// Entries are never removed, so the thread allocates nothing and its iterators stay valid.
void BackgroundWriter::write_due_outboxes(std::unique_lock<std::mutex>& lock) {
  const Time now = std::chrono::steady_clock::now();
  for (auto& [outbox, turn] : turns_) {
    if (is_stopped_ || turn.time > now) continue;
    const Duration pause = std::exchange(turn, {never}).pause;
    lock.unlock();
    const Outbox::Written written = outbox->write();
    lock.lock();
    if (!written.is_blocked || turn.time != never) continue;
    turn.pause = std::clamp(written.bytes > 0 ? 0s : 2 * pause, shortest_pause, longest_pause);
    turn.time = std::chrono::steady_clock::now() + turn.pause;
  }
}

}  // namespace troupe::tcp
