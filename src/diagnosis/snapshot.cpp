#include "diagnosis/snapshot.h"

namespace troupe {

Snapshot::Snapshot(const Engine& engine)
    : under_way(engine.messaging.requests_under_way()),
      unexpected(engine.messaging.unexpected_messages()),
      claimed(engine.messaging.claimed_messages().begin(),
              engine.messaging.claimed_messages().end()) {
  for (ReceiveRequest* receive : engine.messaging.posted_receives())
    pending.push_back(Dependency::of(*receive));
  engine.areas.list_awaited(pending);
  for (Request* request : under_way) {
    if (request->is_send) pending.push_back(Dependency::of(static_cast<SendRequest&>(*request)));
  }
}

}  // namespace troupe
