#pragma once

#include "base/failure.h"
#include "engine/context.h"
#include "engine/request.h"

namespace troupe {

// Carries the large payloads that lie on a GPU. The engine only *announces* such a message, so it
// is matched like any other. The two couriers then meet on a context of the message's own, and each
// tells its engine when its end is done, or has failed.
class Courier {
 public:
  // From this size up, a payload is worth the couriers' meeting.
  static constexpr std::size_t large_bytes = 128 << 10;

  virtual void send(PeerId peer, SendRequest& send, Context meeting) = 0;
  // May be called while a transport polls.
  virtual void fetch(PeerId peer, ReceiveRequest& receive, Context meeting) = 0;
  // A large payload for a GPU was not announced, so the transport fetches it.
  virtual void explain_fetch(PeerId peer, const Envelope& envelope) const = 0;
  // The world has failed.
  virtual void abandon(WorldId world, const Failure& failure) noexcept = 0;

 protected:
  ~Courier() = default;
};

}  // namespace troupe
