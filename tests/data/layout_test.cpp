#include "data/layout.h"

#include <gtest/gtest.h>

#include <random>

#include "data/datatype.h"
#include "data/description.h"
#include "support/cluster.h"

namespace troupe::testing {
namespace {

// A layout, and the model of it: the displacement of every byte.
struct Modelled {
  std::shared_ptr<Layout> layout = std::make_shared<Layout>();
  std::vector<std::ptrdiff_t> bytes;
};

Modelled random_layout(std::mt19937& random, int depth) {
  const auto between = [&](int low, int high) {
    return std::uniform_int_distribution(low, high)(random);
  };
  Modelled result;
  for (int piece = between(1, 2); piece > 0; --piece) {
    const int displacement = between(-2, 2) * 4;
    if (depth == 0) {
      const int size = between(0, 5) * 4;
      result.layout->append_run(displacement, static_cast<std::size_t>(size));
      for (int byte = 0; byte < size; ++byte) result.bytes.push_back(displacement + byte);
      continue;
    }
    const Modelled inner = random_layout(random, depth - 1);
    const int count = between(0, 3);
    const auto stride =
        between(0, 1) == 0 ? std::ssize(inner.bytes) : between(-8, 8) * std::ptrdiff_t{4};
    result.layout->append(displacement, static_cast<std::size_t>(count), stride, inner.layout);
    for (int item = 0; item < count; ++item) {
      for (const std::ptrdiff_t byte : inner.bytes)
        result.bytes.push_back(displacement + item * stride + byte);
    }
  }
  return result;
}

TEST(Layout, PacksAndUnpacksFromAnyByteAsTheModelDoes) {
  constexpr std::ptrdiff_t origin = 16384;
  for (unsigned seed = 0; seed < 2000; ++seed) {
    std::mt19937 random(seed);
    const Modelled item = random_layout(random, static_cast<int>(seed % 4));
    // Many items that do not overlap are copied a member at a time, in batches.
    const auto [count, stride] = std::array<std::pair<std::size_t, std::ptrdiff_t>, 5>{
        {{3, 24}, {20, 24}, {30, 400}, {30, -400}, {100, 120}}}[seed % 5];
    std::vector<std::byte> memory = pattern(1, 32768);
    const Buffer whole(memory.data() + origin, count, stride, *item.layout);
    ASSERT_EQ(whole.size(), count * item.bytes.size());
    const std::size_t first = random() % (whole.size() + 1);
    const Buffer part = whole.slice(first, random() % (whole.size() - first + 1));

    const std::vector<std::byte> fresh = pattern(2, part.size());
    std::vector<std::byte> expected_memory = memory;
    std::vector<std::byte> expected_packed;
    for (std::size_t index = first; index < first + part.size(); ++index) {
      const auto at = static_cast<std::size_t>(
          origin + static_cast<std::ptrdiff_t>(index / item.bytes.size()) * stride +
          item.bytes[index % item.bytes.size()]);
      expected_packed.push_back(memory[at]);
      expected_memory[at] = fresh[index - first];
    }
    std::vector<std::byte> packed(part.size());
    part.read(0, packed);
    ASSERT_EQ(packed, expected_packed) << "seed " << seed;
    part.write(0, fresh);
    ASSERT_EQ(memory, expected_memory) << "seed " << seed;
  }
}

std::vector<std::ptrdiff_t> offsets_in(const Buffer& view) {
  std::vector<std::ptrdiff_t> offsets;
  for_each_stretch(view, [&](const Stretch& each) {
    for (std::size_t run = 0; run < each.count; ++run) {
      for (auto byte = each.offset_of(run); byte < each.end_of(run); ++byte)
        offsets.push_back(byte);
    }
  });
  return offsets;
}

TEST(Layout, IsDescribedToAnotherProcessAsTheModelHasIt) {
  constexpr std::ptrdiff_t stride = -24;
  for (unsigned seed = 0; seed < 2000; ++seed) {
    std::mt19937 random(seed);
    const Modelled item = random_layout(random, static_cast<int>(seed % 4));
    std::vector<std::ptrdiff_t> expected;
    for (int index = 0; index < 3; ++index) {
      for (const std::ptrdiff_t byte : item.bytes) expected.push_back(index * stride + byte);
    }
    if (expected.empty()) continue;
    const Buffer whole(nullptr, 3, stride, *item.layout);
    ASSERT_EQ(span_of_items(whole).lower, std::ranges::min(expected)) << "seed " << seed;
    ASSERT_EQ(span_of_items(whole).upper, std::ranges::max(expected) + 1) << "seed " << seed;

    expected.resize(1 + random() % expected.size());
    const Buffer part = whole.slice(0, expected.size());
    const DescribedView copy(placement_of(part), describe(part));
    ASSERT_EQ(offsets_in(copy.at(nullptr)), expected) << "seed " << seed;
  }
}

TEST(Layout, IsDescribedOnceHoweverOftenItIsUsed) {
  auto record = std::make_shared<Layout>();
  record->append_run(0, 4);
  record->append_run(8, 8);
  EXPECT_EQ(describe({nullptr, 1'000'000, 16, *record}).size(), 2);
  Layout blocks;
  for (std::ptrdiff_t block = 0; block < 10; ++block) blocks.append(block * 1000, 50, 16, record);
  EXPECT_EQ(describe({nullptr, 1000, 10'000, blocks}).size(), 2 + 10);
}

TEST(Layout, PacksManyShortRunsAndLeavesTheGaps) {
  constexpr std::size_t count = 301;
  for (std::size_t run = 2; run <= 24; run += 2) {
    for (std::size_t stride = run + 2; stride <= 40; stride += 2) {
      Layout layout;
      layout.append_runs(1, count, static_cast<std::ptrdiff_t>(stride), run);
      std::vector<std::byte> memory = pattern(1, 1 + (count - 1) * stride + run);
      const std::vector<std::byte> fresh = pattern(2, count * run);
      std::vector<std::byte> expected_memory = memory;
      std::vector<std::byte> expected_packed = fresh;
      for (std::size_t index = 0; index < fresh.size(); ++index)
        std::swap(expected_packed[index], expected_memory[1 + index / run * stride + index % run]);
      const Buffer view(memory.data(), 1, 0, layout);
      std::vector<std::byte> packed(view.size());
      view.read(0, packed);
      ASSERT_EQ(packed, expected_packed) << run << " in " << stride;
      view.write(0, fresh);
      ASSERT_EQ(memory, expected_memory) << run << " in " << stride;
    }
  }
}

TEST(Layout, StaysAsSmallAsItsDescription) {
  auto run = std::make_shared<Layout>();
  run->append_run(0, 8);
  auto column = std::make_shared<Layout>();
  column->append(0, 1'000'000, 16, run);
  Layout columns;
  columns.append(0, 1'000'000, 16'000'000, column);
  ASSERT_EQ(columns.pieces().size(), 1);
  EXPECT_EQ(columns.pieces()[0].count, 1'000'000'000'000);
  EXPECT_EQ(columns.pieces()[0].inner, nullptr);
}

TEST(Datatype, LaysOutPairsAsCDoes) {
  struct ShortInt {
    short value;
    int location;
  };
  const std::array<ShortInt, 2> pairs{{{1, 2}, {3, 4}}};
  std::array<ShortInt, 2> copies{};
  const Datatype type(Element::short_int);
  EXPECT_EQ(type.size(), sizeof(short) + sizeof(int));
  EXPECT_EQ(type.extent(), sizeof(ShortInt));
  copy(type.view(pairs.data(), 2), type.view(copies.data(), 2));
  EXPECT_EQ(copies[1].value, 3);
  EXPECT_EQ(copies[1].location, 4);
}

}  // namespace
}  // namespace troupe::testing
