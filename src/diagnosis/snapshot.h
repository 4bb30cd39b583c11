// What diagnosis knows of an engine: its requests and its unexpected messages at one moment. It is
// valid until the engine next acts.
#pragma once

#include <vector>

#include "engine/engine.h"

namespace troupe {

struct Snapshot {
  explicit Snapshot(const Engine& engine);

  // The receives that are posted, the sends under way, and the waits on areas.
  Dependencies pending;
  std::vector<Request*> under_way;  // The sends, and the receives that have been matched.
  std::vector<Message*> unexpected;
  std::vector<Message*> claimed;  // By a matched probe.
};

}  // namespace troupe
