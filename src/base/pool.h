#pragma once

#include <array>
#include <cstddef>
#include <new>
#include <span>
#include <utility>

namespace troupe {

// Recycles small blocks, which keeps the allocator off the small-message path: requests, coroutine
// frames and early messages all come from here. Not thread-safe.
class Pool {
 public:
  Pool() = default;
  Pool(const Pool&) = delete;
  Pool& operator=(const Pool&) = delete;
  ~Pool() {
    for (Shelf& shelf : shelves_) {
      while (shelf.top != nullptr) ::operator delete(std::exchange(shelf.top, shelf.top->below));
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
    if (bytes >= largest) return ::operator new(bytes);
    Shelf& shelf = shelves_[shelf_for(bytes)];
    if (shelf.top == nullptr) return ::operator new((shelf_for(bytes) + 1) * step);
    --shelf.count;
    spare_bytes_ -= (shelf_for(bytes) + 1) * step;
    return std::exchange(shelf.top, shelf.top->below);
  }

  void release(void* block, std::size_t bytes) {
    if (bytes >= largest || (shelves_[shelf_for(bytes)].count * (bytes + step) >= bytes_a_shelf &&
                             spare_bytes_ >= bytes_for_bursts)) {
      ::operator delete(block);
      return;
    }
    Shelf& shelf = shelves_[shelf_for(bytes)];
    ++shelf.count;
    spare_bytes_ += (shelf_for(bytes) + 1) * step;
    shelf.top = new (block) Spare{shelf.top};
  }

 private:
  static constexpr std::size_t step = 64;
  static constexpr std::size_t largest = 4096;
  // Each shelf may keep the first, and more until all of them together hold the second.
#ifdef __SANITIZE_ADDRESS__
  static constexpr std::size_t bytes_a_shelf = 0;  // Recycling would hide use after free.
#else
  static constexpr std::size_t bytes_a_shelf = 65536;
#endif
  static constexpr std::size_t bytes_for_bursts = 48 * bytes_a_shelf;

  static std::size_t shelf_for(std::size_t bytes) { return bytes == 0 ? 0 : (bytes - 1) / step; }

  struct Spare {
    Spare* below;
  };
  struct Shelf {
    Spare* top = nullptr;
    std::size_t count = 0;
  };
  std::array<Shelf, largest / step> shelves_{};
  std::size_t spare_bytes_ = 0;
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
