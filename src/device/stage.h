// Moving data between a GPU and the host without waiting for it.
#pragma once

#include <memory>
#include <span>

#include "data/buffer.h"
#include "device/driver.h"

namespace troupe::device {

class Gpu;

// A point in a stream, which is done once all before it has run.
class Mark {
 public:
  Mark() = default;  // Done already.
  Mark(Gpu& gpu, Stream stream);

  bool is_done() const;
  Event event() const { return event_.get(); }

 private:
  struct Recycle {
    Gpu* gpu;
    void operator()(Event event) const;
  };
  std::unique_ptr<EventTag, Recycle> event_;
};

// The packed bytes of a piece of any buffer, where the CPU and the network can reach them. For
// plain memory that is the piece itself. For a GPU's it is pinned memory, while some is spare.
class Stage {
 public:
  // The most that can be pinned.
  static constexpr std::size_t chunk_bytes = 1 << 20;

  Stage() = default;
  // To be filled, and then stored.
  explicit Stage(const Buffer& piece);
  static Stage loading(const Buffer& piece);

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
  Mark copied_;
};

}  // namespace troupe::device
