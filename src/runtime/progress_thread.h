#pragma once

#include <atomic>
#include <thread>

#include "engine/engine.h"

namespace troupe {

// Advances the engine while the program is outside MPI. Make and destroy it with the lock held.
class ProgressThread {
 public:
  // While there are duties, it also serves a program that makes only calls which do not wait.
  ProgressThread(Engine& engine, const std::atomic<int>& duty_count);
  ProgressThread(const ProgressThread&) = delete;
  ProgressThread& operator=(const ProgressThread&) = delete;
  ~ProgressThread();

  // For a program that will wait outside MPI: has the thread take over at once.
  void summon() const { summons_.ring(); }
  // As `running_threads` has it.
  pid_t id() const;

 private:
  void run();

  Engine& engine_;
  const std::atomic<int>& duty_count_;
  std::atomic<pid_t> id_ = 0;
  bool should_stop_ = false;
  Doorbell summons_;
  std::thread thread_;
};

}  // namespace troupe
