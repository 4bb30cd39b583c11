#pragma once

#include <utility>

#include "base/pool.h"
#include "data/buffer.h"
#include "memory/device_memory.h"

namespace troupe {

// Uninitialised working memory of a given kind. If a device has none free it comes from the host's
// pool, which is slower to reach from the device but always correct.
class ScratchBuffer {
 public:
  ScratchBuffer() = default;
  // `kind` is null for host memory.
  ScratchBuffer(Pool& pool, DeviceMemory* kind, std::size_t bytes) : pool_(&pool) {
    if (bytes == 0) return;
    std::byte* block = kind != nullptr ? kind->allocate(bytes) : nullptr;
    if (block != nullptr) {
      kind_ = kind;
    } else {
      block = static_cast<std::byte*>(pool.allocate(bytes));
    }
    bytes_ = {block, bytes};
  }
  ScratchBuffer(ScratchBuffer&& other) noexcept
      : pool_(other.pool_), kind_(other.kind_), bytes_(std::exchange(other.bytes_, {})) {}
  ScratchBuffer& operator=(ScratchBuffer other) noexcept {
    std::swap(pool_, other.pool_);
    std::swap(kind_, other.kind_);
    std::swap(bytes_, other.bytes_);
    return *this;
  }
  ~ScratchBuffer() {
    if (bytes_.empty()) return;
    kind_ != nullptr ? kind_->release(bytes_) : pool_->release(bytes_.data(), bytes_.size());
  }

  // A packed copy of `data`, in the same kind of memory.
  static ScratchBuffer copy_of(Pool& pool, const Buffer& data) {
    ScratchBuffer saved(pool, data.device_memory(), data.size());
    copy(data, saved.buffer());
    return saved;
  }

  bool empty() const { return bytes_.empty(); }
  Buffer buffer() const { return Buffer(bytes_).in(kind_); }

 private:
  Pool* pool_ = nullptr;
  DeviceMemory* kind_ = nullptr;
  std::span<std::byte> bytes_;
};

}  // namespace troupe
