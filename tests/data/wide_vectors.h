// The vector loops at AVX-512's width, on an imitation of the few Highway operations that they use.
// So they are tested at that width on any CPU.
#pragma once

#include <gtest/gtest.h>

#include <algorithm>
#include <array>
#include <functional>

#include "data/kernels.h"

namespace troupe::testing::wide {

// NOLINTBEGIN(readability-identifier-naming): the names are Highway's.
namespace vectors {

template <typename Lane, std::size_t most>
using CappedTag = std::array<Lane, std::min(most, 64 / sizeof(Lane))>;
template <typename Lane>
using ScalableTag = CappedTag<Lane, 64>;
template <typename Tag>
using Vec = Tag;
template <typename Tag>
using TFromD = Tag::value_type;

std::size_t Lanes(auto tag) { return tag.size(); }
auto GetLane(auto vector) { return vector[0]; }
auto Set(auto tag, auto value) {
  tag.fill(value);
  return tag;
}
auto LoadU(auto tag, const void* from) {
  std::memcpy(tag.data(), from, sizeof tag);
  return tag;
}
void StoreU(auto vector, auto /*tag*/, void* to) { std::memcpy(to, vector.data(), sizeof vector); }
void Stream(auto vector, auto tag, void* to) {
  EXPECT_EQ(reinterpret_cast<std::uintptr_t>(to) % sizeof vector, 0);
  StoreU(vector, tag, to);
}

// Integers wrap round.
template <typename Vector>
Vector each(Vector left, Vector right, auto combine) {
  using Lane = Vector::value_type;
  using Wide = std::conditional_t<std::is_integral_v<Lane>, std::uint64_t, Lane>;
  std::ranges::transform(left, right, left.begin(), [&](Lane one, Lane other) {
    return static_cast<Lane>(combine(static_cast<Wide>(one), static_cast<Wide>(other)));
  });
  return left;
}
auto Add(auto left, auto right) { return each(left, right, std::plus()); }
auto Mul(auto left, auto right) { return each(left, right, std::multiplies()); }
auto And(auto left, auto right) { return each(left, right, std::bit_and()); }
auto Or(auto left, auto right) { return each(left, right, std::bit_or()); }
auto Xor(auto left, auto right) { return each(left, right, std::bit_xor()); }
auto Lt(auto left, auto right) {
  return [=](std::size_t lane) { return left[lane] < right[lane]; };
}
auto IfThenElse(auto holds, auto yes, auto no) {
  for (std::size_t lane = 0; lane < no.size(); ++lane) no[lane] = (holds(lane) ? yes : no)[lane];
  return no;
}

}  // namespace vectors
// NOLINTEND(readability-identifier-naming)

inline void finish_streaming() {}

#include "data/vector_loops.h"

}  // namespace troupe::testing::wide
