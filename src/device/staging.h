// Moving data between a GPU and the host without waiting for it.
#pragma once

#include <memory>
#include <span>

#include "data/buffer.h"
#include "device/driver.h"

namespace troupe::device {

class Gpu;

// A CUDA event: a point in a stream, which is done once everything before it has run.
class Event {
 public:
  Event() = default;  // Done already.
  Event(Gpu& gpu, Stream stream);

  bool is_done() const;
  EventHandle handle() const { return event_.get(); }

 private:
  struct Recycle {
    Gpu* gpu;
    void operator()(EventHandle event) const;
  };
  std::unique_ptr<EventTag, Recycle> event_;
};

// The packed bytes of a piece of any buffer, where the CPU and the network can reach them. For
// contiguous host memory that is the piece itself. For a GPU's it is pinned memory, while some is
// spare.
class StagingBuffer {
 public:
  // The most that can be pinned.
  static constexpr std::size_t chunk_bytes = 1 << 20;

  StagingBuffer() = default;
  // To be filled, and then stored.
  explicit StagingBuffer(const Buffer& piece);
  static StagingBuffer loading(const Buffer& piece);

  std::span<std::byte> bytes() const { return bytes_; }
  void start_storing();
  // Whether the loading or the storing has finished.
  bool is_done() const { return copied_.is_done(); }

 private:
  struct Release {
    Gpu* lender;  // Null if the memory is from the heap.
    void operator()(std::byte* memory) const;
  };
  void start_copy(bool is_loading);

  Buffer piece_;
  std::unique_ptr<std::byte, Release> memory_;
  std::span<std::byte> bytes_;
  Event copied_;
};

}  // namespace troupe::device
