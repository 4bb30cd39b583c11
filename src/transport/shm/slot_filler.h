// Filling slots in whichever of two ways is quicker just now.
//
// Between cores that share a cache, ordinary stores are three times as quick as streaming ones,
// which go through main memory. Between cores that do not, each ordinary store must first take its
// line back from the reader, and streaming is five times as quick. A virtual machine's cores move
// apart and together unannounced, so the writer times both.
#pragma once

#include <algorithm>
#include <array>
#include <chrono>
#include <cstddef>

#include "data/buffer.h"

namespace troupe::shm {

class SlotFiller {
 public:
  enum Way : std::uint8_t { ordinary, streaming };

  // The slot begins on a cache line.
  void fill(std::span<std::byte> slot, const Buffer& payload, std::size_t offset) {
    if (!payload.is_plain() || slot.size() < fewest_bytes) return payload.read(offset, slot);
    const bool is_trial = ++fill_count_ % fills_between_trials == 0;
    const Way way = is_trial == (best_ == ordinary) ? streaming : ordinary;
    const auto copy = way == streaming ? stream_bytes : copy_many_bytes;
    if (!is_trial && fill_count_ % fills_between_timings != 1)
      return copy(slot.data(), payload.data() + offset, slot.size());
    const auto start = std::chrono::steady_clock::now();
    copy(slot.data(), payload.data() + offset, slot.size());
    const std::chrono::duration<float> time = std::chrono::steady_clock::now() - start;
    note(way, time.count() / static_cast<float>(slot.size()));
  }

  // A timing errs only upwards, so the least of the last few counts.
  void note(Way way, float seconds_a_byte) {
    std::shift_right(costs_[way].begin(), costs_[way].end(), 1);
    costs_[way].front() = seconds_a_byte;
    const bool is_far = std::ranges::min(costs_[ordinary]) >
                        streaming_handicap * std::ranges::min(costs_[streaming]);
    best_ = is_far ? streaming : ordinary;
  }
  Way best() const { return best_; }

 private:
  static constexpr std::size_t fewest_bytes = 8192;
  static constexpr unsigned fills_between_timings = 4;
  static constexpr unsigned fills_between_trials = 128;
  // Streaming costs the reader time too, which the writer does not see.
  static constexpr float streaming_handicap = 1.8F;

  Way best_ = ordinary;
  unsigned fill_count_ = 0;
  std::array<std::array<float, 3>, 2> costs_{{{0, 0, 0}, {1, 1, 1}}};  // By way, the latest first.
};

}  // namespace troupe::shm
