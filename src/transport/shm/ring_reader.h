#pragma once

#include <span>

#include "transport/shm/mapping.h"
#include "transport/shm/ring.h"
#include "transport/shm/waking.h"

namespace troupe::shm {

// The reading end of a ring.
class RingReader {
 public:
  RingReader(Mapping<Ring> ring, Mapping<Slots> writer_slots, Waker waker)
      : ring_(std::move(ring)), slots_(std::move(writer_slots)), waker_(std::move(waker)) {}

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
    const std::size_t offset = cell.reference.offset;
    const std::size_t bytes = cell.reference.bytes;
    if (cell.storage == Storage::slot) return {slots_->data() + offset, bytes};
    // A sample must be taken whole, or its writer would find the padding cheap to store to.
    for (std::size_t at = bytes; is_sample(offset) && at < spill_sample_bytes; at += line_bytes)
      __builtin_prefetch(&ring_->spill[offset + at]);
    return {ring_->spill.data() + offset, bytes};
  }

  const std::byte* at(Slot slot) const { return slots_->data() + slot * slot_bytes; }
  void give_back(Slot slot) {
    ring_->slots_returned.store(slots_returned_ ^= only(slot), std::memory_order_release);
    waker_.wake_if(ring_->writer_is_asleep);
  }

  // Whether the writer has taken back what it lent us of its heap.
  bool is_barred() const { return ring_->is_barred; }
  void set_placing(bool is_placing) { ring_->reader_is_placing = is_placing; }

  // Gives the cell, and its room in the spill area, back to the writer.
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
  SlotSet slots_returned_ = 0;
  Mapping<Slots> slots_;
  Waker waker_;
};

}  // namespace troupe::shm
