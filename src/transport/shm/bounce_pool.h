#pragma once

#include <bit>

#include "transport/shm/ring.h"

namespace troupe::shm {

// This process's bounce buffers, which all its rings share.
class BouncePool {
 public:
  explicit BouncePool(Segment& segment) : data_(segment.bounce_buffers.data()) {}

  std::byte* data() const { return data_; }
  std::size_t free_count() const {
    return static_cast<std::size_t>(std::popcount(free_ & usable_));
  }
  std::size_t usable_count() const { return static_cast<std::size_t>(std::popcount(usable_)); }
  // Gives up bounce buffers to pay for that many rings, so that a process has about as much shared
  // memory with any number of peers.
  void make_way_for(std::size_t ring_count);

  // The lowest, so that few are ever touched.
  BounceIndex next_free() const { return static_cast<BounceIndex>(std::countr_zero(free_)); }
  bool is_free(BounceIndex index) const { return (free_ & only(index)) != 0; }
  void hold(BounceIndex index) { free_ &= ~only(index); }
  void give_back(BounceSet buffers) {
    free_ |= buffers;
    if (has_pages_to_release_) release_unusable_pages();
  }

 private:
  void release_unusable_pages();

  std::byte* data_;
  BounceSet free_ = ~BounceSet{0};
  BounceSet usable_ = ~BounceSet{0};  // The lowest few.
  bool has_pages_to_release_ = false;
};

}  // namespace troupe::shm
