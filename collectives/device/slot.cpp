#include "collectives/device/slot.h"

#include <set>

#include "engine/until.h"

namespace troupe::collectives {
namespace {

using namespace std::chrono_literals;
using Clock = std::chrono::steady_clock;

// The other end of the message that holds a slot may have left MPI to compute.
constexpr auto longest_wait_for_message = 2s;
constexpr auto stream_check_interval = 2ms;

}  // namespace

Task Slot::try_to_lease(Lease& lease, Holder holder) {
  const Clock::time_point deadline = Clock::now() + longest_wait_for_message;
  co_await Until(engine_, [&] {
    if (holder_ == Holder::message) return Clock::now() > deadline;
    if (holder_ == Holder::nobody && !has_stream_work()) {
      holder_ = holder;
      lease.reset(this);
    }
    return true;
  });
}

Task Slot::lease_for_stream(Lease& lease) {
  co_await Until(engine_, [&] {
    if (holder_ != Holder::nobody) return false;
    holder_ = Holder::collective;
    lease.reset(this);
    return true;
  });
}

bool Slot::has_stream_work() {
  while (!stream_work_.empty() && stream_work_.front().end.is_done()) {
    stream_work_.front().clique->check(true);
    stream_work_.pop_front();
  }
  return !stream_work_.empty();
}

Task Slot::watch(std::shared_ptr<Clique> clique, device::Stream stream) {
  stream_work_.push_back({clique, {clique->gpu(), stream}});
  clique.reset();
  if (std::exchange(is_watching_, true)) co_return;

  Clock::time_point next_check;
  const auto has_all_ended = [&] {
    if (Clock::now() < next_check) return false;
    next_check = Clock::now() + stream_check_interval;
    is_watching_ = has_stream_work();
    std::set<Clique*> cliques;
    for (const StreamWork& work : stream_work_) cliques.insert(work.clique.get());
    for (Clique* each : cliques) each->check(false);
    return !is_watching_;
  };
  co_await Until(engine_, has_all_ended, Haste::leisurely);
}

}  // namespace troupe::collectives
