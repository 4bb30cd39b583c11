#pragma once

#include <array>
#include <optional>

#include "transport/shm/ring.h"

namespace troupe::shm {

// This process's eager pages. A ring takes a run of them, fills it, and then *closes* it. Readers
// give nothing back: the pool sees for itself when a ring has been read past a closed page.
class EagerPool {
 public:
  struct Run {
    std::size_t first = 0;
    std::size_t count = 0;
  };

  explicit EagerPool(Segment& segment) : data_(segment.eager_pages.data()) {}

  std::byte* data() const { return data_; }

  // The lowest free pages, so that few are ever touched.
  std::optional<Run> take(std::size_t count);
  // The run is free once that many of the ring's cells have been read.
  void close(Run run, const Ring& ring, std::uint32_t cell_count);
  // Whether the ring's reader may yet read a closed page.
  bool is_held_by(const Ring& ring) const;
  // Frees the ring's closed pages, read or not.
  void forget(const Ring& ring);

 private:
  using Bits = std::uint64_t;
  static constexpr std::size_t word_bits = 64;

  struct Closed {
    bool is_read() const;

    const Ring* ring = nullptr;
    std::uint32_t cell_count = 0;
  };

  void release(std::size_t page);
  void release_if_read(std::size_t page);
  void reclaim_all();
  void reclaim_some();

  std::byte* data_;
  std::array<Bits, eager_page_count / word_bits> free_{~Bits{0}, ~Bits{0}};
  std::array<Closed, eager_page_count> closed_{};
  std::size_t taken_since_reclaiming_ = 0;
  std::size_t next_to_reclaim_ = 0;
};

}  // namespace troupe::shm
