#pragma once

#include <array>

#include "transport/shm/copy_strategy.h"
#include "transport/shm/outbox.h"
#include "transport/shm/reply_buffer.h"
#include "transport/shm/ring.h"
#include "transport/shm/waking.h"

namespace troupe::shm {

// The writing end of a ring.
class RingWriter {
 public:
  RingWriter(Mapping<Ring> ring, Waker waker, Outbox& outbox)
      : ring_(std::move(ring)), waker_(std::move(waker)), outbox_(outbox) {}
  RingWriter(RingWriter&&) = default;
  RingWriter& operator=(RingWriter&&) = delete;
  // Frees its eager pages, read or not.
  ~RingWriter();

  const Descriptor& connection() const { return waker_.connection(); }

  bool has_room_for(std::size_t payload_bytes) {
    if (free_cell_count() > 0 && fits(payload_bytes)) [[likely]]
      return true;
    return make_room_for(payload_bytes);
  }
  // Only if there is room.
  [[gnu::always_inline]] void write(const Header& header, const Buffer& payload) {
    Cell& cell = next_cell();
    const std::size_t bytes = payload.size();
    if (bytes <= cell.payload.size()) {
      payload.read(0, std::span(cell.payload).first(bytes));
      cell.storage = Storage::cell;
    } else {
      fill_window(cell, payload);
    }
    cell.set_header(header);
    publish(cell);
    // In a burst, each message would otherwise wait for its line. The reader polls the next.
    __builtin_prefetch(&cells_[(cells_written_ + 4) & cell_mask_], 1);
    if (bytes > cell.payload.size()) prepare_for_another(bytes);
  }
  // Writes as much of a message as there is room for, in parts if other rings hold all the eager
  // pages. If it returns false, the next message must be the same one, until `abandon_message`.
  bool try_write(const Header& header, const Buffer& payload) {
    if (part_end_ > 0 || !has_room_for(payload.size())) return write_otherwise(header, payload);
    write(header, payload);
    return true;
  }
  void abandon_message() { part_end_ = 0; }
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
  bool has_cells(std::size_t count) { return free_cell_count() >= count || find_cells(count); }
  // Whether it may take `count` of them, and leave `reserve` more.
  bool may_take(std::size_t count, std::size_t reserve);
  // The ring holds it until the reader gives it back.
  BounceIndex take_bounce_buffer();
  // `offset` counts from the first of them.
  void fill_bounce_buffer(std::size_t offset, const Buffer& part);
  bool holds_bounce_buffers() const { return bounces_held_ != 0; }

  // Takes back those that the reader has finished with. That is told in a line that the reader
  // owns, so we look only when we run out.
  void reclaim_bounce_buffers();

  // Takes back all the bounce buffers, and tells the reader that no more will be written.
  void stop_writing();
  // After that, whether destroying it would let other messages overwrite one that is unread.
  bool holds_eager_pages() const { return outbox_.eager_pool.is_held_by(*ring_); }

  // Null until it is opened, which only a few rings' can be.
  const std::shared_ptr<ReplyBuffer>& reply_buffer() const { return reply_buffer_; }
  void open_reply_buffer(WorldNumber held_for);

  // Whether the reader's core shares no cache with ours, as far as is known.
  bool is_reader_far() const { return bounce_strategy_.is_reader_far(); }
  // Keeps that up to date, for a payload of that size that may not go through bounce buffers.
  void measure_distance(std::size_t payload_bytes);

  HeapGuard& heap_guard() const { return ring_->heap_guard; }
  // Returns the one before the first.
  std::uint64_t issue_tickets(std::uint64_t count) {
    return std::exchange(tickets_issued_, tickets_issued_ + count);
  }

  void set_asleep(bool is_asleep) {
    ring_->writer_is_asleep.store(is_asleep, std::memory_order_relaxed);
  }

  // While its owner has messages that found no room, which no other may overtake.
  bool is_behind = false;
  // It comes with the reader's own ring. Without it, every notice takes a system call.
  ReadySet* reader_ready_set = nullptr;

 private:
  // A reader that stays away from MPI must not hold all of the eager pages.
  static constexpr std::size_t most_pages_a_ring = 32;

  // Where the next eager payloads go: the ring's own room, or a run of eager pages.
  struct Window {
    Storage storage = Storage::own_room;
    std::uint32_t offset = 0;
    std::uint32_t bytes_left = 0;
    EagerPool::Run pages;
  };

  bool is_wide() const { return cell_mask_ == wide_cell_count - 1; }
  std::uint32_t free_cell_count() const { return cell_limit_ - cells_written_; }
  bool fits(std::size_t payload_bytes) const {
    return payload_bytes <= sizeof(Cell::payload) || payload_bytes <= window_.bytes_left;
  }
  Cell& next_cell() { return cells_[cells_written_ & cell_mask_]; }
  [[gnu::always_inline]] void publish(Cell& cell) {
    cell.stamp.store(Cell::stamp_of(cells_written_++), std::memory_order_release);
    waker_.fence_if_needed();
    if (ring_->wanted_notice.load(std::memory_order_relaxed) != no_notice) [[unlikely]]
      give_notice();
  }
  void give_notice();

  void reclaim_cells();
  bool find_cells(std::size_t count);
  void widen_if_due(bool is_short_of_cells);
  bool has_read(std::uint32_t cell_count);

  bool make_room_for(std::size_t payload_bytes);
  bool may_take_pages(std::size_t count);
  bool open_own_room();
  bool open_pages(std::size_t count);
  void close_window();
  std::byte* window_data() const;
  void fill_window(Cell& cell, const Buffer& payload);
  void prepare_for_another(std::size_t bytes);
  bool write_otherwise(const Header& header, const Buffer& payload);
  bool write_parts(const Header& header, const Buffer& payload);
  void hold(BounceIndex index);

  std::shared_ptr<Ring> ring_;
  Cell* cells_ = ring_->narrow_cells.data();
  std::uint32_t cell_mask_ = narrow_cell_count - 1;
  // All counts of cells go up for ever, and wrap together.
  std::uint32_t cells_written_ = 0;
  std::uint32_t cells_reclaimed_ = 0;
  std::uint32_t cell_limit_ = narrow_cell_count - 1;  // A narrow ring keeps one to widen with.
  Waker waker_;
  Window window_;
  Outbox& outbox_;
  std::size_t part_end_ = 0;
  // How many cells must be read before its own room is free, and each of its latest pages.
  std::uint32_t own_room_end_ = 0;
  std::array<std::uint32_t, most_pages_a_ring> page_ends_{};
  std::size_t pages_closed_ = 0;
  CopyStrategy bounce_strategy_;
  BounceSet bounces_held_ = 0;
  BounceSet bounces_returned_ = 0;  // As the ring last said.
  std::shared_ptr<ReplyBuffer> reply_buffer_;
  std::size_t bytes_since_measuring_ = 0;
  unsigned measurement_count_ = 0;
  std::uint64_t tickets_issued_ = 0;
};

}  // namespace troupe::shm
