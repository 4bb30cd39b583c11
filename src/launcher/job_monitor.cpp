#include "launcher/job_monitor.h"

#include <fmt/core.h>
#include <sys/wait.h>

#include <algorithm>
#include <array>
#include <csignal>
#include <cstring>
#include <utility>

#include "base/exit_status.h"

namespace troupe::launcher {
namespace {

// Those that can end a process. glibc can name them only from 2.32.
constexpr auto signal_names = std::to_array<std::pair<int, const char*>>({
    {SIGHUP, "SIGHUP"},   {SIGINT, "SIGINT"},   {SIGQUIT, "SIGQUIT"},     {SIGILL, "SIGILL"},
    {SIGTRAP, "SIGTRAP"}, {SIGABRT, "SIGABRT"}, {SIGBUS, "SIGBUS"},       {SIGFPE, "SIGFPE"},
    {SIGKILL, "SIGKILL"}, {SIGUSR1, "SIGUSR1"}, {SIGSEGV, "SIGSEGV"},     {SIGUSR2, "SIGUSR2"},
    {SIGPIPE, "SIGPIPE"}, {SIGALRM, "SIGALRM"}, {SIGTERM, "SIGTERM"},     {SIGSTKFLT, "SIGSTKFLT"},
    {SIGXCPU, "SIGXCPU"}, {SIGXFSZ, "SIGXFSZ"}, {SIGVTALRM, "SIGVTALRM"}, {SIGPROF, "SIGPROF"},
    {SIGPOLL, "SIGPOLL"}, {SIGPWR, "SIGPWR"},   {SIGSYS, "SIGSYS"},
});

std::string describe_signal(int signal) {
  for (const auto& [number, name] : signal_names) {
    if (number == signal) return fmt::format("signal {} ({}, {})", signal, name, strsignal(signal));
  }
  return fmt::format("signal {}", signal);
}

}  // namespace

std::optional<std::string> JobMonitor::end_job(int status, std::string reason,
                                               std::optional<int> rank) {
  if (has_ended_) return std::nullopt;
  has_ended_ = true;
  result_ = {status, rank, reason};
  return reason;
}

std::optional<std::string> JobMonitor::lose(int rank, int status, const std::string& reason) {
  RankState& state = states_.at(static_cast<std::size_t>(rank));
  if (state == RankState::lost) return std::nullopt;
  const bool is_last = std::ranges::count(states_, RankState::lost) + 1 == std::ssize(states_);
  if (is_tolerant_ && state < RankState::joined)
    return end_job(status, reason + " before it had finished MPI_Init, so the job cannot go on",
                   rank);
  if (has_ended_) return std::nullopt;
  if (!is_tolerant_ || is_last) {
    end_job(status, reason, rank);
    result_.has_lost_all = is_tolerant_;
    return reason;
  }
  state = RankState::lost;
  losses_.push_back({AgentMessage::Kind::lost, rank, status, reason});
  return std::nullopt;
}

std::string JobMonitor::describe_state_of(int rank) const {
  constexpr std::array words{"outside MPI, and has not called MPI_Init",
                             "in MPI_Init, or has a session but no communicator",
                             "on a host that does not answer", "outside MPI, and has finalized",
                             "lost"};
  return words.at(static_cast<std::size_t>(states_.at(static_cast<std::size_t>(rank))));
}

std::optional<std::string> JobMonitor::handle(const AgentMessage& message) {
  if (message.kind == AgentMessage::Kind::cannot_start)
    return end_job(message.number, message.text);
  RankState& state = states_.at(static_cast<std::size_t>(message.rank));
  switch (message.kind) {
    case AgentMessage::Kind::connected:
      state = RankState::connected;
      uses_mpi_ = true;
      return check_early_exit();
    case AgentMessage::Kind::joined:
      state = RankState::joined;
      return std::nullopt;
    case AgentMessage::Kind::finalized:
      state = RankState::finalized;
      // If the last agreement's coordinator has died, others may be about to report to this rank,
      // so they must be told that it has gone.
      if (is_tolerant_)
        losses_.push_back({AgentMessage::Kind::lost, message.rank, 0,
                           fmt::format("rank {} has finalized MPI", message.rank)});
      return std::nullopt;
    case AgentMessage::Kind::aborted:
      return end_job(exit_status_for_abort(message.number), message.text, message.rank);
    case AgentMessage::Kind::vanished:
      if (state != RankState::connected && state != RankState::joined) return std::nullopt;
      return lose(message.rank, 1,
                  fmt::format("rank {} on {} ended without calling MPI_Finalize, under a "
                              "wrapper that is still running",
                              message.rank, message.text));
    case AgentMessage::Kind::exited:
      return handle_exit(message);
    default:
      return std::nullopt;
  }
}

std::optional<std::string> JobMonitor::handle_exit(const AgentMessage& message) {
  const std::string who = fmt::format("rank {} on {}", message.rank, message.text);
  if (WIFSIGNALED(message.number)) {
    const int signal = WTERMSIG(message.number);
    return lose(message.rank, exit_status_for_signal(signal),
                fmt::format("{} was killed by {}", who, describe_signal(signal)));
  }
  const int status = WEXITSTATUS(message.number);
  const std::string exit = fmt::format("{} exited with status {}", who, status);
  switch (states_[static_cast<std::size_t>(message.rank)]) {
    case RankState::finalized:  // Nobody can be waiting for it, so the others may finish.
      if (!has_ended_ && result_.status == 0 && status != 0) result_ = {status, message.rank, exit};
      return std::nullopt;
    case RankState::connected:
    case RankState::joined:
    case RankState::lost:
      return lose(message.rank, status == 0 ? 1 : status, exit + " without calling MPI_Finalize");
    case RankState::started:
      if (status != 0) return end_job(status, exit, message.rank);
      if (!early_exit_)
        early_exit_ = {1, message.rank,
                       who + " exited without calling MPI_Init, where other ranks wait for it"};
      return check_early_exit();
  }
  return std::nullopt;
}

std::optional<std::string> JobMonitor::check_early_exit() {
  if (!uses_mpi_ || !early_exit_) return std::nullopt;
  return end_job(early_exit_->status, early_exit_->reason, early_exit_->rank);
}

}  // namespace troupe::launcher
