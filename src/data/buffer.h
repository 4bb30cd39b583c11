#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <span>

#include "data/kernels.h"

namespace troupe {

class DeviceMemory;
class Layout;

// Address arithmetic that is defined for MPI_BOTTOM, a null base with absolute displacements.
inline std::byte* displaced(const void* base, std::ptrdiff_t displacement) {
  return reinterpret_cast<std::byte*>(reinterpret_cast<std::uintptr_t>(base) +
                                      static_cast<std::uintptr_t>(displacement));
}

// A view of memory as the sequence of its packed bytes. Everything below the entry points moves
// these, so ranks may lay out the same message differently, and any byte can begin a slice.
// A view of data to be sent is never written through.
class Buffer {
 public:
  Buffer() = default;
  Buffer(const void* data, std::size_t bytes) : base_(displaced(data, 0)), size_(bytes) {}
  Buffer(std::span<const std::byte> bytes) : Buffer(bytes.data(), bytes.size()) {}
  Buffer(std::span<std::byte> bytes) : Buffer(bytes.data(), bytes.size()) {}
  // `count` items, `stride` apart. The layout must outlive the view.
  Buffer(const void* base, std::size_t count, std::ptrdiff_t stride, const Layout& layout);
  // Member by member. The default copy uses wide loads, which stall behind recent narrow stores.
  // NOLINTBEGIN(modernize-use-equals-default)
  Buffer(const Buffer& other)
      : base_(other.base_),
        size_(other.size_),
        layout_(other.layout_),
        device_(other.device_),
        stride_(other.stride_),
        skipped_(other.skipped_) {}
  Buffer& operator=(const Buffer& other) {  // NOLINT(bugprone-unhandled-self-assignment)
    base_ = other.base_;
    size_ = other.size_;
    layout_ = other.layout_;
    device_ = other.device_;
    stride_ = other.stride_;
    skipped_ = other.skipped_;
    return *this;
  }
  // NOLINTEND(modernize-use-equals-default)

  std::size_t size() const { return size_; }
  bool empty() const { return size_ == 0; }
  bool is_contiguous() const { return layout_ == nullptr; }
  // Its kind of memory, or null for the host's.
  DeviceMemory* device_memory() const { return device_; }

  bool is_host_contiguous() const { return layout_ == nullptr && device_ == nullptr; }
  // Only for a contiguous buffer.
  std::byte* data() const { return base_; }
  std::span<std::byte> bytes() const { return {base_, size_}; }

  // What it was made from. A contiguous view has no layout, and its base is its first byte.
  std::byte* base() const { return base_; }
  const Layout* layout() const { return layout_; }
  std::ptrdiff_t item_stride() const { return stride_; }
  std::size_t skipped_bytes() const { return skipped_; }

  // The same pattern of bytes, further on in memory.
  Buffer displaced_by(std::ptrdiff_t displacement) const {
    Buffer view = *this;
    view.base_ = displaced(base_, displacement);
    return view;
  }
  // The same view, in the given kind of memory.
  Buffer in(DeviceMemory* memory) const {
    Buffer view = *this;
    view.device_ = memory;
    return view;
  }

  // `count` runs of `bytes`, which begin `stride` apart.
  struct Runs {
    std::byte* first;
    std::size_t count;
    std::ptrdiff_t stride;
    std::size_t bytes;
  };
  // In packed order. None is empty.
  void for_each_run(const std::function<void(const Runs&)>& visit) const;
  // Whether its layout is made of addresses, which may then be in unlike kinds of memory.
  bool is_absolute() const { return base_ == nullptr && layout_ != nullptr; }

  Buffer slice(std::size_t offset, std::size_t bytes) const {
    Buffer part = *this;
    part.size_ = bytes;
    if (is_contiguous()) {
      part.base_ = displaced(base_, static_cast<std::ptrdiff_t>(offset));
    } else {
      part.skipped_ += offset;
    }
    return part;
  }
  // As much of that slice as lies inside the buffer.
  Buffer clipped_slice(std::size_t offset, std::size_t most_bytes) const {
    return offset < size_ ? slice(offset, std::min(most_bytes, size_ - offset)) : Buffer();
  }

  // Packs the bytes from `offset` on into all of `packed`.
  void read(std::size_t offset, std::span<std::byte> packed) const {
    if (!is_host_contiguous()) return read_indirectly(offset, packed);
    copy_bytes(packed.data(), base_ + offset, packed.size());
  }

  // Unpacks all of `packed` into the bytes from `offset` on. Device memory is certain to hold them
  // only once the view's last byte has been written.
  void write(std::size_t offset, std::span<const std::byte> packed) const {
    if (!is_host_contiguous()) return write_indirectly(offset, packed);
    copy_bytes(base_ + offset, packed.data(), packed.size());
  }

  bool operator==(const Buffer&) const = default;

 private:
  void read_indirectly(std::size_t offset, std::span<std::byte> packed) const;
  void write_indirectly(std::size_t offset, std::span<const std::byte> packed) const;

  std::byte* base_ = nullptr;
  std::size_t size_ = 0;
  const Layout* layout_ = nullptr;
  DeviceMemory* device_ = nullptr;
  std::ptrdiff_t stride_ = 0;
  std::size_t skipped_ = 0;
};

// Copies all of `from` to the start of `to`, whatever their layouts and kinds of memory.
// Does nothing if they are the same view.
void copy(const Buffer& from, const Buffer& to);

}  // namespace troupe
