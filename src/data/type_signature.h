#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <string>

#include "data/element.h"

namespace troupe {

// A number that two ends compare to see whether their data is of one type, given that it is of one
// size. Types that the machine represents alike, such as MPI_INT and MPI_INT32_T, have one code.
// Mixed data has a hash for its code, which does not depend on how often the data repeats.
using TypeCode = std::uint32_t;
inline constexpr TypeCode any_type = 0;  // For no data, and any with bytes or characters in it.

constexpr bool are_at_odds(TypeCode one, TypeCode other) {
  return one != other && one != any_type && other != any_type;
}

// Such as "300 x MPI_FLOAT", or with no size "MPI_FLOAT". `element` is what the user called it.
std::string describe_data(std::optional<std::uint64_t> bytes, TypeCode code,
                          std::optional<Element> element = std::nullopt);

// The sequence of scalars in some data, however the datatypes that describe it are nested.
class TypeSignature {
 public:
  TypeSignature() = default;
  explicit TypeSignature(Element scalar);

  TypeSignature then(const TypeSignature& next) const;
  TypeSignature repeated(std::size_t count) const;

  TypeCode code() const;

 private:
  static constexpr TypeCode mixed = element_count + 1;

  // The scalars are the digits of a number modulo a prime, so that sequences can be joined.
  std::uint64_t number_ = 0;
  std::uint64_t scale_ = 1;  // The base to the power of their count.
  TypeCode code_ = any_type;
  bool is_empty_ = true;
};

}  // namespace troupe
