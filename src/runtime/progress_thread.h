#pragma once

#include <atomic>
#include <thread>

#include "engine/engine.h"

namespace troupe {

// Advances the engine while the program is outside MPI. Make and destroy it with the lock held.
class ProgressThread {
 public:
  // While there are progress clients, it also runs between the program's calls, however close
  // together they are.
  ProgressThread(Engine& engine, const std::atomic<int>& progress_client_count);
  ProgressThread(const ProgressThread&) = delete;
  ProgressThread& operator=(const ProgressThread&) = delete;
  ~ProgressThread();

  // For a program that will wait outside MPI: has the thread take over at once.
  void wake() const { doorbell_.ring(); }
  // As `running_threads` has it.
  pid_t id() const;

 private:
  void run();

  Engine& engine_;
  const std::atomic<int>& progress_client_count_;
  std::atomic<pid_t> id_ = 0;
  bool should_stop_ = false;
  Doorbell doorbell_;
  std::thread thread_;
};

}  // namespace troupe
