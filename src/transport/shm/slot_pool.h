#pragma once

#include <array>
#include <bit>
#include <optional>

#include "transport/shm/mapping.h"
#include "transport/shm/ring.h"

namespace troupe::shm {

// This process's slots. One is free when no ring holds it, and keeps its contents until it is taken
// again, so a payload that goes to several peers is copied in once.
class SlotPool {
 public:
  // A part of the payload with that Outgoing::edition.
  struct Contents {
    std::uint64_t edition = 0;
    std::size_t offset = 0;
    std::size_t bytes = 0;

    bool operator==(const Contents&) const = default;
  };

  SlotPool() : memory_(create_memory("troupe-slots", sizeof(Slots))), slots_(map<Slots>(memory_)) {}

  const Descriptor& memory() const { return memory_; }
  std::byte* data() const { return slots_->data(); }
  std::size_t free_count() const { return static_cast<std::size_t>(std::popcount(free_)); }

  std::optional<Slot> find(const Contents& contents) const {
    for (Slot slot = 0; contents.edition != 0 && slot < slot_count; ++slot) {
      if (contents_[slot] == contents) return slot;
    }
    return std::nullopt;
  }
  // A free one, which the caller fills. The lowest, so that few are ever touched.
  Slot assign(const Contents& contents) {
    const auto slot = static_cast<Slot>(std::countr_zero(free_));
    contents_[slot] = contents;
    return slot;
  }
  void hold(Slot slot) {
    ++holders_[slot];
    free_ &= ~only(slot);
  }
  void give_back(SlotSet slots) {
    for (; slots != 0; slots &= slots - 1) {
      const auto slot = static_cast<Slot>(std::countr_zero(slots));
      if (--holders_[slot] == 0) free_ |= only(slot);
    }
  }

 private:
  Descriptor memory_;
  Mapping<Slots> slots_;
  SlotSet free_ = ~SlotSet{0};
  std::array<unsigned, slot_count> holders_{};
  std::array<Contents, slot_count> contents_{};
};

}  // namespace troupe::shm
