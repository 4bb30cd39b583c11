// The head's side of a status report, which SIGUSR1 or a time limit asks for.
#pragma once

#include "diagnosis/wait_state.h"
#include "launcher/clock.h"
#include "launcher/job_monitor.h"
#include "transport/detector/queries.h"

namespace troupe::launcher {

// Collects every rank's wait state from the agents, until all have answered or two seconds pass.
class StatusQuery {
 public:
  explicit StatusQuery(std::size_t agent_count) : unanswered_(agent_count) {}

  void add(const Answers& answers) {
    for (const auto& [rank, answer] : answers) ranks_[rank] = read_answer(answer);
    if (--unanswered_ == 0) deadline_ = Clock::now();
  }
  Clock::time_point deadline() const { return deadline_; }

  std::string report(const JobMonitor& monitor, int rank_count) {
    for (int rank = 0; rank < rank_count; ++rank)
      ranks_.try_emplace(rank, WaitState{.absence = monitor.describe_state_of(rank)});
    return report_status(ranks_);
  }

 private:
  std::size_t unanswered_;
  Clock::time_point deadline_ = Clock::now() + std::chrono::seconds(2);
  std::map<int, WaitState> ranks_;
};

}  // namespace troupe::launcher
