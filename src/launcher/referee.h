#pragma once

#include <optional>
#include <string>
#include <utility>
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
  // In a tolerant job, the death of a rank that has joined is only a loss, unless it is the last.
  void expect_ranks(std::size_t count, bool is_tolerant) {
    stages_.resize(count);
    is_tolerant_ = is_tolerant;
  }

  // Returns what to tell the user, if this is the failure that ends the job.
  std::optional<std::string> hear(const Note& note);
  std::optional<std::string> end_job(int status, std::string reason, std::optional<int> rank = {});

  std::optional<std::string> lose(int rank, int status, const std::string& reason);
  std::vector<Note> take_losses() { return std::exchange(losses_, {}); }

  // Where a rank is, as far as we know.
  std::string whereabouts_of(int rank) const;
  const Verdict& verdict() const { return verdict_; }

 private:
  enum class Stage : std::uint8_t { started, connected, joined, finalized, lost };

  std::optional<std::string> hear_exit(const Note& note);
  std::optional<std::string> check_absentee();

  std::vector<Stage> stages_;
  bool is_tolerant_ = false;
  std::vector<Note> losses_;
  bool uses_mpi_ = false;
  std::optional<Verdict> absentee_;  // On a rank that has exited without initialising MPI.
  bool has_ended_ = false;
  Verdict verdict_;
};

}  // namespace troupe::launcher
