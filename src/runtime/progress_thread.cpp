#include "runtime/progress_thread.h"

#include <csignal>

namespace troupe {

using namespace std::chrono_literals;

ProgressThread::ProgressThread(Engine& engine) : engine_(engine) {
  // The program's signals are for its own threads.
  sigset_t all;
  sigset_t before;
  sigfillset(&all);
  pthread_sigmask(SIG_SETMASK, &all, &before);
  thread_ = std::thread(&ProgressThread::run, this);
  pthread_sigmask(SIG_SETMASK, &before, nullptr);
}

ProgressThread::~ProgressThread() {
  should_stop_ = true;
  engine_.lock().wake_sleepers();
  const EngineLock::Released released(engine_.lock());
  thread_.join();
}

void ProgressThread::run() {
  // It shares its CPUs with the computation, so it never spins. A program that is busy calling MPI
  // makes its own progress, so after each call the thread stands back for a while.
  constexpr Patience patience{.spin = 0us, .yield = 20us};
  constexpr auto time_to_stand_back = 500us;
  for (EngineLock& lock = engine_.lock();; std::this_thread::sleep_for(time_to_stand_back)) {
    const EngineLock::Held held(lock);
    const std::uint64_t entries = lock.entry_count();
    try {
      engine_.wait_until([&] { return should_stop_ || lock.entry_count() != entries; }, patience);
    } catch (...) {
      return;  // The engine keeps the error for the program's next call.
    }
    if (should_stop_) return;
  }
}

}  // namespace troupe
