#pragma once

#include <map>
#include <memory>
#include <string>

#include "device/gpu.h"
#include "device/load_watcher.h"
#include "device/nccl.h"

namespace troupe::device {

// A process's GPUs, and the libraries that drive them. It loads nothing unasked, and leaves CUDA
// for the program to initialise.
class Devices {
 public:
  // False only if every address is ordinary memory. Free while the program has not loaded CUDA.
  bool may_be_in_use() const { return load_watcher_.has_seen_load(); }
  // The same view, with its kind of memory set if only a GPU can reach it.
  Buffer locate(const Buffer& buffer);
  // The GPU of the calling thread's context, if it has one.
  Gpu* current_gpu();

  // Whether there is a GPU to use, as far as can be told without loading or initialising anything.
  bool are_present();
  // The same, for a program that asks: it loads the driver, to be sure that there is one.
  bool are_usable() noexcept;
  // Errs towards yes, for a program that has loaded a driver.
  bool may_come_into_use();
  // These two load the library, and throw if they cannot.
  Driver& driver();
  Nccl& nccl();

 private:
  Driver* driver_if_loaded();
  DeviceMemory* memory_at(const void* address);
  Gpu& gpu(int ordinal);

  LibraryLoadWatcher load_watcher_;  // Disarmed for good once there is a driver.
  std::unique_ptr<Driver> driver_;
  bool is_driver_unusable_ = false;
  std::unique_ptr<Nccl> nccl_;
  std::exception_ptr why_no_nccl_;
  std::map<int, Gpu> gpus_;
};

}  // namespace troupe::device
