// Which messages are *held*, so that they share a system call with those that follow.
//
// A *burst* is a run of sends with neither a poll nor a pause between them. A burst's first few
// messages to each peer are written at once, so a lone message or a collective's step loses no
// time. Later ones are held until the next poll, until they fill a packet, or for `longest_hold`,
// whichever comes first.
#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <utility>

#include "base/clock.h"

namespace troupe::tcp {

inline constexpr std::chrono::microseconds longest_hold{200};

// Numbers the bursts of a transport.
class Bursts {
 public:
  void end() { ++number_; }
  // For a send that begins at that time.
  std::uint64_t number_at(Time now) {
    if (now - std::exchange(latest_, now) > longest_pause) end();
    return number_;
  }
  // Time in a system call is no pause.
  void note_write(Time end) { latest_ = end; }

 private:
  // About what a write costs.
  static constexpr std::chrono::microseconds longest_pause{5};

  std::uint64_t number_ = 1;
  Time latest_;
};

// What a burst has sent to one peer.
class Batch {
 public:
  enum class Verdict : std::uint8_t { write, begin_hold, hold };

  Verdict add(std::uint64_t burst, Time now, std::size_t bytes) {
    if (held_bytes_ > 0 && now >= deadline_) note_write(now);
    if (std::exchange(burst_, burst) != burst) count_ = 0;
    const std::size_t most_bytes = std::max(bytes_in_a_packet, fewest_in_a_batch * bytes);
    if (count_++ < unheld_count_ || held_bytes_ + 2 * bytes > most_bytes) return Verdict::write;
    if (std::exchange(held_bytes_, held_bytes_ + bytes) > 0) return Verdict::hold;
    deadline_ = now + longest_hold;
    return Verdict::begin_hold;
  }

  // The next burst is likely to be like this one. Holding pays if that is long and ends in a poll.
  void note_write(Time now) {
    if (std::exchange(held_bytes_, 0) == 0) return;
    if (now >= deadline_) {
      unheld_count_ = 2 * usual_unheld_count;
    } else {
      unheld_count_ = count_ > usual_unheld_count ? 1 : usual_unheld_count;
    }
  }

  Time deadline() const { return deadline_; }

 private:
  // The kernel passes this much down its stack at a time.
  static constexpr std::size_t bytes_in_a_packet = 64'000;
  static constexpr std::size_t fewest_in_a_batch = 8;
  static constexpr unsigned usual_unheld_count = 4;

  std::uint64_t burst_ = 0;
  unsigned count_ = 0;
  unsigned unheld_count_ =
      usual_unheld_count;  // How many of a burst's messages are written at once.
  std::size_t held_bytes_ = 0;
  Time deadline_;
};

}  // namespace troupe::tcp
