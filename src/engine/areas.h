#pragma once

#include <coroutine>
#include <vector>

#include "base/progress_source.h"
#include "engine/control.h"
#include "engine/waiter.h"

namespace troupe {

class Area;
class AreaSet;

// This process's areas; see area.h. It resumes the tasks that wait on them.
class Areas final : ProgressSource {
 public:
  explicit Areas(Engine& engine);

  std::size_t set_count() const { return sets_.size(); }
  void add(AreaSet& set) { sets_.push_back(&set); }
  void remove(AreaSet& set);
  // Ends the waits in a world that has failed, and frees its memory.
  void close(const World& world);

  // Resumes the task once the area is ready.
  void wait(Area& area, std::coroutine_handle<> task);
  void wake(Member& sleeper);

  // For diagnosis:
  void list_awaited(Dependencies& dependencies) const;
  void compare_digests() const;
  // For when no rank will make another call.
  void warn_of_unmatched_calls() const;
  // It changes whenever a task has got further.
  std::uint32_t resume_count() const { return resume_count_; }

 private:
  // It only ends a sleep. What the sleeper was waiting for is in the area.
  struct WakeUp {
    static constexpr ControlKind kind = ControlKind::wake_up;
    static auto fields() { return std::tie(); }
  };

  bool poll() override;
  void tick(Time now) override;
  Sleep prepare_to_sleep() override;
  void stop_sleeping(bool is_readable) override;
  bool is_idle() const override;

  Engine& engine_;
  std::vector<AreaSet*> sets_;
  std::vector<Area*> waiting_;
  std::uint32_t resume_count_ = 0;
};

}  // namespace troupe
