#include <numeric>

#include "base/block_cache.h"
#include "memory/arena.h"
#include "memory/opaque_memory.h"
#include "memory/scratch_buffer.h"

namespace troupe::testing {
namespace {

TEST(Memory, ScratchIsOfTheGivenKindUnlessThatIsFull) {
  Pool pool;
  OpaqueMemory kind;
  EXPECT_EQ(ScratchBuffer(pool, &kind, 100).buffer().device_memory(), &kind);
  kind.is_full = true;
  EXPECT_TRUE(ScratchBuffer(pool, &kind, 100).buffer().is_host_contiguous());
}

TEST(Memory, ReducesOperandsOfDifferentKinds) {
  OpaqueMemory kind;
  std::vector<int> left(700'001);  // Several pieces, and a part of one.
  std::iota(left.begin(), left.end(), 0);
  std::vector<int> right(left.size(), 5);
  const Buffer hidden = kind.hide(std::as_bytes(std::span(right)));
  reduce(predefined_reduction(ReduceOp::sum, Element::c_int), std::as_bytes(std::span(left)),
         hidden, hidden);
  std::iota(left.begin(), left.end(), 5);
  EXPECT_TRUE(right == left);
}

TEST(Memory, AnArenaReusesGapsAndSaysWhenItIsFull) {
  std::array<std::byte, 1024> range{};
  Arena arena(range);
  std::byte* first = arena.allocate(1);
  EXPECT_EQ(arena.allocate(512), first + 256);
  EXPECT_EQ(arena.allocate(257), nullptr);
  arena.release(first);
  EXPECT_EQ(arena.allocate(257), nullptr);
  EXPECT_EQ(arena.allocate(256), first);
  EXPECT_EQ(arena.allocate(256), first + 768);
}

#ifndef __SANITIZE_ADDRESS__
TEST(Memory, LargeBlocksAreReusedWithinABound) {
  BlockCache cache;
  constexpr std::size_t bytes = 4 << 20;
  void* block = cache.allocate(bytes);
  cache.release(block, bytes);
  EXPECT_EQ(cache.cached_bytes(), bytes);
  EXPECT_EQ(cache.allocate(bytes - 8), block);
  for (std::size_t other = 1 << 20; other <= 2 * bytes; other += 1 << 20) {
    cache.release(cache.allocate(other), other);
    EXPECT_LE(cache.cached_bytes() + bytes, BlockCache::most_bytes);
  }
  cache.release(block, bytes - 8);
}
#endif

}  // namespace
}  // namespace troupe::testing
