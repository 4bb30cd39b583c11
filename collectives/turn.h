// When a non-blocking collective may begin.
//
// It is *held back* until the other ranks have matched an earlier call that this rank refused, and
// for the check in diagnosis/skip_checker.h. And an area serves one call at a time, so those that
// use the same ones take *turns*, in the order in which all ranks have made them.
#pragma once

#include "collectives/choose.h"
#include "collectives/team.h"
#include "engine/until.h"

namespace troupe::collectives {

// A place in the queue, from when it is made until it is destroyed. A call must make it before it
// first suspends, which keeps the queue in the order of the calls. Await it to be at the front.
class Turn : public AreaSet::Queued {
 public:
  explicit Turn(const Team& team) : progress_(team.engine().progress), areas_(team.areas()) {
    if (areas_ == nullptr) return;
    earlier = std::exchange(areas_->last_turn, this);
    if (earlier != nullptr) earlier->later = this;
  }
  Turn(const Turn&) = delete;
  Turn& operator=(const Turn&) = delete;
  ~Turn() {
    if (areas_ == nullptr) return;
    (later != nullptr ? later->earlier : areas_->last_turn) = earlier;
    if (earlier != nullptr) {
      earlier->later = later;
    } else if (later != nullptr && later->task) {
      progress_.make_ready(*later);
    }
  }

  bool await_ready() const { return earlier == nullptr; }
  void await_suspend(std::coroutine_handle<> waiting) { task = waiting; }
  void await_resume() const {}

 private:
  Progress& progress_;
  AreaSet* areas_;
};

// Small calls between nodes gain more by running at the same time than by using an area. Pass a
// size that all ranks know, or else zero.
inline bool is_worth_a_turn(const Team& team, std::size_t bytes) {
  if (!team.spans_nodes()) return team.size() > 1;
  return team.hierarchy() != nullptr && bytes >= rules::fewest_bytes_for_lanes;
}

// Runs start(team) as soon as it may.
template <typename Start>
Task start_in_turn(Team team, Start start) {
  Turn turn(team);
  if (team.is_held_back()) {
    co_await Until(team.engine(), [&] { return !team.is_held_back(); }, PollInterval::milliseconds);
    team.check_usable();
  }
  co_await turn;
  co_await start(team);
}

}  // namespace troupe::collectives
