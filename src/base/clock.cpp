#include "base/clock.h"

#include <algorithm>

namespace troupe {
namespace {

class SteadyClock final : public Clock {
 public:
  Time now() const override { return std::chrono::steady_clock::now(); }

  void sleep(std::span<pollfd> descriptors, Time deadline) override {
    const auto left = std::max(deadline - now(), Duration()).count();
    const timespec limit{left / std::nano::den, left % std::nano::den};
    ppoll(descriptors.data(), descriptors.size(), deadline == never ? nullptr : &limit, nullptr);
  }
};

}  // namespace

Clock& Clock::steady() {
  static SteadyClock only;
  return only;
}

}  // namespace troupe
