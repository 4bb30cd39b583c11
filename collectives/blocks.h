#pragma once

#include <algorithm>
#include <cstddef>
#include <limits>
#include <span>

#include "data/buffer.h"

namespace troupe::collectives {

// The ranks from `first` up to, but not including, `end`.
struct Range {
  int first = 0;
  int end = 0;
};

// A buffer cut into one block for each rank, in rank order. Every rank knows all the sizes, even in
// a call where only the root has the buffer.
class Blocks {
 public:
  static Blocks equal(const Buffer& whole, std::size_t block_bytes) {
    return {whole, block_bytes, {}, 0, 0};
  }

  // Block i begins `starts[i]` units in. `starts` has one more entry, and outlives the blocks.
  static Blocks unequal(const Buffer& whole, std::span<const std::size_t> starts,
                        std::size_t unit_bytes) {
    return {whole, unit_bytes, starts, 0, 0};
  }

  // `count` blocks that differ by at most one unit. Those of any further ranks are empty.
  static Blocks shares(const Buffer& whole, int count, std::size_t unit_bytes) {
    const std::size_t units = whole.size() / unit_bytes;
    const auto parts = static_cast<std::size_t>(count);
    Blocks blocks{whole, units / parts * unit_bytes, {}, units % parts, unit_bytes};
    blocks.count_ = parts;
    return blocks;
  }

  // The same cuts in another buffer.
  Blocks over(const Buffer& whole) const {
    Blocks blocks = *this;
    blocks.whole_ = whole;
    return blocks;
  }

  bool are_equal(int ranks) const {
    return starts_.empty() && longer_count_ == 0 && count_ >= static_cast<std::size_t>(ranks);
  }

  std::size_t offset_of(int rank) const {
    const std::size_t index = std::min(static_cast<std::size_t>(rank), count_);
    if (!starts_.empty()) return starts_[index] * unit_bytes_;
    return index * unit_bytes_ + std::min(index, longer_count_) * longer_by_;
  }
  std::size_t bytes_of(Range range) const { return offset_of(range.end) - offset_of(range.first); }
  std::size_t bytes_of(int rank) const { return bytes_of({rank, rank + 1}); }

  Buffer of(Range range) const { return whole_.slice(offset_of(range.first), bytes_of(range)); }
  Buffer of(int rank) const { return of({rank, rank + 1}); }

  // The blocks of `range`, within a buffer that holds only those from rank `first` on.
  Buffer of(Range range, const Buffer& part, int first) const {
    return part.slice(bytes_of({first, range.first}), bytes_of(range));
  }

 private:
  Blocks(const Buffer& whole, std::size_t unit_bytes, std::span<const std::size_t> starts,
         std::size_t longer_count, std::size_t longer_by)
      : whole_(whole),
        unit_bytes_(unit_bytes),
        starts_(starts),
        longer_count_(longer_count),
        longer_by_(longer_by) {}

  Buffer whole_;
  std::size_t unit_bytes_;
  std::span<const std::size_t> starts_;
  std::size_t longer_count_;  // The first few blocks are longer than the rest.
  std::size_t longer_by_;
  std::size_t count_ = std::numeric_limits<std::size_t>::max();
};

}  // namespace troupe::collectives
