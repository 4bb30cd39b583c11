#pragma once

#include <optional>
#include <string>
#include <vector>

#include "launcher/channel.h"

namespace troupe::launcher {

// Follows what the ranks do, and decides whether the job has failed and what its exit status is.
// Only the first failure counts: the rest are its consequences.
class Referee {
 public:
  void expect_ranks(std::size_t count) { stages_.resize(count); }

  // Returns what to tell the user, if this is the failure that ends the job.
  std::optional<std::string> hear(const Note& note);
  std::optional<std::string> end_job(int status, std::string reason);

  int exit_status() const { return status_; }

 private:
  enum class Stage : std::uint8_t { started, connected, finalized };

  std::optional<std::string> hear_exit(const Note& note);
  std::optional<std::string> check_absentee();

  std::vector<Stage> stages_;

  bool uses_mpi_ = false;
  std::string absentee_;  // A rank that has exited without initialising MPI.
  bool has_ended_ = false;
  int status_ = 0;
};

}  // namespace troupe::launcher
