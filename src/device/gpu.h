#pragma once

#include <deque>
#include <memory>
#include <vector>

#include "data/buffer.h"
#include "device/driver.h"
#include "device/staging.h"
#include "memory/arena.h"
#include "memory/device_memory.h"

namespace troupe::device {

// One of this process's GPUs, with the streams, pinned memory and scratch memory that Troupe keeps
// for it. They are all made at the start and never freed, because CUDA's calls to allocate and free
// may wait for running kernels, and an NCCL kernel may be waiting for this process.
class Gpu {
 public:
  // Makes the GPU's context the current one, and then restores the caller's.
  class Current {
   public:
    explicit Current(const Gpu& gpu) : driver_(gpu.driver_) { driver_.push(gpu.context_); }
    Current(const Current&) = delete;
    Current& operator=(const Current&) = delete;
    ~Current() { driver_.pop(); }
    Driver* operator->() const { return &driver_; }

   private:
    Driver& driver_;
  };

  // The kind of a Buffer that is in this GPU's memory, or in managed memory.
  class Memory final : public DeviceMemory {
   public:
    Memory(Gpu& gpu, bool is_resident) : gpu(gpu), is_resident(is_resident) {}
    // Null for host memory.
    static const Memory* of(const Buffer& buffer) {
      return static_cast<const Memory*>(buffer.device_memory());
    }

    std::byte* allocate(std::size_t bytes) override { return gpu.scratch_.allocate(bytes); }
    void release(std::span<std::byte> block) noexcept override {
      gpu.scratch_.release(block.data());
    }
    void pack(const Buffer& from, std::span<std::byte> packed) override;
    void unpack(const Buffer& to, std::span<const std::byte> packed, bool is_last) override;
    void copy(const Buffer& from, const Buffer& to) override;
    // Troupe has no CUDA kernels, so `reduce` goes through the host.
    bool has_kernel_for(const Reduction& /*reduction*/) const override { return false; }
    void reduce(const Reduction& reduction, const Buffer& left, const Buffer& right,
                const Buffer& result) override;

    Gpu& gpu;
    bool is_resident;

   private:
    std::deque<StagingBuffer> writes_;  // Under way.
  };

  Gpu(Driver& driver, int ordinal);
  Gpu(const Gpu&) = delete;
  Gpu& operator=(const Gpu&) = delete;

  std::uint64_t identity() const { return identity_; }
  Memory& memory(bool is_resident) { return is_resident ? resident_ : managed_; }
  // For NCCL. Copies have a stream of their own, so that they never queue behind a late peer.
  Stream nccl_stream() const { return nccl_stream_; }

  // Both are contiguous.
  void start_copy(const Buffer& from, const Buffer& to, Stream stream);
  // Holds `stream` until all that is now on `other` has run.
  void order_after(Stream stream, Stream other);

 private:
  friend Event;
  friend StagingBuffer;

  Driver& driver_;
  std::uint64_t identity_;
  Context context_;
  Stream copy_stream_ = nullptr;
  Stream nccl_stream_ = nullptr;
  std::vector<std::byte*> spare_chunks_;
  std::vector<EventHandle> spare_events_;
  Arena scratch_;
  Memory resident_{*this, true};
  Memory managed_{*this, false};
};

}  // namespace troupe::device
