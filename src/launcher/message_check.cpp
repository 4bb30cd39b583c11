#include "launcher/message_check.h"

#include <unistd.h>

#include <algorithm>
#include <csignal>

#include "base/archive.h"
#include "launcher/job.h"

namespace troupe::launcher {
namespace {

bool is_below(int number, std::ptrdiff_t end) { return number >= 0 && number < end; }

bool is_valid(const std::optional<Capacity>& host) {
  return host && is_below(host->cores, most_cpus) && is_below(host->packages, most_cpus) &&
         is_below(host->memories, most_cpus);
}

bool is_valid(const std::optional<Job>& job, int node) {
  if (!job) return false;
  const auto is_count = [](int number) { return is_below(number, Job::most_ranks + 1); };
  const auto is_real = [&](const RankLocation& location) {
    return is_count(location.node) && is_below(location.program, std::ssize(job->programs));
  };
  return job->locations.size() <= Job::most_ranks && std::ranges::all_of(job->locations, is_real) &&
         std::ranges::count(job->locations, node, &RankLocation::node) > 0 &&
         std::ranges::none_of(job->programs, &std::vector<std::string>::empty, &Program::command) &&
         is_count(job->gpus_per_rank) && is_count(job->binding.cores_each) &&
         is_count(job->binding.ranks_per_region);
}

}  // namespace

bool is_valid_request(std::string_view bytes) {
  const std::optional<LauncherRequest> request = from_bytes<LauncherRequest>(bytes);
  const auto is_real = [](const SpawnProgram& program) {
    return !program.command.empty() && !program.counts.empty() &&
           std::ranges::all_of(program.counts,
                               [](int count) { return count > 0 && count <= Job::most_ranks; });
  };
  return request && is_below(request->rank, Job::most_ranks) &&
         request->programs.size() <= Job::most_ranks &&
         request->programs.empty() != (request->kind == LauncherRequest::Kind::spawn) &&
         std::ranges::all_of(request->programs, is_real);
}

bool is_valid(const AgentMessage& message) {
  if (!is_below(message.rank, Job::most_ranks)) return false;
  switch (message.kind) {
    case AgentMessage::Kind::start:
      return is_valid(from_bytes<Job>(message.text), message.number);
    case AgentMessage::Kind::ready:
      return is_valid(from_bytes<Capacity>(message.text));
    case AgentMessage::Kind::request:
      return is_valid_request(message.text);
    case AgentMessage::Kind::taken:
      return message.number >= 0;
    case AgentMessage::Kind::signal:
    case AgentMessage::Kind::interrupt:
      return is_below(message.number, NSIG);
    case AgentMessage::Kind::output:
      return message.number == STDOUT_FILENO || message.number == STDERR_FILENO;
    default:
      return true;
  }
}

}  // namespace troupe::launcher
