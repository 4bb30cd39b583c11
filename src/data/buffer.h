#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <span>

#include "data/kernels.h"

namespace troupe {

class Buffer;
class Layout;

// Memory that the CPU must not touch, such as a GPU's. Each function takes whole views.
class ForeignMemory {
 public:
  virtual void read(const Buffer& from, std::span<std::byte> packed) = 0;
  // Unless it is the last of a series, the bytes may still be on their way when this returns.
  virtual void write(const Buffer& to, std::span<const std::byte> packed, bool is_last) = 0;
  // Both are contiguous and foreign.
  virtual void copy(const Buffer& from, const Buffer& to) = 0;

 protected:
  ~ForeignMemory() = default;
};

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
  // Member by member: a wide load of narrow stores, as in a plain copy, must wait for them to land.
  // NOLINTBEGIN(modernize-use-equals-default)
  Buffer(const Buffer& other)
      : base_(other.base_),
        size_(other.size_),
        layout_(other.layout_),
        foreign_(other.foreign_),
        stride_(other.stride_),
        skipped_(other.skipped_) {}
  // NOLINTEND(modernize-use-equals-default)
  Buffer& operator=(const Buffer&) = default;

  std::size_t size() const { return size_; }
  bool is_contiguous() const { return layout_ == nullptr; }
  // Null for ordinary memory.
  ForeignMemory* foreign_memory() const { return foreign_; }
  // Contiguous, and within the CPU's reach.
  bool is_plain() const { return layout_ == nullptr && foreign_ == nullptr; }
  // Only for a contiguous buffer.
  std::byte* data() const { return base_; }
  std::span<std::byte> bytes() const { return {base_, size_}; }

  // The same view, of memory that has turned out to be foreign.
  Buffer in(ForeignMemory* memory) const {
    Buffer view = *this;
    view.foreign_ = memory;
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
    if (!is_plain()) return read_indirectly(offset, packed);
    copy_bytes(packed.data(), base_ + offset, packed.size());
  }

  // Unpacks all of `packed` into the bytes from `offset` on. Foreign memory is certain to hold them
  // only once the view's last byte has been written.
  void write(std::size_t offset, std::span<const std::byte> packed) const {
    if (!is_plain()) return write_indirectly(offset, packed);
    copy_bytes(base_ + offset, packed.data(), packed.size());
  }

  bool operator==(const Buffer&) const = default;

 private:
  void read_indirectly(std::size_t offset, std::span<std::byte> packed) const;
  void write_indirectly(std::size_t offset, std::span<const std::byte> packed) const;

  std::byte* base_ = nullptr;
  std::size_t size_ = 0;
  const Layout* layout_ = nullptr;
  ForeignMemory* foreign_ = nullptr;
  std::ptrdiff_t stride_ = 0;
  std::size_t skipped_ = 0;
};

// Copies all of `from` to the start of `to`. Does nothing if they are the same view.
void copy(const Buffer& from, const Buffer& to);

}  // namespace troupe
