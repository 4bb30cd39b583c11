#include "device/undertaker.h"

#include <fmt/core.h>
#include <unistd.h>

#include <thread>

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

void Undertaker::destroy(Nccl& nccl, Nccl::Handle communicator) {
  is_idle();
  endings_.push_back(start_detached([&nccl, communicator] { nccl.destroy(communicator); }));
}

bool Undertaker::is_idle() {
  std::erase_if(endings_, [](const std::future<void>& ending) {
    return ending.wait_for(std::chrono::seconds(0)) == std::future_status::ready;
  });
  return endings_.empty();
}

void Undertaker::abort(Nccl& nccl, Nccl::Handle communicator) {
  const auto ending = start_detached([&nccl, communicator] { nccl.abort(communicator); });
  if (ending.wait_for(patience) == std::future_status::ready) return;
  log_line(fmt::format("NCCL has not aborted a failed operation within {} s, so this rank exits",
                       patience.count()));
  _exit(1);
}

}  // namespace troupe::device
