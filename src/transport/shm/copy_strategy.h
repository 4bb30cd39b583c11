// Filling a bounce buffer with whichever kind of store is quicker just now.
//
// Between cores that share a cache, ordinary stores are twice as quick as non-temporal ones, which
// go through main memory. Between cores that do not, each ordinary store must first take its line
// back from the reader, and non-temporal ones are twice as quick. On some CPUs the string move
// takes lines without reading them, and is the quickest at any distance. A virtual machine's cores
// move apart and together unannounced, so the writer times each way.
//
// What a store costs depends on how its line was last written. So each way has a *sample* of its
// own, a place that is always filled in that way.
#pragma once

#include <algorithm>
#include <array>
#include <cstddef>
#include <cstdint>

#include "data/buffer.h"

namespace troupe::shm {

class CopyStrategy {
 public:
  enum Way : std::uint8_t { ordinary, non_temporal, string_move };
  static constexpr std::size_t way_count = 3;

  // Without non-temporal stores the first two ways are one, and their timings differ only by noise.
  explicit CopyStrategy(bool can_stream = has_non_temporal_stores) : can_stream_(can_stream) {}

  // Packs all of `part` into the area, from `offset` on.
  void fill(std::byte* area, std::size_t offset, const Buffer& part) const {
    fill_by(best_, area + offset, part);
  }
  static void fill_by(Way way, std::byte* to, const Buffer& part);
  // The same at a sample, which has that many bytes. A shorter part is padded.
  void fill_sample(Way way, std::byte* sample, const Buffer& part, std::size_t bytes);

  void note(Way way, float seconds);
  Way best() const { return best_; }
  // Whether taking a line back from the reader costs more than going through main memory.
  bool is_reader_far() const { return can_stream_ && time_of(ordinary) > time_of(non_temporal); }

 private:
  // Noise only makes a timing longer, so this is the shortest of the last few.
  float time_of(Way way) const { return std::ranges::min(timings_[way]); }

  bool can_stream_;
  Way best_ = ordinary;
  // By way, the latest first.
  std::array<std::array<float, 3>, way_count> timings_{{{0, 0, 0}, {1, 1, 1}, {9, 9, 9}}};
};

}  // namespace troupe::shm
