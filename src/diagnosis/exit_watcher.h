// For a process that is exiting with a failure, and stays only to let the other ranks finish their
// work. It must go as soon as one of them cannot do that without it.
#pragma once

#include <functional>
#include <map>
#include <set>

#include "diagnosis/wait_tracker.h"

namespace troupe {

class ExitWatcher {
 public:
  ExitWatcher(Engine& engine, const WaitTracker& waits);

  // `waited` is how long this process's calls have been waiting.
  void tick(Time now, Duration waited);

  // Set in a process that is exiting so. It is called once another rank waits for this one.
  std::function<void()> on_being_awaited;

 private:
  struct Exit {
    static constexpr ControlKind kind = ControlKind::exit;
    bool is_awaited = false;  // Or else its sender is exiting.
    auto fields() { return std::tie(is_awaited); }
  };

  void forget_those_gone();
  void announce_exit();
  void check_waits();
  void check_polling(Time now);

  Engine& engine_;
  const WaitTracker& waits_;
  // In each open world, the ranks that have said so, and this one once it has. No set is empty.
  std::map<WorldNumber, std::set<int>> exiting_;
  bool is_awaited_ = false;
  struct {
    Time since;
    Time latest;
    std::uint64_t message_count = 0;
  } polling_;
};

}  // namespace troupe
