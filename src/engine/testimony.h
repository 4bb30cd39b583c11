// What a rank says when it is asked what it is waiting for, and reports made of that.
#pragma once

#include <cstdint>
#include <map>
#include <string>
#include <tuple>
#include <vector>

#include "base/source_line.h"

namespace troupe {

// Ranks of one world, as bits.
struct RankSet {
  void insert(int rank);
  std::vector<int> ranks() const;
  auto fields() { return std::tie(bits); }

  std::string bits;
};

struct Testimony {
  // How hopeless its wait is, unless others act.
  enum State : std::uint8_t {
    moving,
    stalled,  // For a minute, but another thread or a new call could yet send.
    stuck,
  };
  friend constexpr State last_of(State /*any*/) { return stuck; }
  struct Call {
    std::string name;
    CodePlace place;
    std::string wants;  // Such as "a message from rank 1, tag 5, on MPI_COMM_WORLD".
    RankSet awaited;    // Where that does not say.

    auto fields() { return std::tie(name, place, wants, awaited); }
  };

  std::vector<Call> calls;
  std::string absence;  // If there are none: where it is instead.
  State state = moving;
  bool is_finalizing = false;
  RankSet releasers;          // Those that could end its wait.
  std::uint64_t episode = 0;  // Changes when its waits do.
  // To and from the ranks that the question named. An offer counts twice until it is taken up.
  std::uint32_t sent = 0;
  std::uint32_t received = 0;

  auto fields() {
    return std::tie(calls, absence, state, is_finalizing, releasers, episode, sent, received);
  }
};

// A line for each group of ranks that are in the same place, each after a newline.
std::string report_on(const std::map<int, Testimony>& ranks);
// The same after a heading.
std::string report_status(const std::map<int, Testimony>& ranks);
// From an answer as `ask_sentries` gives it. A rank that gave none is taken to be outside MPI.
Testimony read_answer(const std::string& answer);

}  // namespace troupe
