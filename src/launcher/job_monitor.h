// The head's record of each rank's state, and its rules for when a job has failed.
#pragma once

#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "launcher/channel.h"

namespace troupe::launcher {

struct JobResult {
  int status = 0;
  std::optional<int> rank;  // The rank that failed, if one did.
  std::string reason;
  bool has_lost_all = false;  // It was fault-tolerant, and its last rank has died.
};

// Follows what the ranks do, and decides whether the job has failed and what its exit status is.
// Only the first failure counts: the rest are its consequences.
class JobMonitor {
 public:
  void expect_ranks(std::size_t count, bool must_use_mpi) {
    states_.resize(count);
    uses_mpi_ = must_use_mpi;
  }
  // From now on a rank that dies after MPI_Init does not end the job, unless it was the last.
  void tolerate_losses() { is_tolerant_ = true; }

  // These three return the message for the user if the event ends the job.
  std::optional<std::string> handle(const AgentMessage& message);
  std::optional<std::string> end_job(int status, std::string reason, std::optional<int> rank = {});

  std::optional<std::string> lose(int rank, int status, const std::string& reason);
  std::vector<AgentMessage> take_losses() { return std::exchange(losses_, {}); }

  // For a status report: where a rank that gave no answer is, as far as the head knows.
  std::string describe_state_of(int rank) const;
  const JobResult& result() const { return result_; }
  bool has_ended() const { return has_ended_; }
  // Until it has finalized or been lost.
  bool is_lost(int rank) const {
    return states_.at(static_cast<std::size_t>(rank)) == RankState::lost;
  }
  bool is_live(int rank) const {
    return !has_ended_ && std::cmp_less(rank, states_.size()) &&
           states_[static_cast<std::size_t>(rank)] < RankState::finalized;
  }

 private:
  enum class RankState : std::uint8_t { started, connected, joined, finalized, lost };

  std::optional<std::string> handle_exit(const AgentMessage& message);
  std::optional<std::string> check_early_exit();

  std::vector<RankState> states_;
  bool is_tolerant_ = false;
  std::vector<AgentMessage> losses_;
  bool uses_mpi_ = false;
  // The error for a rank that exited without MPI_Init. It applies once any other rank calls that.
  std::optional<JobResult> early_exit_;
  bool has_ended_ = false;
  JobResult result_;
};

}  // namespace troupe::launcher
