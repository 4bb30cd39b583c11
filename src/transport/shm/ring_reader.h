#pragma once

#include <span>

#include "transport/shm/mapping.h"
#include "transport/shm/ring.h"
#include "transport/shm/waking.h"

namespace troupe::shm {

// The reading end of a ring.
class RingReader {
 public:
  RingReader(Mapping<Ring> ring, Mapping<BounceBuffers> writer_buffers, Waker waker)
      : ring_(std::move(ring)), buffers_(std::move(writer_buffers)), waker_(std::move(waker)) {}

  const Descriptor& connection() const { return waker_.connection(); }

  // The oldest unread cell, if there is one within that many looks.
  const Cell* peek(unsigned most_looks = 1) const {
    const Cell& cell = ring_->cells[cells_read_ % cell_count];
    for (const auto stamp = static_cast<std::uint8_t>(cells_read_ + 1); most_looks > 0;
         --most_looks) {
      if (cell.stamp.load(std::memory_order_acquire) == stamp) return &cell;
    }
    return nullptr;
  }

  std::span<const std::byte> payload_of(const Cell& cell) const {
    if (cell.storage == Storage::cell) return {cell.payload.data(), cell.bytes};
    const std::size_t offset = cell.offset;
    const std::size_t bytes = cell.bytes;
    if (cell.storage == Storage::bounce_buffer) return {buffers_->data() + offset, bytes};
    // A sample must be taken whole, or its writer would find the padding cheap to store to.
    for (std::size_t at = bytes; is_sample(offset) && at < eager_sample_bytes; at += line_bytes)
      __builtin_prefetch(&ring_->eager_buffer[offset + at]);
    return {ring_->eager_buffer.data() + offset, bytes};
  }

  const std::byte* at(BounceIndex index) const { return buffers_->data() + index * bounce_bytes; }
  void give_back(BounceIndex index) {
    ring_->bounces_returned.store(bounces_returned_ ^= only(index), std::memory_order_release);
    waker_.wake_if(ring_->writer_is_asleep);
  }

  // Whether the writer has barred us from its heap, and has yet to say for which world.
  bool is_barred() const { return ring_->bar_count != bars_explained_; }
  void note_bar_explained() { ++bars_explained_; }
  void set_putting(bool is_putting) { ring_->reader_is_putting = is_putting; }

  // Gives the cell, and its room in the eager buffer, back to the writer.
  void pop() {
    ring_->cells_read.store(++cells_read_, std::memory_order_release);
    waker_.wake_if(ring_->writer_is_asleep);
  }

  void set_asleep(bool is_asleep) {
    ring_->reader_is_asleep.store(is_asleep, std::memory_order_relaxed);
  }

 private:
  Mapping<Ring> ring_;
  std::uint32_t cells_read_ = 0;
  std::uint32_t bars_explained_ = 0;
  BounceSet bounces_returned_ = 0;
  Mapping<BounceBuffers> buffers_;
  Waker waker_;
};

}  // namespace troupe::shm
