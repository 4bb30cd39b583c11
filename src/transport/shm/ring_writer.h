#pragma once

#include <array>
#include <vector>

#include "transport/shm/mapping.h"
#include "transport/shm/ring.h"
#include "transport/shm/slot_filler.h"
#include "transport/shm/waking.h"

namespace troupe::shm {

// This process's slots, and which are free.
class SlotPool {
 public:
  SlotPool() : memory_(create_memory("troupe-slots", sizeof(Slots))), slots_(map<Slots>(memory_)) {
    for (std::size_t slot = slot_count; slot-- > 0;) free_.push_back(slot * slot_bytes);
  }

  const Descriptor& memory() const { return memory_; }
  std::byte* at(std::size_t offset) const { return slots_->data() + offset; }

  bool empty() const { return free_.empty(); }
  std::size_t take() {
    const std::size_t offset = free_.back();
    free_.pop_back();
    return offset;
  }
  void give_back(std::size_t offset) { free_.push_back(offset); }

 private:
  Descriptor memory_;
  Mapping<Slots> slots_;
  std::vector<std::size_t> free_;
};

// The writing end of a ring. Each `write` does nothing, and says so, if there is no room.
class RingWriter {
 public:
  RingWriter(Mapping<Ring> ring, Waker waker, SlotPool& pool)
      : ring_(std::move(ring)), waker_(std::move(waker)), pool_(pool) {}

  const Descriptor& connection() const { return waker_.connection(); }

  bool write_message_or_offer(Outgoing& outgoing);
  bool write_fetch(const Incoming& incoming);
  // Writes the next part of the payload, and advances `outgoing.moved`.
  bool write_fragment(Outgoing& outgoing);

  // Takes back the room that the reader has finished with. The count that says so is in a line that
  // the reader owns, so we look only when we run out.
  void reclaim() { reclaim_up_to(ring_->cells_read.load(std::memory_order_acquire)); }
  // For when the reader is gone.
  void reclaim_all() { reclaim_up_to(cells_written_); }

  void set_asleep(bool is_asleep) {
    ring_->writer_is_asleep.store(is_asleep, std::memory_order_relaxed);
  }

 private:
  // A reader that stays away from MPI must not hold all of the slots.
  static constexpr std::size_t most_slots = slot_count / 2;
  static constexpr std::uint32_t no_slot = ~0U;

  // What to take back once a cell has been read.
  struct Loan {
    std::uint32_t spill_end;
    std::uint32_t slot_offset;
  };

  void reclaim_up_to(std::uint32_t cells_read);
  Cell* next_cell();
  bool spill(Cell& cell, const Buffer& payload);
  void publish(Cell& cell, CellKind kind, std::uint32_t slot_offset = no_slot);

  Mapping<Ring> ring_;
  Waker waker_;
  SlotPool& pool_;
  SlotFiller filler_;
  // These four count up for ever, and wrap together.
  std::uint32_t cells_written_ = 0;
  std::uint32_t cells_reclaimed_ = 0;
  std::uint32_t spill_written_ = 0;
  std::uint32_t spill_reclaimed_ = 0;
  std::size_t slots_held_ = 0;
  std::array<Loan, cell_count> loans_{};
};

}  // namespace troupe::shm
