#include "transport/shm/bounce_pool.h"

#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>

namespace troupe::shm {

void BouncePool::make_way_for(std::size_t ring_count) {
  // A ring takes a page, and a share of the eager pages and the wide cells.
  constexpr std::size_t rings_to_a_buffer = 6;
  const BounceSet usable =
      ~BounceSet{0} >> std::min(ring_count / rings_to_a_buffer, bounce_count / 2);
  for (BounceSet lost = std::exchange(usable_, usable) & ~usable & free_; lost != 0;
       lost &= lost - 1)
    discard(static_cast<BounceIndex>(std::countr_zero(lost)));
}

// Where pages are larger than a bounce buffer, the kernel refuses or would take its neighbour too.
void BouncePool::discard(BounceIndex index) {
  contents_[index] = {};
  if (static_cast<std::size_t>(getpagesize()) <= bounce_bytes)
    madvise(data_ + index * bounce_bytes, bounce_bytes, MADV_REMOVE);
}

}  // namespace troupe::shm
