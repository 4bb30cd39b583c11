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

struct WaitState {
  // Whether it is moving, or only another rank could end its wait.
  enum Outlook : std::uint8_t {
    moving,
    stalled,  // For a minute, but another thread or a new call could yet send.
    stuck,
  };
  friend constexpr Outlook last_of(Outlook /*any*/) { return stuck; }
  struct Call {
    std::string name;
    CodePlace place;
    std::string wants;  // Such as "a message from rank 1, tag 5, on MPI_COMM_WORLD".
    RankSet awaited;    // Where that does not say.

    auto fields() { return std::tie(name, place, wants, awaited); }
  };

  std::vector<Call> calls;
  std::string absence;  // If there are none: where it is instead.
  Outlook outlook = moving;
  bool is_finalizing = false;
  RankSet waits_for;          // The wait-for set: those that could end its wait.
  std::uint64_t episode = 0;  // Changes when its waits do.
  // To and from the ranks that the question named. A rendezvous request counts twice until it is
  // matched.
  std::uint32_t sent = 0;
  std::uint32_t received = 0;

  auto fields() {
    return std::tie(calls, absence, outlook, is_finalizing, waits_for, episode, sent, received);
  }
};

// A line for each group of ranks that are in the same place, each after a newline.
std::string report_on(const std::map<int, WaitState>& ranks);

// Some ranks of one job, or of one world of actors.
struct JobStates {
  std::string title;
  std::map<int, WaitState> ranks;
  std::map<int, std::string> processes;  // Such as "process 12 on a", by rank.
};

// The same under each job's title, with the process of each line's first rank.
std::string report_on(const std::map<std::uint64_t, JobStates>& jobs);
// One job's lines after a heading.
std::string report_status(const std::map<int, WaitState>& ranks);
// From an answer as `query_members` gives it. A rank that gave none is taken to be outside MPI.
WaitState read_answer(const std::string& answer);

}  // namespace troupe
