// What is said to a failure detector. Each frame is a string as base/archive.h writes it. The first
// on a connection is a Hello. An empty one turns a silent caller away.
#pragma once

#include <fmt/format.h>

#include "base/failure.h"
#include "bootstrap/card.h"

namespace troupe::detector {

inline constexpr std::size_t most_frame_bytes = 2 * Failure::most_text_bytes;

struct Hello {
  std::uint64_t secret;
};

struct Frame {
  enum Kind : std::uint8_t {
    subscribe,    // From the member with that rank, which will take an end for our death.
    unsubscribe,  // Its sender has closed the world, or was never in it.
    news,         // Of that failure. A launcher sends it without subscribing.
    query,        // From outside the world: what is this member waiting for?
    answer,       // The failure's text is that.
  };
  friend constexpr Kind last_of(Kind /*any*/) { return answer; }

  Kind kind = news;
  WorldNumber world = 0;  // The receiver's number for it.
  WorldNumber senders_world = 0;
  int rank = 0;
  Failure failure;

  auto fields() { return std::tie(kind, world, senders_world, rank, failure); }
};

inline std::string local_name(const Card& card) {
  return fmt::format("troupe-detector-{:016x}", card.identity);
}

}  // namespace troupe::detector
