#pragma once

#include <array>

#include "transport/shm/bounce_pool.h"
#include "transport/shm/copy_strategy.h"
#include "transport/shm/mapping.h"
#include "transport/shm/ring.h"
#include "transport/shm/waking.h"

namespace troupe::shm {

// The writing end of a ring.
class RingWriter {
 public:
  RingWriter(Mapping<Ring> ring, Waker waker, BouncePool& pool)
      : ring_(std::move(ring)), waker_(std::move(waker)), pool_(pool) {}

  const Descriptor& connection() const { return waker_.connection(); }

  bool has_room_for(std::size_t payload_bytes) {
    if (fits(payload_bytes)) [[likely]]
      return true;
    reclaim_cells();
    return fits(payload_bytes);
  }
  // Only if there is room.
  [[gnu::always_inline]] void write(const Header& header, const Buffer& payload) {
    Cell& cell = next_cell();
    const std::size_t bytes = payload.size();
    if (bytes <= cell.payload.size()) {
      payload.read(0, std::span(cell.payload).first(bytes));
      cell.storage = Storage::cell;
    } else {
      fill_eager_buffer(cell, payload);
    }
    cell.set_header(header);
    publish(cell);
    // In a burst, each message would otherwise wait for its line. The reader polls the next.
    __builtin_prefetch(&ring_->cells[(cells_written_ + 4) % cell_count], 1);
    if (bytes > cell.payload.size()) prefetch_eager_lines(bytes);
  }
  // Writes the next part of the payload, through a bounce buffer if there is one, and adds its size
  // to `moved`. Returns false, having done nothing, if there is no room.
  bool write_fragment(Header header, const Outgoing& outgoing, std::size_t& moved);

  // For a protocol that fills bounce buffers itself:

  // With no payload. Only if it has a cell.
  void write(const Header& header) {
    Cell& cell = next_cell();
    cell.storage = Storage::cell;
    cell.set_header(header);
    publish(cell);
  }
  std::size_t fragment_bytes(std::size_t payload_bytes) const;
  bool has_cells(std::size_t count);
  // Whether it may take `count` of them, and leave `reserve` more.
  bool may_take(std::size_t count, std::size_t reserve);
  // Each holds one until the reader gives it back: one that has those contents already, or else one
  // that the caller must fill.
  std::optional<BounceIndex> take_filled(const BouncePool::Contents& contents);
  BounceIndex take_empty(const BouncePool::Contents& contents);
  // `offset` counts from the first of them.
  void fill_bounce_buffer(std::size_t offset, const Buffer& part);
  bool holds_bounce_buffers() const { return bounces_held_ != 0; }

  // These take back the room that the reader has finished with. That is told in a line that the
  // reader owns, so we look only when we run out.
  void reclaim_cells();
  void reclaim_bounce_buffers();
  // For when the reader is gone.
  void reclaim_all() { pool_.give_back(std::exchange(bounces_held_, 0)); }

  // Keeps the reader out of our heap, once it has stopped putting.
  void bar_reader() { ++ring_->bar_count; }
  bool is_reader_putting() const { return ring_->reader_is_putting; }

  void set_asleep(bool is_asleep) {
    ring_->writer_is_asleep.store(is_asleep, std::memory_order_relaxed);
  }

  // While its owner has messages that found no room, which no other may overtake.
  bool is_behind = false;

 private:
  // A payload keeps to one half of the eager buffer, so it may take twice its size, and padding.
  bool fits(std::size_t payload_bytes) const {
    return cells_written_ - cells_reclaimed_ < cell_count &&
           eager_written_ - eager_reclaimed_ + 2 * (payload_bytes + line_bytes) <=
               eager_buffer_bytes - eager_sample_bytes;
  }
  Cell& next_cell() { return ring_->cells[cells_written_ % cell_count]; }
  [[gnu::always_inline]] void publish(Cell& cell) {
    cell.stamp.store(static_cast<std::uint8_t>(cells_written_ + 1), std::memory_order_release);
    eager_ends_[cells_written_++ % cell_count] = eager_written_;
    waker_.wake_if(ring_->reader_is_asleep);
  }
  void fill_eager_buffer(Cell& cell, const Buffer& payload);
  void prefetch_eager_lines(std::size_t bytes);
  void hold(BounceIndex index);

  Mapping<Ring> ring_;
  Waker waker_;
  // These four count up for ever, and wrap together.
  std::uint32_t cells_written_ = 0;
  std::uint32_t cells_reclaimed_ = 0;
  std::uint32_t eager_written_ = 0;
  std::uint32_t eager_reclaimed_ = 0;
  BouncePool& pool_;
  CopyStrategy bounce_strategy_;
  CopyStrategy eager_strategy_{
      1.5};  // Each streamed payload waits for memory, however short it is.
  BounceSet bounces_held_ = 0;
  BounceSet bounces_returned_ = 0;                      // As the ring last said.
  std::array<std::uint32_t, cell_count> eager_ends_{};  // What each cell frees once it is read.
};

}  // namespace troupe::shm
