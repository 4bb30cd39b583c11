#pragma once

#include <array>
#include <bit>
#include <optional>

#include "transport/shm/mapping.h"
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

  BouncePool()
      : memory_(create_memory("troupe-bounce", sizeof(BounceBuffers))),
        buffers_(map<BounceBuffers>(memory_)) {}

  const Descriptor& memory() const { return memory_; }
  std::byte* data() const { return buffers_->data(); }
  std::size_t free_count() const { return static_cast<std::size_t>(std::popcount(free_)); }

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
  void hold(BounceIndex index) {
    ++holders_[index];
    free_ &= ~only(index);
  }
  void give_back(BounceSet buffers) {
    for (; buffers != 0; buffers &= buffers - 1) {
      const auto index = static_cast<BounceIndex>(std::countr_zero(buffers));
      if (--holders_[index] == 0) free_ |= only(index);
    }
  }

 private:
  Descriptor memory_;
  Mapping<BounceBuffers> buffers_;
  BounceSet free_ = ~BounceSet{0};
  std::array<unsigned, bounce_count> holders_{};
  std::array<Contents, bounce_count> contents_{};
};

}  // namespace troupe::shm
