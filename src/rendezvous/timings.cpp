#include "rendezvous/timings.h"

#include <algorithm>
#include <bit>

namespace troupe::rendezvous {
namespace {

// The sender's next write to its buffer must take the lines back, which no timing here includes.
constexpr double cross_memory_handicap = 1.3;
constexpr double fewest_payloads_between_trials = 16;
// Trials of the slower one cost at most this part of the time.
constexpr double cost_of_trials = 0.01;

}  // namespace

Timings::Record& Timings::record_of(PeerId sender, std::size_t bytes) {
  return records_[{sender, static_cast<int>(std::bit_width(bytes))}];
}

bool Timings::should_use_cross_memory(PeerId sender, std::size_t bytes) {
  Record& record = record_of(sender, bytes);
  // Noise only makes a timing longer.
  const double two_copy = std::ranges::min(record.two_copy);
  const double cross_memory = cross_memory_handicap * std::ranges::min(record.cross_memory);
  const bool is_known = two_copy > 0 && cross_memory > 0;
  const bool is_quicker = is_known && cross_memory < two_copy;
  const double loss =
      is_known ? std::max(two_copy, cross_memory) / std::min(two_copy, cross_memory) - 1 : 0;
  // One stall must not put off the next trial for ever.
  if (++record.payloads_since_trial <
      std::max(fewest_payloads_between_trials, std::min(loss, 10.0) / cost_of_trials))
    return is_quicker;
  record.payloads_since_trial = 0;
  return !is_quicker;
}

void Timings::note(PeerId sender, ProtocolId protocol, std::size_t bytes, Duration took) {
  Record& record = record_of(sender, bytes);
  Latest& latest = protocol == ProtocolId::cross_memory ? record.cross_memory : record.two_copy;
  const double time = std::chrono::duration<double>(took).count() / static_cast<double>(bytes);
  latest = {time, latest.front() > 0 ? latest.front() : time};
}

}  // namespace troupe::rendezvous
