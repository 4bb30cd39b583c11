// Each message of a collective carries a *signature* of all that the members must agree on: 32 bits
// for the call, its root, its operation and its size, and then the code of its type. A call that is
// not checked has zero, and a send under TROUPE_STRICT the code alone.
#pragma once

#include <cstdint>
#include <string_view>

#include "data/type_signature.h"

namespace troupe {

using Signature = std::uint64_t;

constexpr std::uint64_t number_for(std::string_view word) {
  std::uint64_t number = 0;
  for (const char letter : word) number = number * 131 + static_cast<unsigned char>(letter);
  return number % 0xffffffff;
}

// It is a sum modulo a prime, so calls that differ in one small term never have the same.
inline constexpr std::uint64_t signature_modulus = 4'294'967'291;
constexpr Signature signature_of(std::uint64_t call, int root, unsigned operation,
                                 std::uint64_t bytes, TypeCode type) {
  const std::uint64_t sum = call + static_cast<std::uint32_t>(root) * std::uint64_t{2'654'435'761} +
                            operation * std::uint64_t{3'266'489'917} + bytes;
  return (sum % signature_modulus + 1) << 32 | type;
}

constexpr std::uint64_t call_in(Signature signature) { return signature >> 32; }
constexpr TypeCode type_in(Signature signature) { return static_cast<TypeCode>(signature); }

// For a message of that size.
constexpr bool are_at_odds(Signature one, Signature other, std::uint64_t bytes) {
  return call_in(one) != call_in(other) || (bytes > 0 && are_at_odds(type_in(one), type_in(other)));
}

}  // namespace troupe
