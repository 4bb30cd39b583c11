#pragma once

#include "transport/shm/bounce_pool.h"
#include "transport/shm/eager_pool.h"
#include "transport/shm/mapping.h"

namespace troupe::shm {

// This process's segment, and all else that the writers of its rings share.
struct Outbox {
  Descriptor memory = create_memory("troupe-segment", sizeof(Segment));
  Mapping<Segment> segment = map<Segment>(memory);
  BouncePool bounce_pool{*segment};
  EagerPool eager_pool{*segment};
  unsigned wide_ring_count = 0;
  unsigned reply_buffer_count = 0;
};

}  // namespace troupe::shm
