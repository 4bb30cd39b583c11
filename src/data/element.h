// The predefined datatypes, and how the machine represents each.
#pragma once

#include <cstddef>
#include <cstdint>
#include <string_view>
#include <type_traits>

namespace troupe {

// What a reduction kernel needs to know of an element.
enum class Representation : std::uint8_t {
  opaque,  // Can be moved but not reduced.
  bits,    // Takes only bitwise operations.
  signed_integer,
  unsigned_integer,
  logical,
  ieee,  // Binary floating point of 2, 4, 8 or 16 bytes.
  bfloat,
  long_double,
  ieee_complex,
  long_double_complex,
  pair,  // A value and a location.
  plain_char = std::is_signed_v<char> ? signed_integer : unsigned_integer,  // Unsigned on Arm.
};

// Each row: our name, the standard's name, the representation and the size in bytes.
#define TROUPE_SCALAR_ELEMENTS(X)                                                      \
  X(packed, MPI_PACKED, opaque, 1)                                                     \
  X(byte, MPI_BYTE, bits, 1)                                                           \
  X(wide_character, MPI_WCHAR, opaque, sizeof(wchar_t))                                \
  X(c_char, MPI_CHAR, plain_char, 1)                                                   \
  X(c_signed_char, MPI_SIGNED_CHAR, signed_integer, 1)                                 \
  X(c_unsigned_char, MPI_UNSIGNED_CHAR, unsigned_integer, 1)                           \
  X(c_short, MPI_SHORT, signed_integer, sizeof(short))                                 \
  X(c_unsigned_short, MPI_UNSIGNED_SHORT, unsigned_integer, sizeof(short))             \
  X(c_int, MPI_INT, signed_integer, sizeof(int))                                       \
  X(c_unsigned, MPI_UNSIGNED, unsigned_integer, sizeof(int))                           \
  X(c_long, MPI_LONG, signed_integer, sizeof(long))                                    \
  X(c_unsigned_long, MPI_UNSIGNED_LONG, unsigned_integer, sizeof(long))                \
  X(c_long_long, MPI_LONG_LONG_INT, signed_integer, sizeof(long long))                 \
  X(c_unsigned_long_long, MPI_UNSIGNED_LONG_LONG, unsigned_integer, sizeof(long long)) \
  X(int8, MPI_INT8_T, signed_integer, 1)                                               \
  X(uint8, MPI_UINT8_T, unsigned_integer, 1)                                           \
  X(int16, MPI_INT16_T, signed_integer, 2)                                             \
  X(uint16, MPI_UINT16_T, unsigned_integer, 2)                                         \
  X(int32, MPI_INT32_T, signed_integer, 4)                                             \
  X(uint32, MPI_UINT32_T, unsigned_integer, 4)                                         \
  X(int64, MPI_INT64_T, signed_integer, 8)                                             \
  X(uint64, MPI_UINT64_T, unsigned_integer, 8)                                         \
  X(address, MPI_AINT, signed_integer, sizeof(void*))                                  \
  X(count, MPI_COUNT, signed_integer, 8)                                               \
  X(offset, MPI_OFFSET, signed_integer, 8)                                             \
  X(c_bool, MPI_C_BOOL, logical, sizeof(bool))                                         \
  X(cxx_bool, MPI_CXX_BOOL, logical, sizeof(bool))                                     \
  X(c_float, MPI_FLOAT, ieee, 4)                                                       \
  X(c_double, MPI_DOUBLE, ieee, 8)                                                     \
  X(c_long_double, MPI_LONG_DOUBLE, long_double, sizeof(long double))                  \
  X(c_float_complex, MPI_C_FLOAT_COMPLEX, ieee_complex, 8)                             \
  X(c_double_complex, MPI_C_DOUBLE_COMPLEX, ieee_complex, 16)                          \
  X(c_long_double_complex, MPI_C_LONG_DOUBLE_COMPLEX, long_double_complex,             \
    2 * sizeof(long double))                                                           \
  X(cxx_float_complex, MPI_CXX_FLOAT_COMPLEX, ieee_complex, 8)                         \
  X(cxx_double_complex, MPI_CXX_DOUBLE_COMPLEX, ieee_complex, 16)                      \
  X(cxx_long_double_complex, MPI_CXX_LONG_DOUBLE_COMPLEX, long_double_complex,         \
    2 * sizeof(long double))                                                           \
  X(character, MPI_CHARACTER, opaque, 1)                                               \
  X(logical, MPI_LOGICAL, logical, 4)                                                  \
  X(logical1, MPI_LOGICAL1, logical, 1)                                                \
  X(logical2, MPI_LOGICAL2, logical, 2)                                                \
  X(logical4, MPI_LOGICAL4, logical, 4)                                                \
  X(logical8, MPI_LOGICAL8, logical, 8)                                                \
  X(logical16, MPI_LOGICAL16, logical, 16)                                             \
  X(integer, MPI_INTEGER, signed_integer, 4)                                           \
  X(integer1, MPI_INTEGER1, signed_integer, 1)                                         \
  X(integer2, MPI_INTEGER2, signed_integer, 2)                                         \
  X(integer4, MPI_INTEGER4, signed_integer, 4)                                         \
  X(integer8, MPI_INTEGER8, signed_integer, 8)                                         \
  X(integer16, MPI_INTEGER16, signed_integer, 16)                                      \
  X(real, MPI_REAL, ieee, 4)                                                           \
  X(double_precision, MPI_DOUBLE_PRECISION, ieee, 8)                                   \
  X(real2, MPI_REAL2, ieee, 2)                                                         \
  X(real4, MPI_REAL4, ieee, 4)                                                         \
  X(real8, MPI_REAL8, ieee, 8)                                                         \
  X(real16, MPI_REAL16, ieee, 16)                                                      \
  X(complex, MPI_COMPLEX, ieee_complex, 8)                                             \
  X(double_complex, MPI_DOUBLE_COMPLEX, ieee_complex, 16)                              \
  X(complex4, MPI_COMPLEX4, ieee_complex, 4)                                           \
  X(complex8, MPI_COMPLEX8, ieee_complex, 8)                                           \
  X(complex16, MPI_COMPLEX16, ieee_complex, 16)                                        \
  X(complex32, MPI_COMPLEX32, ieee_complex, 32)                                        \
  X(half, MPIX_C_FLOAT16, ieee, 2)                                                     \
  X(bfloat16, MPIX_BFLOAT16, bfloat, 2)

// Each row: our name, the standard's name, and the elements of the value and of the location.
#define TROUPE_PAIR_ELEMENTS(X)                                                       \
  X(float_int, MPI_FLOAT_INT, c_float, c_int)                                         \
  X(double_int, MPI_DOUBLE_INT, c_double, c_int)                                      \
  X(long_int, MPI_LONG_INT, c_long, c_int)                                            \
  X(two_ints, MPI_2INT, c_int, c_int)                                                 \
  X(short_int, MPI_SHORT_INT, c_short, c_int)                                         \
  X(long_double_int, MPI_LONG_DOUBLE_INT, c_long_double, c_int)                       \
  X(two_reals, MPI_2REAL, real, real)                                                 \
  X(two_double_precisions, MPI_2DOUBLE_PRECISION, double_precision, double_precision) \
  X(two_integers, MPI_2INTEGER, integer, integer)

#define TROUPE_ELEMENTS(X) TROUPE_SCALAR_ELEMENTS(X) TROUPE_PAIR_ELEMENTS(X)

enum class Element : std::uint8_t {
#define TROUPE_ENUMERATOR(name, ...) name,
  TROUPE_ELEMENTS(TROUPE_ENUMERATOR)
#undef TROUPE_ENUMERATOR
};
inline constexpr std::size_t element_count = static_cast<std::size_t>(Element::two_integers) + 1;

struct ElementFacts {
  std::string_view name;
  Representation representation;
  std::size_t bytes;  // Packed: a pair's padding does not count.
  Element value{};    // For pairs.
  Element location{};

  bool is_pair() const { return representation == Representation::pair; }
  bool is_complex() const {
    return representation == Representation::ieee_complex ||
           representation == Representation::long_double_complex;
  }
};

const ElementFacts& facts_of(Element element);

}  // namespace troupe
