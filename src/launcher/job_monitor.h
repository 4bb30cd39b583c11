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
};

// Follows what the ranks do, and decides whether the job has failed and what its exit status is.
// Only the first failure counts: the rest are its consequences.
class JobMonitor {
 public:
  // In a fault-tolerant job, a rank that dies after MPI_Init does not end the job, unless it was
  // the last.
  void expect_ranks(std::size_t count, bool is_tolerant) {
    states_.resize(count);
    is_tolerant_ = is_tolerant;
  }

  // These three return the message for the user if the event ends the job.
  std::optional<std::string> handle(const AgentMessage& message);
  std::optional<std::string> end_job(int status, std::string reason, std::optional<int> rank = {});

  std::optional<std::string> lose(int rank, int status, const std::string& reason);
  std::vector<AgentMessage> take_losses() { return std::exchange(losses_, {}); }

  // For a status report: where a rank that gave no answer is, as far as the head knows.
  std::string describe_state_of(int rank) const;
  const JobResult& result() const { return result_; }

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
