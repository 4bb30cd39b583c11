// What a process tells the deadlock detector's probe, and the report made of that.
#pragma once

#include <compare>

#include "diagnosis/wait_tracker.h"

namespace troupe {

// A member, in terms that mean the same in every process and need no card.
struct MemberName {
  std::uint64_t world = 0;  // As World::Options::name gives it.
  int rank = 0;

  auto fields() { return std::tie(world, rank); }
  auto operator<=>(const MemberName&) const = default;
};

// From one member. A process that is in several worlds is asked in each.
struct ProbeAnswer {
  // These keep each of the detector's messages within one eager message.
  static constexpr int most_ranks = 8192;
  static constexpr std::size_t most_worlds = 400;

  // The same process in one of its worlds.
  struct Alias {
    MemberName name;
    int world_size = 0;
    bool is_waiting = false;  // One of its calls waits in that world.

    auto fields() { return std::tie(name, world_size, is_waiting); }
  };

  // `counted` is as WaitTracker::state_in takes it.
  static ProbeAnswer of(World& world, const WaitTracker& waits, const RankSet& counted = {});

  WaitState state;
  std::vector<Alias> aliases;
  // The name that stands for the whole process, in a report and in choosing who makes that. It is
  // in a bridge world only if the process has no other.
  MemberName home;
  std::string job;      // Its home, such as "a job of 4 ranks that runs solver".
  std::string process;  // Such as "process 12 on a".

  auto fields() { return std::tie(state, aliases, home, job, process); }
};

using ProbeAnswers = std::map<MemberName, ProbeAnswer>;

// As `report_on` is for states. Each process appears once, however many members it has answered as.
std::string report_on(const ProbeAnswers& answers);

}  // namespace troupe
