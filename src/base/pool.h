#pragma once

#include <array>
#include <cstddef>
#include <new>
#include <span>
#include <utility>

#include "base/block_cache.h"

namespace troupe {

// Recycles small blocks, which keeps the allocator off the small-message path: requests, coroutine
// frames and unexpected messages all come from here. Large blocks go through a BlockCache.
// Not thread-safe.
class Pool {
 public:
  Pool() = default;
  Pool(const Pool&) = delete;
  Pool& operator=(const Pool&) = delete;
  ~Pool() {
    for (FreeList& list : free_lists_) {
      while (list.top != nullptr) ::operator delete(std::exchange(list.top, list.top->below));
    }
  }

  // For the standard library.
  template <typename Item>
  struct Allocator {
    using value_type = Item;  // NOLINT(readability-identifier-naming)
    explicit Allocator(Pool& pool) : pool(&pool) {}
    template <typename Other>
    Allocator(const Allocator<Other>& other) : pool(other.pool) {}
    Item* allocate(std::size_t count) {
      return static_cast<Item*>(pool->allocate(count * sizeof(Item)));
    }
    void deallocate(Item* items, std::size_t count) { pool->release(items, count * sizeof(Item)); }
    bool operator==(const Allocator&) const = default;
    Pool* pool;
  };

  void* allocate(std::size_t bytes) {
    if (bytes >= largest) return large_.allocate(bytes);
    FreeList& list = free_lists_[size_class_of(bytes)];
    if (list.top == nullptr) return ::operator new((size_class_of(bytes) + 1) * step);
    --list.count;
    spare_bytes_ -= (size_class_of(bytes) + 1) * step;
    return std::exchange(list.top, list.top->below);
  }

  void release(void* block, std::size_t bytes) {
    if (bytes >= largest) return large_.release(block, bytes);
    if (free_lists_[size_class_of(bytes)].count * (bytes + step) >= bytes_per_list &&
        spare_bytes_ >= bytes_for_bursts) {
      ::operator delete(block);
      return;
    }
    FreeList& list = free_lists_[size_class_of(bytes)];
    ++list.count;
    spare_bytes_ += (size_class_of(bytes) + 1) * step;
    list.top = new (block) Spare{list.top};
  }

 private:
  static constexpr std::size_t step = 64;
  static constexpr std::size_t largest = 4096;
  // Each free list may keep `bytes_per_list`, and more until all together hold `bytes_for_bursts`.
#ifdef __SANITIZE_ADDRESS__
  static constexpr std::size_t bytes_per_list = 0;  // Recycling would hide use after free.
#else
  static constexpr std::size_t bytes_per_list = 65536;
#endif
  static constexpr std::size_t bytes_for_bursts = 48 * bytes_per_list;

  static std::size_t size_class_of(std::size_t bytes) {
    return bytes == 0 ? 0 : (bytes - 1) / step;
  }

  struct Spare {
    Spare* below;
  };
  struct FreeList {
    Spare* top = nullptr;
    std::size_t count = 0;
  };
  std::array<FreeList, largest / step> free_lists_{};
  std::size_t spare_bytes_ = 0;
  BlockCache large_;
};

// Uninitialised working memory from a pool.
class Scratch {
 public:
  Scratch() = default;
  Scratch(Pool& pool, std::size_t bytes)
      : pool_(&pool),
        bytes_(bytes == 0 ? nullptr : static_cast<std::byte*>(pool.allocate(bytes)), bytes) {}
  Scratch(Scratch&& other) noexcept : pool_(other.pool_), bytes_(std::exchange(other.bytes_, {})) {}
  Scratch& operator=(Scratch other) noexcept {
    std::swap(pool_, other.pool_);
    std::swap(bytes_, other.bytes_);
    return *this;
  }
  ~Scratch() {
    if (!bytes_.empty()) pool_->release(bytes_.data(), bytes_.size());
  }

  std::span<std::byte> bytes() const { return bytes_; }

 private:
  Pool* pool_ = nullptr;
  std::span<std::byte> bytes_;
};

}  // namespace troupe
