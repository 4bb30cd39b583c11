// Whether cross-memory attach or two copies is quicker. That depends on the size of the pages, on
// the kernel and on what else the two ranks are doing, so a receiver times both, for each sender
// and each power of two in size. The slower one is tried again now and then.
#pragma once

#include <array>
#include <map>

#include "base/clock.h"
#include "rendezvous/choose.h"

namespace troupe::rendezvous {

class Timings {
 public:
  static Time now() { return std::chrono::steady_clock::now(); }

  // Call it once for each payload.
  bool should_use_cross_memory(PeerId sender, std::size_t bytes);
  // For a payload that has just ended.
  void note(PeerId sender, ProtocolId protocol, std::size_t bytes, Time start) {
    note(sender, protocol, bytes, now() - start);
  }
  void note(PeerId sender, ProtocolId protocol, std::size_t bytes, Duration took);

 private:
  // Seconds a byte, the latest first. Zero if there has been none.
  using Latest = std::array<double, 2>;
  struct Record {
    Latest two_copy{};
    Latest cross_memory{};
    double payloads_since_trial = 0;
  };

  Record& record_of(PeerId sender, std::size_t bytes);

  std::map<std::pair<PeerId, int>, Record> records_;
};

}  // namespace troupe::rendezvous
