#pragma once

#include <thread>

#include "engine/engine.h"

namespace troupe {

// Advances the engine while the program is outside MPI. Make and destroy it with the lock held.
class ProgressThread {
 public:
  explicit ProgressThread(Engine& engine);
  ProgressThread(const ProgressThread&) = delete;
  ProgressThread& operator=(const ProgressThread&) = delete;
  ~ProgressThread();

  // For a program that will wait outside MPI: has the thread take over at once.
  void summon() const { summons_.ring(); }

 private:
  void run();

  Engine& engine_;
  bool should_stop_ = false;
  Doorbell summons_;
  std::thread thread_;
};

}  // namespace troupe
