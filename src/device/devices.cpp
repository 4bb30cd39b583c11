#include "device/devices.h"

#include <unistd.h>

#include <cstdlib>

#include "base/error.h"
#include "base/log.h"

namespace troupe::device {
namespace {

// CUDA ignores the list from the first entry that is not a number, a GPU's UUID or a MIG instance.
bool are_all_hidden() {
  const char* list = std::getenv("CUDA_VISIBLE_DEVICES");
  return list != nullptr && std::string_view("0123456789GM").find(*list) == std::string_view::npos;
}

}  // namespace

Driver* Devices::driver_if_loaded() {
  if (driver_ || !load_watcher_.has_seen_load()) return driver_.get();
  load_watcher_.arm();  // First, so that a driver that another thread loads now is not missed.
  try {
    if (!is_driver_unusable_) driver_ = Driver::open(Driver::Loading::only_if_loaded);
  } catch (const Error& error) {
    is_driver_unusable_ = true;
    if (error.error_class() != ErrorClass::unsupported)
      log_line(fmt::format("warning: device buffers will not work, because {}", error.what()));
  }
  if (driver_) load_watcher_.disarm();
  return driver_.get();
}

Driver& Devices::driver() {
  if (!driver_) driver_ = Driver::open(Driver::Loading::if_need_be);
  load_watcher_.disarm();
  return *driver_;
}

Nccl& Devices::nccl() {
  try {
    if (!nccl_ && !why_no_nccl_) nccl_ = Nccl::load();
  } catch (const Error&) {
    why_no_nccl_ = std::current_exception();
  }
  if (!nccl_) std::rethrow_exception(why_no_nccl_);
  return *nccl_;
}

bool Devices::are_present() {
  if (const auto count = driver_if_loaded() ? driver_->count_gpus() : std::nullopt)
    return *count > 0;
  return is_built_in() && !are_all_hidden() &&
         (access("/dev/nvidiactl", F_OK) == 0 || access("/dev/dxg", F_OK) == 0);
}

bool Devices::may_come_into_use() { return are_present() || (driver_ && !are_all_hidden()); }

bool Devices::are_usable() noexcept {
  try {
    driver();
    return are_present();
  } catch (const std::exception&) {
    return false;
  }
}

Gpu& Devices::gpu(int ordinal) {
  return gpus_.try_emplace(ordinal, *driver_, ordinal).first->second;
}

Gpu* Devices::current_gpu() {
  const std::optional<int> ordinal = driver_if_loaded() ? driver_->current_gpu() : std::nullopt;
  return ordinal ? &gpu(*ordinal) : nullptr;
}

DeviceMemory* Devices::memory_at(const void* address) {
  const auto location = address != nullptr ? driver_->locate(address) : std::nullopt;
  return location ? &gpu(location->gpu).memory(location->is_resident) : nullptr;
}

Buffer Devices::locate(const Buffer& buffer) {
  if (driver_if_loaded() == nullptr) return buffer;
  if (buffer.is_contiguous()) return buffer.in(memory_at(buffer.data()));
  // CUDA can copy from any mixture of memories, so one run on a GPU decides for all.
  DeviceMemory* memory = nullptr;
  const auto look_at = [&](const Buffer::Runs& runs) {
    if (memory == nullptr) memory = memory_at(runs.first);
  };
  if (buffer.is_absolute()) {
    buffer.for_each_run(look_at);
  } else {
    for (const std::size_t end : {std::size_t{0}, buffer.size() - 1})
      buffer.slice(end, 1).for_each_run(look_at);
  }
  return buffer.in(memory);
}

}  // namespace troupe::device
