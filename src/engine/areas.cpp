#include "engine/areas.h"

#include <algorithm>

#include "engine/area.h"
#include "engine/engine.h"
#include "transport/shm/waking.h"

namespace troupe {
namespace {

void for_each_area(const std::vector<AreaSet*>& sets, void (Area::*act)()) {
  for (const AreaSet* set : sets) {
    for (const std::unique_ptr<Area>& area : set->all()) {
      if (area) (*area.*act)();
    }
  }
}

}  // namespace

Areas::Areas(Engine& engine) : engine_(engine) {
  engine.messaging.control.subscribe<WakeUp>([](Member& /*waker*/, WakeUp) { return true; });
  engine.progress.add(*this, Progress::Polling::always);
}

void Areas::remove(AreaSet& set) { std::erase(sets_, &set); }

void Areas::close(const World& world) {
  poll();
  std::erase_if(sets_, [&](AreaSet* set) {
    const bool is_closing = &set->world() == &world;
    if (is_closing) set->release_memory();
    return is_closing;
  });
}

void Areas::wait(Area& area, std::coroutine_handle<> task) {
  waiting_.push_back(&area);
  area.join.task = task;
}

void Areas::wake(Member& sleeper) {
  engine_.progress.guarded([&] { engine_.messaging.control.send(sleeper, WakeUp()); });
}

bool Areas::poll() {
  if (waiting_.empty()) return false;
  const std::uint32_t before = resume_count_;
  std::erase_if(waiting_, [&](Area* area) {
    if (!area->is_ready()) return false;
    engine_.progress.make_ready(area->join);
    ++resume_count_;
    return true;
  });
  return resume_count_ != before;
}

void Areas::list_awaited(Dependencies& dependencies) const {
  for (Area* area : waiting_) area->list_awaited(dependencies);
}

void Areas::compare_digests() const { for_each_area(sets_, &Area::compare_digests); }

void Areas::warn_of_unmatched_calls() const {
  for (const AreaSet* set : sets_) set->warn_of_unmatched_calls(false);
}

void Areas::tick(Time /*now*/) { for_each_area(sets_, &Area::tick); }

ProgressSource::Sleep Areas::prepare_to_sleep() {
  if (waiting_.empty()) return Sleep::until_woken;
  std::vector<int> awaited;
  for (Area* area : waiting_) {
    area->set_asleep(true);
    awaited.push_back(area->awaited_rank());
  }
  shm::fence_before_sleeping(engine_.peers.own_card().has_membarrier);
  // Looking may move a wait on to a member that does not know of it.
  const bool may_sleep =
      is_idle() && std::ranges::equal(waiting_, awaited, {}, &Area::awaited_rank);
  return may_sleep ? Sleep::until_tick : Sleep::not_now;
}

void Areas::stop_sleeping(bool /*is_readable*/) {
  for (Area* area : waiting_) area->set_asleep(false);
}

bool Areas::is_idle() const { return std::ranges::none_of(waiting_, &Area::is_ready); }

}  // namespace troupe
