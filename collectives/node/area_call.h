// What the algorithms of a node are written against: the steps of engine/area.h, to be awaited.
#pragma once

#include "collectives/team.h"
#include "engine/area.h"

namespace troupe::collectives {

// One call's use of its team's area. Awaiting gives false once the communicator has failed, and the
// algorithm should then return.
class AreaCall {
 public:
  class Wait {
   public:
    // If there is data, it is posted once there is room.
    explicit Wait(AreaCall& call, const Buffer* data = nullptr) : call_(call), data_(data) {}

    [[gnu::always_inline]] bool await_ready() const {
      return call_.area_.is_ready() || call_.wait_briefly();
    }
    void await_suspend(std::coroutine_handle<> task) const {
      call_.team_.engine().areas.wait(call_.area_, task);
      call_.is_suspended_ = true;
    }
    [[gnu::always_inline]] bool await_resume() const {
      call_.is_suspended_ = false;
      Area& area = call_.area_;
      if (area.has_failed()) [[unlikely]] {
        call_.team_.report_failure();
        return false;
      }
      if (data_ != nullptr) {
        area.fill(0, *data_);
        area.post();
      }
      return true;
    }

   private:
    AreaCall& call_;
    const Buffer* data_;
  };

  // All ranks pass the same `bytes`.
  [[gnu::always_inline]] AreaCall(const Team& team, std::size_t bytes)
      : team_(team), area_(*team.area()) {
    team.engine().progress.check_not_broken();
    if (team.world().failure_of(team.context()) != nullptr) [[unlikely]]
      team.report_failure();
    area_.enter(team.context(), team.tag(), team.signature(), bytes);
  }
  AreaCall(const AreaCall&) = delete;
  AreaCall& operator=(const AreaCall&) = delete;
  ~AreaCall() {
    if (is_suspended_) team_.engine().progress.abandon_requests();
  }

  Area* operator->() const { return &area_; }
  Area& operator*() const { return area_; }

  // For a post that the algorithm then fills and publishes itself.
  Wait room(std::size_t bytes) {
    area_.want_room(bytes);
    return Wait(*this);
  }
  Wait post(const Buffer& data) {
    area_.want_room(data.size());
    return Wait(*this, &data);
  }
  Wait post_of(int rank, bool compares_types = true) {
    area_.want_posts(rank, rank + 1, compares_types);
    return Wait(*this);
  }
  Wait all_posts() {
    area_.want_posts(0, team_.size());
    return Wait(*this);
  }

  // The most that a rank should post at a time. Ranks with CPUs of their own keep a piece in the
  // core's cache. Others need a turn on the CPU for each step, and so take fewer.
  std::size_t piece_bytes() const {
    return area_.traits().is_crowded ? Area::most_bytes : AreaLayout::swap_bytes;
  }
  // The same where data flows one way, so that the readers can begin while the writer goes on.
  std::size_t pipelined_piece_bytes(std::size_t bytes) const {
    if (area_.traits().is_crowded) return piece_bytes();
    return std::clamp<std::size_t>(std::bit_ceil(bytes / 2), 8 << 10, 64 << 10);
  }

 private:
  // Most waits are shorter than a trip through the engine, which polls every transport.
  bool wait_briefly() const {
    constexpr int most_looks = 2048;
    constexpr int most_yields = 8;
    if (!team_.is_blocking()) return false;
    if (!area_.traits().is_crowded) {
      for (int looks = 0; looks < most_looks; ++looks) {
        if (area_.is_ready()) return true;
      }
      return false;
    }
    // Another thread could enter the engine while this one yields.
    Progress& progress = team_.engine().progress;
    for (int yields = 0; yields < most_yields && !progress.lock().is_enabled(); ++yields) {
      progress.yield();
      if (area_.is_ready()) return true;
    }
    return false;
  }

  const Team& team_;
  Area& area_;
  bool is_suspended_ = false;
};

// How many pieces that much data takes. No data takes one, so that a mismatch is still found.
inline std::size_t piece_count(std::size_t bytes, std::size_t piece_bytes) {
  return bytes <= piece_bytes ? 1 : (bytes + piece_bytes - 1) / piece_bytes;
}

}  // namespace troupe::collectives
