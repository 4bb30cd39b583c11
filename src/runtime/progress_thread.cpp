#include "runtime/progress_thread.h"

#include <poll.h>
#include <unistd.h>

#include "base/threads.h"

namespace troupe {

using namespace std::chrono_literals;

ProgressThread::ProgressThread(Engine& engine, const std::atomic<int>& progress_client_count)
    : engine_(engine), progress_client_count_(progress_client_count) {
  thread_ = start_library_thread([this] { run(); });
}

ProgressThread::~ProgressThread() {
  should_stop_ = true;
  wake();
  engine_.progress.lock().wake_sleepers();
  const EngineLock::Released released(engine_.progress.lock());
  thread_.join();
}

pid_t ProgressThread::id() const {
  id_.wait(0);
  return id_;
}

void ProgressThread::run() {
  id_ = thread_id();
  id_.notify_one();
  pthread_setname_np(pthread_self(), "troupe-progress");
  // It shares its CPUs with the computation, so it never spins. A program that is busy calling MPI
  // makes its own progress, so the thread stands back until a whole interval passes without a call.
  constexpr WaitPolicy wait_policy{.spin = 0us, .yield = 20us};
  constexpr int interval_in_milliseconds = 1;
  for (EngineLock& lock = engine_.progress.lock();;) {
    std::uint64_t entries = 0;
    pollfd doorbell{.fd = doorbell_.descriptor(), .events = POLLIN};
    do {
      entries = lock.entry_count();
    } while (poll(&doorbell, 1, interval_in_milliseconds) == 0 &&
             lock.has_been_used_since(progress_client_count_ > 0 ? lock.entry_count() : entries));
    if (doorbell.revents != 0) doorbell_.silence();
    const EngineLock::Held held(lock);
    entries = lock.entry_count();
    try {
      if (progress_client_count_ > 0) engine_.progress.catch_up();
      engine_.progress.wait_until([&] { return should_stop_ || lock.entry_count() != entries; },
                                  wait_policy);
    } catch (...) {
      return;  // The engine keeps the error for the program's next call.
    }
    if (should_stop_) return;
  }
}

}  // namespace troupe
