#include "diagnosis/wait_state.h"

#include <fmt/format.h>

#include <algorithm>
#include <set>
#include <utility>

#include "base/archive.h"

namespace troupe {
namespace {

// Past this, ranks in one place that wait for different things share a line.
constexpr std::size_t most_lines_a_place = 8;

// Such as "ranks 0-3, 7".
std::string describe_ranks(const std::set<int>& ranks) {
  std::vector<std::string> runs;
  for (auto rank = ranks.begin(); rank != ranks.end();) {
    const int first = *rank;
    int last = first;
    for (++rank; rank != ranks.end() && *rank == last + 1; ++rank) ++last;
    runs.push_back(first == last ? fmt::format("{}", first) : fmt::format("{}-{}", first, last));
  }
  return fmt::format("rank{} {}", ranks.size() == 1 ? "" : "s", fmt::join(runs, ", "));
}

struct Line {
  std::string call;
  CodePlace place;
  std::string wants;
  std::set<int> ranks;
  std::set<int> awaited;
};

void add(std::vector<Line>& lines, int rank, const WaitState::Call& call) {
  const auto is_there = [&](const Line& line) {
    return line.call == call.name && line.place == call.place;
  };
  const auto find = [&](const std::string& wants) {
    return std::ranges::find_if(lines,
                                [&](auto& line) { return is_there(line) && line.wants == wants; });
  };
  const bool is_crowded =
      std::cmp_greater_equal(std::ranges::count_if(lines, is_there), most_lines_a_place);
  const std::string wants = is_crowded && find(call.wants) == lines.end() ? "the like" : call.wants;
  const auto found = find(wants);
  Line& line =
      found != lines.end() ? *found : lines.emplace_back(Line{call.name, call.place, wants});
  line.ranks.insert(rank);
  for (const int other : call.awaited.ranks()) line.awaited.insert(other);
}

using SourceLines = std::map<CodePlace, std::string>;  // Each takes a run of addr2line.

std::string write_lines(const std::map<int, WaitState>& ranks,
                        const std::map<int, std::string>& processes, std::string_view indent,
                        SourceLines& sources) {
  std::vector<Line> lines;
  for (const auto& [rank, state] : ranks) {
    if (state.calls.empty()) add(lines, rank, {state.absence});
    for (const WaitState::Call& call : state.calls)
      add(lines, rank, {"in " + call.name, call.place, call.wants, call.awaited});
  }
  std::string report;
  for (Line& line : lines) {
    if (!sources.contains(line.place)) sources[line.place] = line.place.source_line();
    report += fmt::format("\n{}{}", indent, describe_ranks(line.ranks));
    if (const auto first = processes.find(*line.ranks.begin()); first != processes.end())
      report += fmt::format(" ({}{})", first->second, line.ranks.size() > 1 ? ", and others" : "");
    report += ": " + line.call;
    if (!sources[line.place].empty()) report += " at " + sources[line.place];
    if (!line.wants.empty()) report += ", waiting for " + line.wants;
    for (const int rank : line.ranks) line.awaited.erase(rank);
    if (!line.awaited.empty()) report += ", and so for " + describe_ranks(line.awaited);
  }
  return report;
}

}  // namespace

void RankSet::insert(int rank) {
  const auto index = static_cast<std::size_t>(rank / 8);
  bits.resize(std::max(bits.size(), index + 1));
  bits[index] = static_cast<char>(bits[index] | 1 << rank % 8);
}

std::vector<int> RankSet::ranks() const {
  std::vector<int> ranks;
  for (int rank = 0; rank < 8 * std::ssize(bits); ++rank) {
    if ((bits[static_cast<std::size_t>(rank / 8)] >> rank % 8 & 1) != 0) ranks.push_back(rank);
  }
  return ranks;
}

std::string report_on(const std::map<int, WaitState>& ranks) {
  SourceLines sources;
  return write_lines(ranks, {}, "  ", sources);
}

std::string report_on(const std::map<std::uint64_t, JobStates>& jobs) {
  std::string report;
  SourceLines sources;
  for (const auto& [name, job] : jobs)
    report += "\n  in " + job.title + ":" + write_lines(job.ranks, job.processes, "    ", sources);
  return report;
}

std::string report_status(const std::map<int, WaitState>& ranks) {
  return "status: who waits for whom" + report_on(ranks);
}

WaitState read_answer(const std::string& answer) {
  return from_bytes<WaitState>(answer).value_or(
      WaitState{.absence = "outside MPI (computing, or stopped)"});
}

}  // namespace troupe
