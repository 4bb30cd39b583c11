// A buffer that two processes use in turn, each for a reply to the message that it has read there.
//
// Reading has brought the buffer's lines to the reader's core, so it can write its reply without
// taking them from the other core. That saves a tenth of a ping-pong between near cores, and a
// quarter between far ones.
//
// It is in a ring, whose writer holds it first. Sending a message in it gives it up, and reading
// all of that message gains it. So it is lost, and no more, if a message is dropped.
#pragma once

#include <memory>
#include <optional>

#include "transport/shm/ring.h"

namespace troupe::shm {

struct ReplyBuffer {
  std::byte* data() const { return ring->reply_buffer.data(); }

  std::shared_ptr<Ring> ring;  // An unread message keeps it mapped.
  std::uint32_t ring_number = ring->number;
  // The world whose messages this process may put in it. The peer may have closed the ring by the
  // time of any later world.
  std::optional<WorldNumber> held_for;
};

}  // namespace troupe::shm
