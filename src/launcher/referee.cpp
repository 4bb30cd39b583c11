#include "launcher/referee.h"

#include <fmt/core.h>
#include <sys/wait.h>

#include <algorithm>
#include <array>
#include <cstring>

#include "base/exit_status.h"

namespace troupe::launcher {
namespace {

std::string describe_signal(int signal) {
  const char* name = sigabbrev_np(signal);
  return name ? fmt::format("signal {} (SIG{}, {})", signal, name, strsignal(signal))
              : fmt::format("signal {}", signal);
}

}  // namespace

std::optional<std::string> Referee::end_job(int status, std::string reason,
                                            std::optional<int> rank) {
  if (has_ended_) return std::nullopt;
  has_ended_ = true;
  verdict_ = {status, rank, reason};
  return reason;
}

std::optional<std::string> Referee::lose(int rank, int status, const std::string& reason) {
  Stage& stage = stages_.at(static_cast<std::size_t>(rank));
  if (stage == Stage::lost) return std::nullopt;
  const bool is_last = std::ranges::count(stages_, Stage::lost) + 1 == std::ssize(stages_);
  if (is_tolerant_ && stage < Stage::joined)
    return end_job(status, reason + " before it had finished MPI_Init, so the job cannot go on",
                   rank);
  if (!is_tolerant_ || has_ended_ || is_last) return end_job(status, reason, rank);
  stage = Stage::lost;
  losses_.push_back({Note::Kind::lost, rank, status, reason});
  return std::nullopt;
}

std::string Referee::whereabouts_of(int rank) const {
  constexpr std::array words{"outside MPI, and has not called MPI_Init",
                             "in MPI_Init, or has a session but no communicator",
                             "on a host that does not answer", "outside MPI, and has finalized",
                             "lost"};
  return words.at(static_cast<std::size_t>(stages_.at(static_cast<std::size_t>(rank))));
}

std::optional<std::string> Referee::hear(const Note& note) {
  if (note.kind == Note::Kind::cannot_start) return end_job(note.number, note.text);
  Stage& stage = stages_.at(static_cast<std::size_t>(note.rank));
  switch (note.kind) {
    case Note::Kind::connected:
      stage = Stage::connected;
      uses_mpi_ = true;
      return check_absentee();
    case Note::Kind::joined:
      stage = Stage::joined;
      return std::nullopt;
    case Note::Kind::finalized:
      stage = Stage::finalized;
      // If the chair of the last agreement has died, others may be about to turn to this rank.
      if (is_tolerant_)
        losses_.push_back(
            {Note::Kind::lost, note.rank, 0, fmt::format("rank {} has finalized MPI", note.rank)});
      return std::nullopt;
    case Note::Kind::aborted:
      return end_job(exit_status_for_abort(note.number), note.text, note.rank);
    case Note::Kind::vanished:
      if (stage != Stage::connected && stage != Stage::joined) return std::nullopt;
      return lose(note.rank, 1,
                  fmt::format("rank {} on {} ended without calling MPI_Finalize, under a "
                              "wrapper that is still running",
                              note.rank, note.text));
    case Note::Kind::exited:
      return hear_exit(note);
    default:
      return std::nullopt;
  }
}

std::optional<std::string> Referee::hear_exit(const Note& note) {
  const std::string who = fmt::format("rank {} on {}", note.rank, note.text);
  if (WIFSIGNALED(note.number)) {
    const int signal = WTERMSIG(note.number);
    return lose(note.rank, exit_status_for_signal(signal),
                fmt::format("{} was killed by {}", who, describe_signal(signal)));
  }
  const int status = WEXITSTATUS(note.number);
  const std::string exit = fmt::format("{} exited with status {}", who, status);
  switch (stages_[static_cast<std::size_t>(note.rank)]) {
    case Stage::finalized:  // Nobody can be waiting for it, so the others may finish.
      if (!has_ended_ && verdict_.status == 0 && status != 0) verdict_ = {status, note.rank, exit};
      return std::nullopt;
    case Stage::connected:
    case Stage::joined:
    case Stage::lost:
      return lose(note.rank, status == 0 ? 1 : status, exit + " without calling MPI_Finalize");
    case Stage::started:
      if (status != 0) return end_job(status, exit, note.rank);
      if (!absentee_)
        absentee_ = {1, note.rank,
                     who + " exited without calling MPI_Init, where other ranks wait for it"};
      return check_absentee();
  }
  return std::nullopt;
}

std::optional<std::string> Referee::check_absentee() {
  if (!uses_mpi_ || !absentee_) return std::nullopt;
  return end_job(absentee_->status, absentee_->reason, absentee_->rank);
}

}  // namespace troupe::launcher
