#pragma once

#include <memory>

#include "base/log.h"
#include "base/pool.h"
#include "engine/faults.h"
#include "engine/messaging.h"
#include "engine/progress.h"
#include "engine/tracer.h"
#include "engine/worlds.h"
#include "peers/peers.h"
#include "transport/shm/heap.h"

namespace troupe {

// Sends, matches and receives messages in any number of worlds, and runs the tasks that wait for
// them. It is three parts, and what they share. A process has one, and a test may have many.
class Engine {
 public:
  explicit Engine(Clock& clock = Clock::steady()) : progress(clock) {}

  Pool& pool() { return pool_; }

 private:
  Pool pool_;  // First, as the parts give memory back to it when they end.

 public:
  shm::Heap heap;
  Explainer explainer;
  std::unique_ptr<Tracer> tracer;  // Null unless calls are being traced.
  Peers peers;
  Worlds worlds{*this};

  Progress progress;
  Messaging messaging{*this};
  Faults faults{*this};
};

}  // namespace troupe
