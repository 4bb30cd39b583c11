#pragma once

#include <cstdint>

namespace troupe {

// A number that depends on every bit of `seed` and `value`: two rounds of SplitMix64's finaliser.
constexpr std::uint64_t hash_together(std::uint64_t seed, std::uint64_t value) {
  const auto scramble = [](std::uint64_t bits) {
    bits = (bits ^ (bits >> 30)) * 0xbf58476d1ce4e5b9;
    bits = (bits ^ (bits >> 27)) * 0x94d049bb133111eb;
    return bits ^ (bits >> 31);
  };
  return scramble(seed ^ scramble(value + 0x9e3779b97f4a7c15));
}

}  // namespace troupe
