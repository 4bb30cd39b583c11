#pragma once

#include "engine/testimony.h"
#include "launcher/clock.h"
#include "launcher/referee.h"
#include "transport/sentry_calls.h"

namespace troupe::launcher {

// The agents' answers to one question of who waits for whom.
class Census {
 public:
  explicit Census(std::size_t agent_count) : unanswered_(agent_count) {}

  void hear(const Answers& answers) {
    for (const auto& [rank, answer] : answers) ranks_[rank] = read_answer(answer);
    if (--unanswered_ == 0) deadline_ = Clock::now();
  }
  Clock::time_point deadline() const { return deadline_; }

  std::string report(const Referee& referee, int rank_count) {
    for (int rank = 0; rank < rank_count; ++rank)
      ranks_.try_emplace(rank, Testimony{.absence = referee.whereabouts_of(rank)});
    return report_status(ranks_);
  }

 private:
  std::size_t unanswered_;
  Clock::time_point deadline_ = Clock::now() + std::chrono::seconds(2);
  std::map<int, Testimony> ranks_;
};

}  // namespace troupe::launcher
