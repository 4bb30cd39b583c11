#pragma once

#include <memory>

#include "base/log.h"
#include "base/pool.h"
#include "engine/areas.h"
#include "engine/faults.h"
#include "engine/messaging.h"
#include "engine/progress.h"
#include "engine/tracer.h"
#include "engine/worlds.h"
#include "peers/peers.h"
#include "transport/shm/heap.h"

namespace troupe {

namespace collectives {
class ForcedAlgorithms;
}

// Sends, matches and receives messages in any number of worlds, and runs the tasks that wait for
// them. It is four parts, and what they share. A process has one, and a test may have many.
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
  // TROUPE_ALGORITHMS. Its salt changes the signature of every call, so members that would choose
  // different algorithms find a mismatch instead.
  struct Forcing {
    const collectives::ForcedAlgorithms* algorithms = nullptr;
    std::string text = "no TROUPE_ALGORITHMS";
    Signature salt = 0;
  } forcing;
  Peers peers;
  Worlds worlds{*this};

  Progress progress;
  Messaging messaging{*this};
  Faults faults{*this};
  Areas areas{*this};
};

}  // namespace troupe
