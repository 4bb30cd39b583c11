#pragma once

#include <functional>

#include "diagnosis/snapshot.h"
#include "diagnosis/wait_state.h"

namespace troupe {

// Says what the program's waiting calls are waiting for.
class WaitTracker {
 public:
  // A shorter wait counts as moving.
  static constexpr std::chrono::milliseconds time_to_be_stuck{400};
  static constexpr std::chrono::seconds time_to_be_stalled{60};

  explicit WaitTracker(Engine& engine) : engine_(engine) {}

  // Returns how long all the waiters have been waiting.
  Duration tick(Time now);
  // The worlds that the calls wait in, oldest first. None if one of those has failed, or if the
  // latest call's wait may end of itself.
  std::vector<World*> awaited_worlds() const;
  // It describes all the calls, whatever their worlds, and a bare rank in them is one of `home`.
  // The wait-for set, and the messages to and from `counted`, are those of `world` alone.
  WaitState state_in(World& world, const World& home, const RankSet& counted = {}) const;
  WaitState state_in(World& world) const { return state_in(world, world); }
  std::uint64_t episode() const;
  std::string describe(const Dependency& dependency) const;

  // Whether no thread but that many waiting ones could make a call.
  std::function<bool(std::size_t waiters)> are_alone = [](std::size_t) { return true; };
  bool may_be_certain = true;

 private:
  void explain_delay(Waiter& waiter) const;
  void add_wait_for_set(const Dependency& dependency, RankSet& ranks) const;

  Engine& engine_;
  Time last_tick_;
};

}  // namespace troupe
