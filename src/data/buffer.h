#pragma once

#include <cstddef>
#include <cstdint>
#include <span>

#include "data/kernels.h"

namespace troupe {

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

  std::size_t size() const { return size_; }
  bool is_contiguous() const { return layout_ == nullptr; }
  // Only for a contiguous buffer.
  std::byte* data() const { return base_; }
  std::span<std::byte> bytes() const { return {base_, size_}; }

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

  // Packs the bytes from `offset` on into all of `packed`.
  void read(std::size_t offset, std::span<std::byte> packed) const {
    if (!is_contiguous()) return read_scattered(offset, packed);
    copy_bytes(packed.data(), base_ + offset, packed.size());
  }

  // Unpacks all of `packed` into the bytes from `offset` on.
  void write(std::size_t offset, std::span<const std::byte> packed) const {
    if (!is_contiguous()) return write_scattered(offset, packed);
    copy_bytes(base_ + offset, packed.data(), packed.size());
  }

  bool operator==(const Buffer&) const = default;

 private:
  void read_scattered(std::size_t offset, std::span<std::byte> packed) const;
  void write_scattered(std::size_t offset, std::span<const std::byte> packed) const;

  std::byte* base_ = nullptr;
  std::size_t size_ = 0;
  const Layout* layout_ = nullptr;
  std::ptrdiff_t stride_ = 0;
  std::size_t skipped_ = 0;
};

// Copies all of `from` to the start of `to`. Does nothing if they are the same view.
void copy(const Buffer& from, const Buffer& to);

}  // namespace troupe
