// Filling a bounce buffer or an eager buffer with whichever kind of store is quicker just now.
//
// Between cores that share a cache, ordinary stores are twice as quick as non-temporal ones, which
// go through main memory. Between cores that do not, each ordinary store must first take its line
// back from the reader, and non-temporal ones are twice as quick. A virtual machine's cores move
// apart and together unannounced, so the writer times both.
//
// What a store costs depends on how its line was last written. So each way has a *sample* of its
// own, a place that is always filled in that way.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>

#include "data/buffer.h"

namespace troupe::shm {

class CopyStrategy {
 public:
  enum Way : std::uint8_t { ordinary, non_temporal };

  // It streams only if ordinary stores take this many times as long.
  explicit CopyStrategy(float margin = 1) : margin_(margin) {}

  // Packs all of `part` into the area, from `offset` on.
  void fill(std::byte* area, std::size_t offset, const Buffer& part) const;
  // The same at a sample, which has that many bytes. A shorter part is padded.
  void fill_sample(std::byte* area, std::size_t offset, const Buffer& part, std::size_t bytes);

  void note(Way way, float seconds);
  Way best() const { return best_; }

 private:
  float margin_;
  Way best_ = ordinary;
  std::array<std::array<float, 3>, 2> timings_{
      {{0, 0, 0}, {1, 1, 1}}};  // By way, the latest first.
};

}  // namespace troupe::shm
