#include "launcher/note_check.h"

#include <unistd.h>

#include <algorithm>
#include <csignal>

#include "base/archive.h"
#include "launcher/job.h"

namespace troupe::launcher {
namespace {

bool is_below(int number, std::ptrdiff_t end) { return number >= 0 && number < end; }

bool makes_sense(const std::optional<Capacity>& host) {
  return host && is_below(host->cores, most_cpus) && is_below(host->packages, most_cpus) &&
         is_below(host->memories, most_cpus);
}

bool makes_sense(const std::optional<Job>& job, int node) {
  if (!job) return false;
  const auto is_count = [](int number) { return is_below(number, Job::most_ranks + 1); };
  const auto is_real = [&](const Seat& seat) {
    return is_count(seat.node) && is_below(seat.program, std::ssize(job->programs));
  };
  return job->seats.size() <= Job::most_ranks && std::ranges::all_of(job->seats, is_real) &&
         std::ranges::count(job->seats, node, &Seat::node) > 0 &&
         std::ranges::none_of(job->programs, &std::vector<std::string>::empty, &Program::command) &&
         is_count(job->gpus_per_rank) && is_count(job->binding.cores_each) &&
         is_count(job->binding.ranks_per_region);
}

}  // namespace

bool makes_sense(const Note& note) {
  if (!is_below(note.rank, Job::most_ranks)) return false;
  switch (note.kind) {
    case Note::Kind::start:
      return makes_sense(from_bytes<Job>(note.text), note.number);
    case Note::Kind::ready:
      return makes_sense(from_bytes<Capacity>(note.text));
    case Note::Kind::taken:
      return note.number >= 0;
    case Note::Kind::signal:
    case Note::Kind::interrupt:
      return is_below(note.number, NSIG);
    case Note::Kind::output:
      return note.number == STDOUT_FILENO || note.number == STDERR_FILENO;
    default:
      return true;
  }
}

}  // namespace troupe::launcher
