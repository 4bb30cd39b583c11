#pragma once

#include <deque>
#include <memory>
#include <vector>

#include "data/buffer.h"
#include "device/driver.h"
#include "device/stage.h"

namespace troupe::device {

// One of this process's GPUs, with the streams and the pinned memory that Troupe keeps for it. They
// are made at once and never freed: either could wait for an NCCL kernel that waits for us.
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

  // What a Buffer in this GPU's reach is read and written through.
  class Memory final : public ForeignMemory {
   public:
    Memory(Gpu& gpu, bool is_resident) : gpu(gpu), is_resident(is_resident) {}
    // Null for ordinary memory.
    static const Memory* of(const Buffer& buffer) {
      return static_cast<const Memory*>(buffer.foreign_memory());
    }

    void read(const Buffer& from, std::span<std::byte> packed) override;
    void write(const Buffer& to, std::span<const std::byte> packed, bool is_last) override;
    void copy(const Buffer& from, const Buffer& to) override;

    Gpu& gpu;
    bool is_resident;

   private:
    std::deque<Stage> writes_;  // Under way.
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
  friend Mark;
  friend Stage;

  Driver& driver_;
  std::uint64_t identity_;
  Context context_;
  Stream copy_stream_ = nullptr;
  Stream nccl_stream_ = nullptr;
  std::vector<std::byte*> spare_chunks_;
  std::vector<Event> spare_events_;
  Memory resident_{*this, true};
  Memory managed_{*this, false};
};

}  // namespace troupe::device
