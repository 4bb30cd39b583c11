#include "transport/shm/bounce_pool.h"

#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <memory>
#include <utility>

namespace troupe::shm {

void BouncePool::make_way_for(std::size_t ring_count) {
  // A ring takes a page, and a share of the eager pages, the wide cells and the reply buffers.
  constexpr std::size_t rings_to_a_buffer = 5;
  const BounceSet usable =
      ~BounceSet{0} >> std::min(ring_count / rings_to_a_buffer, bounce_count / 2);
  has_pages_to_release_ |= usable < std::exchange(usable_, usable);
  if (has_pages_to_release_) release_unusable_pages();
}

// Not while a reader holds one of those buffers.
void BouncePool::release_unusable_pages() {
  if (~(usable_ | free_) != 0) return;
  has_pages_to_release_ = false;
  const std::size_t count = usable_count();
  void* start = data_ + count * bounce_bytes;
  std::size_t bytes = (bounce_count - count) * bounce_bytes;
  const auto page_bytes = static_cast<std::size_t>(getpagesize());
  if (std::align(page_bytes, page_bytes, start, bytes) != nullptr)
    madvise(start, bytes / page_bytes * page_bytes, MADV_REMOVE);
}

}  // namespace troupe::shm
