// The stand-in's contexts and streams.
#pragma once

#include <cuda.h>

#include <chrono>
#include <condition_variable>
#include <deque>
#include <functional>
#include <mutex>
#include <thread>
#include <utility>

#include "device/stand_ins/stand_in.h"

// Runs its work in order on a thread of its own, and late, so that whoever fails to wait is caught.
struct CUstream_st {
  explicit CUstream_st(int gpu) : gpu(gpu) {}

  void add(std::function<void()> work) {
    const std::scoped_lock lock(mutex_);
    queue_.push_back({std::move(work), Clock::now() + lateness});
    if (!std::exchange(has_thread_, true)) std::thread([this] { run(); }).detach();
    changed_.notify_all();
  }

  void wait() {
    std::unique_lock lock(mutex_);
    changed_.wait(lock, [&] { return queue_.empty(); });
  }

  const int gpu;
  bool is_capturing = false;

 private:
  using Clock = std::chrono::steady_clock;
  static constexpr std::chrono::microseconds lateness{200};
  struct Item {
    std::function<void()> work;
    Clock::time_point start;
  };

  void run() {
    for (std::unique_lock lock(mutex_);; changed_.notify_all()) {
      changed_.wait(lock, [&] { return !queue_.empty(); });
      const Item item = std::move(queue_.front());
      lock.unlock();
      std::this_thread::sleep_until(item.start);
      item.work();
      lock.lock();
      queue_.pop_front();
    }
  }

  std::mutex mutex_;
  std::condition_variable changed_;
  std::deque<Item> queue_;
  bool has_thread_ = false;
};

struct CUctx_st {
  int gpu;
  CUstream_st default_stream{gpu};
};

namespace stand_in {

bool is_initialised();
CUcontext current_context();
// The error, if `function` may not run now.
CUresult admit(const char* function);
CUstream resolve(CUstream stream);

}  // namespace stand_in

#define STAND_IN_ADMIT() \
  if (const CUresult refusal = stand_in::admit(__func__); refusal != CUDA_SUCCESS) return refusal
