#pragma once

#include <optional>
#include <string>
#include <vector>

#include "launcher/channel.h"

namespace troupe::launcher {

struct Verdict {
  int status = 0;
  std::optional<int> rank;  // That failed, if one did.
  std::string reason;
};

// Follows what the ranks do, and decides whether the job has failed and what its exit status is.
// Only the first failure counts: the rest are its consequences.
class Referee {
 public:
  void expect_ranks(std::size_t count) { stages_.resize(count); }

  // Returns what to tell the user, if this is the failure that ends the job.
  std::optional<std::string> hear(const Note& note);
  std::optional<std::string> end_job(int status, std::string reason, std::optional<int> rank = {});

  const Verdict& verdict() const { return verdict_; }

 private:
  enum class Stage : std::uint8_t { started, connected, finalized };

  std::optional<std::string> hear_exit(const Note& note);
  std::optional<std::string> check_absentee();

  std::vector<Stage> stages_;

  bool uses_mpi_ = false;
  std::optional<Verdict> absentee_;  // On a rank that has exited without initialising MPI.
  bool has_ended_ = false;
  Verdict verdict_;
};

}  // namespace troupe::launcher
