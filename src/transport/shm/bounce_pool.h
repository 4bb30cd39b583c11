#pragma once

#include <array>
#include <bit>
#include <optional>

#include "transport/shm/ring.h"

namespace troupe::shm {

// This process's bounce buffers. One is free when no ring holds it, and keeps its contents until it
// is taken again, so a payload that goes to several peers is copied in once.
class BouncePool {
 public:
  // A part of the payload with that Outgoing::payload_id.
  struct Contents {
    std::uint64_t payload_id = 0;
    std::size_t offset = 0;
    std::size_t bytes = 0;

    bool operator==(const Contents&) const = default;
  };

  explicit BouncePool(Segment& segment) : data_(segment.bounce_buffers.data()) {}

  std::byte* data() const { return data_; }
  std::size_t free_count() const {
    return static_cast<std::size_t>(std::popcount(free_ & usable_));
  }
  std::size_t usable_count() const { return static_cast<std::size_t>(std::popcount(usable_)); }
  // Gives up bounce buffers to pay for that many rings, so that a process has about as much shared
  // memory with any number of peers.
  void make_way_for(std::size_t ring_count);

  std::optional<BounceIndex> find(const Contents& contents) const {
    for (BounceIndex index = 0; contents.payload_id != 0 && index < bounce_count; ++index) {
      if (contents_[index] == contents) return index;
    }
    return std::nullopt;
  }
  // A free one, which the caller fills. The lowest, so that few are ever touched.
  BounceIndex assign(const Contents& contents) {
    const auto index = static_cast<BounceIndex>(std::countr_zero(free_));
    contents_[index] = contents;
    return index;
  }
  bool is_free(BounceIndex index) const { return (free_ & only(index)) != 0; }
  // For a free one that the caller fills with no payload.
  void clear(BounceIndex index) { contents_[index] = {}; }
  void hold(BounceIndex index) {
    ++holders_[index];
    free_ &= ~only(index);
  }
  void give_back(BounceSet buffers) {
    for (; buffers != 0; buffers &= buffers - 1) {
      const auto index = static_cast<BounceIndex>(std::countr_zero(buffers));
      if (--holders_[index] == 0) free_ |= only(index);
    }
    if (has_pages_to_release_) release_unusable_pages();
  }

 private:
  void release_unusable_pages();

  std::byte* data_;
  BounceSet free_ = ~BounceSet{0};
  BounceSet usable_ = ~BounceSet{0};  // The lowest few.
  bool has_pages_to_release_ = false;
  std::array<unsigned, bounce_count> holders_{};
  std::array<Contents, bounce_count> contents_{};
};

}  // namespace troupe::shm
