// Memory for the program that its peers on the node can map, so that a message takes one copy.
#pragma once

#include <atomic>
#include <cstddef>
#include <cstdint>
#include <deque>
#include <map>
#include <mutex>
#include <span>

#include "transport/shm/mapping.h"

namespace troupe::shm {

// *Blocks* are whole pages of one sparse file. Any thread may call it, without the engine's lock.
class Heap {
 public:
  // A smaller message is always quicker through the bounce buffers.
  static constexpr std::size_t fewest_bytes = 32768;

  Heap() = default;
  Heap(const Heap&) = delete;
  Heap& operator=(const Heap&) = delete;
  ~Heap();

  const Descriptor& memory();
  // It begins on a page. Null if it is too small or there is no room; ordinary memory will do.
  void* allocate(std::size_t bytes);
  std::size_t bytes_in_use() const { return bytes_in_use_.load(std::memory_order_relaxed); }
  // Returns false if the memory is not from here.
  bool release(void* address);
  // Where the bytes are in the file, or `nowhere`.
  std::uint64_t offset_of(std::span<const std::byte> bytes);

  // For when a peer may yet write to a block: none that is in use now will be used again.
  void retire_blocks_in_use();

  // A forked child gets copies of the blocks, as it does of any other memory.
  void prepare_to_fork();
  void resume_in_parent();
  void resume_in_child();

 private:
  struct Block {
    std::byte* address;
    std::size_t bytes;
    std::uint64_t offset;  // Nowhere, once the block is no longer shared.
    void* copy = nullptr;  // During a fork.
  };

  void open();
  std::uint64_t find_gap(std::size_t bytes) const;
  void fill_copy(const Block& block) const;
  void copy_pages_in_use(const Block& block, std::size_t from) const;
  void destroy(const Block& block);

  std::mutex mutex_;
  Descriptor memory_;
  std::size_t capacity_ = 0;
  std::map<std::uint64_t, std::size_t> taken_;  // Sizes, by offset.
  std::map<const std::byte*, Block> in_use_;
  std::deque<Block> spares_;  // The latest first. Their pages are mapped already, by peers too.
  std::size_t spare_bytes_ = 0;
  std::atomic<std::size_t> bytes_in_use_ = 0;
};

// Another process's heap, of which as much is mapped as has been needed.
class HeapView {
 public:
  explicit HeapView(const Descriptor& memory);

  // Maps up to `end`, which may move the view. Returns false if there is no room.
  bool reach(std::uint64_t end);
  std::byte* at(std::uint64_t offset) const { return mapping_.get() + offset; }

 private:
  Mapping<std::byte> mapping_;
};

}  // namespace troupe::shm
