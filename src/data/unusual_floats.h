#pragma once

#include <bit>
#include <cfloat>
#include <cstdint>

namespace troupe {

#if LDBL_MANT_DIG == 113
using Quadruple = long double;
#else
__extension__ using Quadruple = __float128;
#endif

// The 16-bit floating-point formats, which compute as float and round to nearest, ties to even.

class Half {
 public:
  Half() = default;
  Half(float value) {
    const auto whole = std::bit_cast<std::uint32_t>(value);
    const std::uint32_t magnitude = whole & 0x7fffffff;
    std::uint32_t rounded = 0;
    if (magnitude >= (127 + 16) << 23) {  // Too large, or not a number.
      rounded = magnitude > 0x7f800000 ? 0x7e00 : 0x7c00;
    } else if (magnitude < (127 - 14) << 23) {
      // A subnormal counts units of 2^-24, which is the spacing of floats next to one half.
      rounded = std::bit_cast<std::uint32_t>(std::bit_cast<float>(magnitude) + 0.5F) & 0x7ff;
    } else {
      rounded = (magnitude - ((127 - 15) << 23) + 0xfff + ((magnitude >> 13) & 1)) >> 13;
    }
    bits_ = static_cast<std::uint16_t>(rounded | ((whole >> 16) & 0x8000));
  }

  operator float() const {
    const std::uint32_t magnitude = bits_ & 0x7fffU;
    const std::uint32_t rebias = magnitude >= 0x7c00 ? 255 - 31 : 127 - 15;
    const float value = magnitude < 0x400
                            ? static_cast<float>(magnitude) * 0x1p-24F
                            : std::bit_cast<float>((magnitude << 13) + (rebias << 23));
    return (bits_ & 0x8000) != 0 ? -value : value;
  }

 private:
  std::uint16_t bits_;
};

class Bfloat {
 public:
  Bfloat() = default;
  Bfloat(float value) {
    const auto whole = std::bit_cast<std::uint32_t>(value);
    const bool is_number = (whole & 0x7fffffff) <= 0x7f800000;
    const std::uint32_t rounded = is_number ? whole + 0x7fff + ((whole >> 16) & 1) : 0x7fc00000;
    bits_ = static_cast<std::uint16_t>(rounded >> 16);
  }

  operator float() const { return std::bit_cast<float>(std::uint32_t{bits_} << 16); }

 private:
  std::uint16_t bits_;
};

}  // namespace troupe
