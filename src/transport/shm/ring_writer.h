#pragma once

#include <array>

#include "transport/shm/filler.h"
#include "transport/shm/mapping.h"
#include "transport/shm/ring.h"
#include "transport/shm/slot_pool.h"
#include "transport/shm/waking.h"

namespace troupe::shm {

// The writing end of a ring. A `write` that returns false has found no room, and done nothing.
class RingWriter {
 public:
  RingWriter(Mapping<Ring> ring, Waker waker, SlotPool& pool)
      : ring_(std::move(ring)), waker_(std::move(waker)), pool_(pool) {}

  const Descriptor& connection() const { return waker_.connection(); }

  bool has_room_for(std::size_t payload_bytes) {
    if (fits(payload_bytes)) [[likely]]
      return true;
    reclaim_cells();
    return fits(payload_bytes);
  }
  // Only if there is room.
  [[gnu::always_inline]] void write_message(const Header& header, const Buffer& payload) {
    Cell& cell = next_cell();
    const std::size_t bytes = payload.size();
    if (bytes <= cell.payload.size()) {
      payload.read(0, std::span(cell.payload).first(bytes));
      cell.storage = Storage::cell;
    } else {
      spill(cell, payload);
    }
    cell.set_header(header);
    publish(cell, CellKind::message);
    // In a burst, each message would otherwise wait for its line. The reader polls the next.
    __builtin_prefetch(&ring_->cells[(cells_written_ + 4) % cell_count], 1);
    if (bytes > cell.payload.size()) claim_spill_lines(bytes);
  }
  bool write(CellKind kind, const Cell::Reference& reference, const Header& header = {});
  bool write_parcel(const Outgoing& outgoing);
  // Writes the next part of the payload, and advances `outgoing.moved`.
  bool write_fragment(Outgoing& outgoing);

  // These take back the room that the reader has finished with. That is told in a line that the
  // reader owns, so we look only when we run out.
  void reclaim_cells();
  void reclaim_slots();
  // For when the reader is gone.
  void reclaim_all() { pool_.give_back(std::exchange(slots_held_, 0)); }

  // Keeps the reader out of our heap. Returns false while it is still writing there.
  bool bar_reader() {
    ring_->is_barred = true;
    return !ring_->reader_is_placing;
  }

  void set_asleep(bool is_asleep) {
    ring_->writer_is_asleep.store(is_asleep, std::memory_order_relaxed);
  }

  // While its owner has messages that found no room, which no other may overtake.
  bool is_behind = false;

 private:
  // A payload keeps to one half of the spill area, so it may take twice its size, and padding.
  bool fits(std::size_t payload_bytes) const {
    return cells_written_ - cells_reclaimed_ < cell_count &&
           spill_written_ - spill_reclaimed_ + 2 * (payload_bytes + line_bytes) <=
               spill_bytes - spill_sample_bytes;
  }
  Cell& next_cell() { return ring_->cells[cells_written_ % cell_count]; }
  [[gnu::always_inline]] void publish(Cell& cell, CellKind kind) {
    cell.kind = kind;
    cell.stamp.store(static_cast<std::uint8_t>(cells_written_ + 1), std::memory_order_release);
    spill_ends_[cells_written_++ % cell_count] = spill_written_;
    waker_.wake_if(ring_->reader_is_asleep);
  }
  std::size_t fragment_bytes(std::size_t payload_bytes) const;
  void fill_slot(std::size_t offset, const Buffer& part);
  void spill(Cell& cell, const Buffer& payload);
  void claim_spill_lines(std::size_t bytes);
  bool may_take_slots(std::size_t count, std::size_t reserve);
  std::optional<Slot> find(const SlotPool::Contents& contents) const;
  void hold(Slot slot);

  Mapping<Ring> ring_;
  Waker waker_;
  // These four count up for ever, and wrap together.
  std::uint32_t cells_written_ = 0;
  std::uint32_t cells_reclaimed_ = 0;
  std::uint32_t spill_written_ = 0;
  std::uint32_t spill_reclaimed_ = 0;
  SlotPool& pool_;
  Filler slot_filler_;
  Filler spill_filler_{1.5};  // Each streamed payload waits for memory, however short it is.
  SlotSet slots_held_ = 0;
  SlotSet slots_returned_ = 0;                          // As the ring last said.
  std::array<std::uint32_t, cell_count> spill_ends_{};  // What each cell frees once it is read.
};

}  // namespace troupe::shm
