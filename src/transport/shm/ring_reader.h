#pragma once

#include <span>
#include <tuple>
#include <vector>

#include "transport/shm/mapping.h"
#include "transport/shm/reply_buffer.h"
#include "transport/shm/ring.h"
#include "transport/shm/waking.h"

namespace troupe::shm {

// The reading end of a ring.
class RingReader {
 public:
  RingReader(Mapping<Ring> ring, Mapping<Segment> writer_segment, Waker waker)
      : ring_(std::move(ring)), segment_(std::move(writer_segment)), waker_(std::move(waker)) {}

  const Descriptor& connection() const { return waker_.connection(); }
  ReadySet& writer_ready_set() const { return segment_->ready_set; }
  std::uint32_t cells_read() const { return cells_read_; }

  // The oldest unread cell, if there is one within that many looks.
  const Cell* peek(unsigned most_looks = 1) const {
    const Cell& cell = cells_[cells_read_ & cell_mask_];
    for (const std::uint8_t stamp = Cell::stamp_of(cells_read_); most_looks > 0; --most_looks) {
      if (cell.stamp.load(std::memory_order_acquire) == stamp) return &cell;
    }
    return nullptr;
  }

  // Of a whole message.
  std::span<const std::byte> payload_of(const Cell& cell) const {
    if (cell.storage == Storage::cell) return {cell.payload.data(), cell.bytes};
    const std::size_t offset = cell.place.offset;
    const std::size_t bytes = cell.bytes;
    if (cell.storage == Storage::own_room) return {&ring_->own_room[offset], bytes};
    if (cell.storage == Storage::bounce_buffer) return {&segment_->bounce_buffers[offset], bytes};
    return {&segment_->eager_pages[offset], bytes};
  }

  // For a cell that is not a whole message. Returns the payload if that was its last part, and
  // otherwise an empty vector. A message that its writer withdraws never has a last part.
  std::vector<std::byte> absorb(const Cell& cell) {
    if (cell.storage == Storage::widening) {
      cells_ = ring_->wide_cells.data();
      cell_mask_ = wide_cell_count - 1;
      return {};
    }
    const auto [offset, begin, end] = cell.place;
    if (cell.storage == Storage::sample) {
      const volatile std::byte* sample = &segment_->bounce_buffers[offset];
      for (std::size_t at = 0; at < bounce_sample_bytes; at += line_bytes)
        std::ignore = std::byte{sample[at]};
      return {};
    }
    parts_.resize(cell.bytes);
    copy_bytes(&parts_[begin], &ring_->own_room[offset], end - begin);
    return end == cell.bytes ? std::exchange(parts_, {}) : std::vector<std::byte>();
  }

  const std::byte* at(BounceIndex index) const {
    return &segment_->bounce_buffers[index * bounce_bytes];
  }
  void give_back(BounceIndex index) {
    ring_->bounces_returned.store(bounces_returned_ ^= only(index), std::memory_order_release);
    wake_writer();
  }

  const std::shared_ptr<ReplyBuffer>& reply_buffer() const { return reply_buffer_; }

  HeapGuard& heap_guard() const { return ring_->heap_guard; }
  // Whether the writer has barred us from its heap, and has yet to say for which world.
  bool is_barred() const { return heap_guard().bar_count != bars_explained_; }
  void note_bar_explained() { ++bars_explained_; }
  // After changing anything that the writer may be waiting for.
  void wake_writer() { waker_.wake_if(ring_->writer_is_asleep); }

  // Gives the cell, and the room of an eager payload, back to the writer.
  void pop() {
    ring_->cells_read.store(++cells_read_, std::memory_order_release);
    wake_writer();
  }

  // The writer gives it once, for the next cell that it writes.
  void ask_for(Notice notice) { ring_->wanted_notice.store(notice, std::memory_order_release); }
  bool awaits_notice() const {
    return ring_->wanted_notice.load(std::memory_order_acquire) != no_notice;
  }

 private:
  std::shared_ptr<Ring> ring_;
  const Cell* cells_ = ring_->narrow_cells.data();
  std::uint32_t cell_mask_ = narrow_cell_count - 1;
  std::uint32_t cells_read_ = 0;
  Mapping<Segment> segment_;
  Waker waker_;
  std::uint32_t bars_explained_ = 0;
  BounceSet bounces_returned_ = 0;
  std::vector<std::byte> parts_;
  std::shared_ptr<ReplyBuffer> reply_buffer_ = std::make_shared<ReplyBuffer>(ReplyBuffer{ring_});
};

}  // namespace troupe::shm
