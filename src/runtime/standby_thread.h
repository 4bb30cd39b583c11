#pragma once

#include <atomic>
#include <thread>

#include "engine/engine.h"
#include "transport/wake_socket.h"

namespace troupe {

// Sleeps until a peer that has cancelled a send wakes it, and then advances the engine for a
// program that is outside MPI. Make and destroy it from within the engine.
class StandbyThread {
 public:
  StandbyThread(Engine& engine, const Card& own_card);
  StandbyThread(const StandbyThread&) = delete;
  StandbyThread& operator=(const StandbyThread&) = delete;
  ~StandbyThread();

  // As `running_threads` has it.
  pid_t id() const;
  // A card gains addresses when its process first meets another host's.
  bool listens_as(const Card& own_card) const { return addresses_ == own_card.detector_addresses; }

 private:
  void run();

  Engine& engine_;
  std::vector<std::string> addresses_;
  WakeSocket socket_;
  std::atomic<pid_t> id_ = 0;
  std::atomic<bool> should_stop_ = false;
  Doorbell stop_;
  std::thread thread_;
};

}  // namespace troupe
