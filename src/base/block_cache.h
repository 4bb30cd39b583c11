#pragma once

#include <cstddef>
#include <vector>

namespace troupe {

// Keeps a few large blocks for reuse. The C library returns such blocks to the kernel, so without
// this every large reduction would fault in fresh pages. Not thread-safe.
class BlockCache {
 public:
  // Blocks are kept only while they, and those in use, come to no more than this.
  static constexpr std::size_t most_bytes = 24 << 20;

  BlockCache() = default;
  BlockCache(const BlockCache&) = delete;
  BlockCache& operator=(const BlockCache&) = delete;
  ~BlockCache();

  void* allocate(std::size_t bytes);
  void release(void* block, std::size_t bytes);
  std::size_t cached_bytes() const { return cached_bytes_; }

 private:
  struct Block {
    void* address;
    std::size_t bytes;
  };
  void trim();

  std::vector<Block> cached_;  // Oldest first.
  std::size_t cached_bytes_ = 0;
  std::size_t used_bytes_ = 0;
};

}  // namespace troupe
