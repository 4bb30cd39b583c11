#pragma once

#include <chrono>
#include <functional>

#include "engine/testimony.h"
#include "engine/waiter.h"

namespace troupe {

class Engine;

// Knows which of the program's calls are waiting, and says for what.
class Witness {
 public:
  using Clock = std::chrono::steady_clock;
  // A shorter wait counts as moving.
  static constexpr std::chrono::milliseconds time_to_be_stuck{400};
  static constexpr std::chrono::seconds time_to_be_stalled{60};

  explicit Witness(Engine& engine) : engine_(engine) {}

  // Returns how long all the waiters have been waiting.
  Clock::duration make_round(Clock::time_point now);
  Testimony testify(WorldId world, const RankSet& counted = {}) const;
  std::uint64_t episode() const;
  std::string describe(const Need& need) const;

  Waiter* first_waiter = nullptr;
  // Whether no thread but that many waiting ones could make a call.
  std::function<bool(std::size_t waiters)> are_alone = [](std::size_t) { return true; };
  bool may_be_certain = true;
  int errands = 0;  // Tasks that wait for something other than the engine.

 private:
  void explain_delay(Waiter& waiter) const;
  std::string explain_lack_of_credit(WorldId world) const;
  bool is_at_rest(WorldId world) const;
  void add_releasers(const Need& need, RankSet& releasers) const;
  void count(WorldId world, const RankSet& counted, Testimony& testimony) const;

  Engine& engine_;
  Clock::time_point last_round_;
};

}  // namespace troupe
