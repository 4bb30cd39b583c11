#include "collectives/nccl/launch_lock.h"

#include <set>

#include "engine/until.h"

namespace troupe::collectives {
namespace {

using namespace std::chrono_literals;
using Clock = std::chrono::steady_clock;

// The other end of the message that holds the lock may have left MPI to compute.
constexpr auto longest_wait_for_message = 2s;
constexpr auto stream_check_interval = 2ms;

}  // namespace

Task LaunchLock::try_lock(Guard& guard, Holder holder) {
  const Clock::time_point deadline = Clock::now() + longest_wait_for_message;
  co_await Until(engine_, [&] {
    if (holder_ == Holder::message) return Clock::now() > deadline;
    if (holder_ == Holder::nobody && !has_stream_work()) {
      holder_ = holder;
      guard.reset(this);
    }
    return true;
  });
}

Task LaunchLock::lock_for_stream(Guard& guard) {
  co_await Until(engine_, [&] {
    if (holder_ != Holder::nobody) return false;
    holder_ = Holder::collective;
    guard.reset(this);
    return true;
  });
}

bool LaunchLock::has_stream_work() {
  while (!stream_work_.empty() && stream_work_.front().end.is_done()) {
    stream_work_.front().nccl_comm->check(true);
    stream_work_.pop_front();
  }
  return !stream_work_.empty();
}

Task LaunchLock::watch(std::shared_ptr<NcclCommunicator> nccl_comm, device::Stream stream) {
  stream_work_.push_back({nccl_comm, {nccl_comm->gpu(), stream}});
  nccl_comm.reset();
  if (std::exchange(is_watching_, true)) co_return;

  Clock::time_point next_check;
  const auto has_all_ended = [&] {
    if (Clock::now() < next_check) return false;
    next_check = Clock::now() + stream_check_interval;
    is_watching_ = has_stream_work();
    std::set<NcclCommunicator*> nccl_comms;
    for (const StreamWork& work : stream_work_) nccl_comms.insert(work.nccl_comm.get());
    for (NcclCommunicator* each : nccl_comms) each->check(false);
    return !is_watching_;
  };
  co_await Until(engine_, has_all_ended, PollInterval::milliseconds);
}

}  // namespace troupe::collectives
