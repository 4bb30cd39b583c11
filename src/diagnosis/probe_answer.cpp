#include "diagnosis/probe_answer.h"

#include <fmt/format.h>

#include <algorithm>
#include <cerrno>
#include <set>

namespace troupe {
namespace {

// The smallest eager limit is 16 KiB.
constexpr std::size_t most_answer_bytes = 15 << 10;

bool can_be_probed(const World* world) {
  return !world->failure && !world->options.is_partial &&
         world->options.size <= ProbeAnswer::most_ranks;
}

MemberName own_name_in(const World& world) { return {world.options.name(), world.options.rank}; }

std::string describe_job(const World& world) {
  const int size = world.options.size;
  return fmt::format("a {} of {} rank{} that runs {:.100}",
                     world.number == launched_world ? "job" : "world", size, size == 1 ? "" : "s",
                     program_invocation_short_name);
}

}  // namespace

ProbeAnswer ProbeAnswer::of(World& world, const WaitTracker& waits, const RankSet& counted) {
  std::vector<World*> worlds = waits.awaited_worlds();
  if (worlds.empty() || worlds.size() > most_worlds || !can_be_probed(&world) ||
      !std::ranges::all_of(worlds, can_be_probed))
    return {};
  const std::set<World*> awaited(worlds.begin(), worlds.end());
  for (const std::shared_ptr<World>& other : world.engine.worlds.all_open()) {
    if (!awaited.contains(other.get()) && !other->options.is_partial) worlds.push_back(other.get());
  }
  const auto own =
      std::ranges::find(worlds, false, [](const World* each) { return each->options.is_bridge; });
  const World& home = **(own != worlds.end() ? own : worlds.begin());

  ProbeAnswer answer{.state = waits.state_in(world, home, counted),
                     .home = own_name_in(home),
                     .job = describe_job(home),
                     .process = world.engine.peers.own_card().description};
  std::vector<Alias>& aliases = answer.aliases;
  for (World* each : worlds) {
    if (can_be_probed(each) && aliases.size() < most_worlds)
      aliases.push_back({own_name_in(*each), each->options.size, awaited.contains(each)});
  }
  std::vector<WaitState::Call>& calls = answer.state.calls;
  while (calls.size() > 1 && to_bytes(answer).size() > most_answer_bytes) calls.pop_back();
  return answer;
}

std::string report_on(const ProbeAnswers& answers) {
  std::map<std::uint64_t, JobStates> jobs;
  for (const auto& [name, answer] : answers) {
    JobStates& job = jobs.try_emplace(answer.home.world, JobStates{answer.job}).first->second;
    job.ranks.try_emplace(answer.home.rank, answer.state);
    job.processes.try_emplace(answer.home.rank, answer.process);
  }
  return jobs.size() == 1 ? report_on(jobs.begin()->second.ranks) : report_on(jobs);
}

}  // namespace troupe
