#pragma once

#include <chrono>
#include <optional>
#include <string_view>

namespace troupe {

// How a waiting rank passes the time: it spins, then yields its CPU, then sleeps. Both times count
// from the last sign of progress.
struct WaitPolicy {
  std::chrono::microseconds spin{};
  std::chrono::microseconds yield{};
  std::string_view description;
  // The kernel cannot tell a rank that yields from one that works, and is slow to spread them
  // evenly over the CPUs. So a rank that finds itself sharing another CPU moves back to this one.
  // It is not bound there.
  std::optional<int> home_cpu;
};

// For `ranks` on one host, whose affinity masks together hold `cpus`.
constexpr WaitPolicy choose_wait_policy(int ranks, int cpus, std::optional<int> quota) {
  using namespace std::chrono_literals;
  if (quota && *quota < ranks && *quota < cpus) {
    return {0us, 20us,
            "sleep at once, because polling would spend the CPU quota that the ranks share"};
  }
  if (cpus < ranks)
    return {0us, 1ms, "yield and then sleep, because there are more ranks than CPUs"};
  // Waking costs tens of microseconds, which is under 1% of any wait that outlasts this.
  return {50us, 5ms, "spin, yield and then sleep, because each rank has a CPU"};
}

}  // namespace troupe
