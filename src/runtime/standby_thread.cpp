#include "runtime/standby_thread.h"

#include <pthread.h>
#include <unistd.h>

#include "base/threads.h"

namespace troupe {

StandbyThread::StandbyThread(Engine& engine, const Card& own_card)
    : engine_(engine), addresses_(own_card.detector_addresses), socket_(own_card) {
  thread_ = start_library_thread([this] { run(); });
  pthread_setname_np(thread_.native_handle(), "troupe-standby");
}

StandbyThread::~StandbyThread() {
  should_stop_ = true;
  stop_.ring();
  engine_.progress.lock().wake_sleepers();
  const EngineLock::Released released(engine_.progress.lock());
  thread_.join();
}

pid_t StandbyThread::id() const {
  id_.wait(0);
  return id_;
}

void StandbyThread::run() try {
  id_ = thread_id();
  id_.notify_one();
  using namespace std::chrono_literals;
  // It shares its CPUs with the computation, so it never spins. It stays a while, since one
  // cancellation is often followed by more.
  constexpr WaitPolicy wait_policy{.spin = 0us, .yield = 20us};
  constexpr auto time_to_stay = 1s;
  for (EngineLock& lock = engine_.progress.lock(); socket_.wait(stop_);) {
    if (!lock.enable_from_outside()) continue;
    const EngineLock::Held held(lock);
    const std::uint64_t entries = lock.entry_count();
    engine_.progress.catch_up();
    engine_.progress.wait_until([&] { return should_stop_ || lock.entry_count() != entries; },
                                wait_policy, std::chrono::steady_clock::now() + time_to_stay);
  }
} catch (...) {
  return;  // The engine keeps the error for the program's next call.
}

}  // namespace troupe
