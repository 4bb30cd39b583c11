#include "data/kernels.h"

#include <cmath>
#include <random>

#include "data/bulk_copy.h"
#include "data/reduction.h"
#include "data/unusual_floats.h"
#include "data/wide_vectors.h"
#include "support/cluster.h"
#include "support/errors.h"

namespace troupe::testing {
namespace {

std::vector<VectorKernels> every_set() {
  std::vector<VectorKernels> sets{
      {"imitated 512-bit vectors", wide::copy, wide::stream, wide::find}};
  std::ranges::copy(usable_vector_kernels(), std::back_inserter(sets));
  return sets;
}

TEST(Kernels, CopyEverySizeAtEveryAlignmentAndNoMore) {
  const std::vector<std::byte> source = pattern(1, 1200);
  std::vector<decltype(VectorKernels::copy)> copies{copy_bytes};
  for (const VectorKernels& set : every_set()) copies.push_back(set.copy);
  for (const auto copy : copies) {
    for (std::size_t size = 0; size < 1100; ++size) {
      const std::size_t offset = size * 7 % 64;
      std::vector<std::byte> target(source.size());
      std::vector<std::byte> expected = target;
      std::copy_n(source.data() + 3, size, expected.data() + offset);
      copy(target.data() + offset, source.data() + 3, size);
      ASSERT_EQ(target, expected) << size;
    }
  }
}

TEST(Kernels, CopyInBulkAtEveryAlignmentAndNoMore) {
  const std::vector<std::byte> source = pattern(1, least_bulk_bytes + 8192);
  for (std::size_t offset = 0; offset < 4096; offset += 13) {
    const std::size_t size = least_bulk_bytes - 2 + offset % 101;
    std::vector<std::byte> target(source.size());
    std::vector<std::byte> expected = target;
    std::copy_n(source.data() + 3, size, expected.data() + offset);
    copy_whole(target.data() + offset, source.data() + 3, size);
    ASSERT_EQ(target, expected) << offset;
  }
}

TEST(Kernels, OverwriteLinesOfEverySizeAndNoMore) {
  const std::vector<std::byte> source = pattern(1, 400);
  for (std::size_t size = 0; size < 300; ++size) {
    std::vector<std::byte> target(source.size());
    std::vector<std::byte> expected = target;
    std::copy_n(source.data() + 3, size, expected.data() + size % 67);
    overwrite_lines(target.data() + size % 67, source.data() + 3, size);
    ASSERT_EQ(target, expected) << size;
  }
}

TEST(Kernels, StreamEverySizeAndNoMore) {
  const std::vector<std::byte> source = pattern(1, 400);
  for (const VectorKernels& set : every_set()) {
    for (std::size_t size = 0; size < 300; ++size) {
      alignas(64) std::array<std::byte, 400> target{};
      std::array<std::byte, 400> expected{};
      const std::size_t offset = size * 7 % 64;
      std::copy_n(source.data() + 3, size, expected.data() + offset);
      set.stream(target.data() + offset, source.data() + 3, size);
      ASSERT_EQ(target, expected) << size;
    }
  }
}

TEST(Kernels, GiveTheScalarResultsWithEveryInstructionSet) {
  std::mt19937 random(1);
  // Clearing a bit of each exponent avoids NaN, whose sign may depend on the instruction.
  const auto noise = [&](std::size_t size) {
    std::vector<std::byte> bytes(size);
    for (std::byte& byte : bytes) byte = static_cast<std::byte>(random() & 0xbf);
    return bytes;
  };
  int compared = 0;
  for (const VectorKernels& set : every_set()) {
    for (std::size_t pair = 0; pair < element_count * operation_count; ++pair) {
      const auto element = static_cast<Element>(pair / operation_count);
      const auto operation = static_cast<ReduceOp>(pair % operation_count);
      const Kernel vectors = set.find(operation, element);
      const Kernel scalar = find_scalar_kernel(operation, element);
      if (vectors == nullptr || vectors == scalar) continue;
      for (const std::size_t count : {1U, 7U, 64U, 333U}) {
        const std::size_t bytes = count * facts_of(element).bytes;
        const std::size_t offset = random() % 16;
        const auto right = noise(bytes);
        auto result = noise(offset + bytes + 64);
        auto expected = result;
        scalar(expected.data() + offset, right.data(), expected.data() + offset, bytes);
        vectors(result.data() + offset, right.data(), result.data() + offset, bytes);
        ASSERT_EQ(result, expected)
            << set.name << " " << name_of(operation) << " " << facts_of(element).name;
        ++compared;
      }
    }
  }
  EXPECT_GT(compared, 0);
}

template <typename Short>
void check_every_value() {
  for (unsigned bits = 0; bits < 0xffff; ++bits) {
    const float value = std::bit_cast<Short>(static_cast<std::uint16_t>(bits));
    const float next = std::bit_cast<Short>(static_cast<std::uint16_t>(bits + 1));
    if (std::isnan(value)) {
      ASSERT_TRUE(std::isnan(static_cast<float>(Short(value))));
      continue;
    }
    ASSERT_EQ(std::bit_cast<std::uint16_t>(Short(value)), bits);
    if (!std::isfinite(next) || !std::isfinite(value)) continue;
    ASSERT_EQ(std::bit_cast<std::uint16_t>(Short(value + (next - value) / 2)), bits + bits % 2)
        << "ties go to even";
  }
}

TEST(ShortFloats, RoundToNearestEven) {
  check_every_value<Half>();
  check_every_value<Bfloat>();
  EXPECT_EQ(std::bit_cast<std::uint16_t>(Half(1.0F)), 0x3c00);
  EXPECT_EQ(static_cast<float>(Half(65504.0F)), 65504.0F);
  EXPECT_TRUE(std::isinf(static_cast<float>(Half(65520.0F))));
}

TEST(Reductions, SayWhatATypeTakes) {
  EXPECT_THAT(
      [] { predefined_reduction(ReduceOp::bitwise_and, Element::c_float); },
      fails_with(
          ErrorClass::operation,
          "MPI_BAND does not apply to MPI_FLOAT, which takes MPI_SUM, MPI_PROD, MPI_MIN, MPI_MAX"));
}

}  // namespace
}  // namespace troupe::testing
