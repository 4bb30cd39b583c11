#include "device/reaper.h"

#include <fmt/core.h>
#include <unistd.h>

#include <thread>
#include <utility>

#include "base/error.h"
#include "base/log.h"

namespace troupe::device {
namespace {

// Unlike std::async's, this future can be dropped without waiting.
std::future<void> start_detached(auto work) {
  std::packaged_task<void()> task(work);
  std::future<void> ending = task.get_future();
  std::thread(std::move(task)).detach();
  return ending;
}

}  // namespace

void CommunicatorReaper::destroy(Nccl& nccl, Nccl::Handle communicator) {
  forget_ended();
  endings_.push_back(start_detached([&nccl, communicator] { nccl.destroy(communicator); }));
}

void CommunicatorReaper::forget_ended() {
  std::erase_if(endings_, [](const std::future<void>& ending) {
    return ending.wait_for(std::chrono::seconds(0)) == std::future_status::ready;
  });
}

bool CommunicatorReaper::is_idle() {
  forget_ended();
  return endings_.empty();
}

void CommunicatorReaper::start_aborting(Nccl& nccl, Nccl::Handle communicator) {
  aborts_.push_back(start_detached([&nccl, communicator] { nccl.abort(communicator); }));
}

void CommunicatorReaper::finish_aborting(const std::exception_ptr& cause) {
  const auto deadline = std::chrono::steady_clock::now() + timeout;
  for (const std::future<void>& abort : std::exchange(aborts_, {})) {
    if (abort.wait_until(deadline) == std::future_status::ready) continue;
    log_line(fmt::format("NCCL has not aborted within {} s, so {}. The cause: {}", timeout.count(),
                         may_exit ? "this rank exits" : "its GPU may be stuck",
                         as_error(cause).what()));
    if (may_exit) _exit(1);
  }
}

}  // namespace troupe::device
