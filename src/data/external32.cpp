#include "data/external32.h"

#include <algorithm>
#include <bit>
#include <vector>

#include "data/unusual_floats.h"

namespace troupe {
namespace {

static_assert(std::endian::native == std::endian::little &&
              sizeof(long double) == sizeof(Quadruple));

// How each number in an element is converted. A complex element has two.
struct Format {
  explicit Format(Element element)
      : numbers(facts_of(element).is_complex() ? 2 : 1),
        native_bytes(facts_of(element).bytes / numbers),
        external_bytes(native_bytes),
        representation(facts_of(element).representation) {
    if (element == Element::c_long || element == Element::c_unsigned_long) external_bytes = 4;
    if (element == Element::wide_character) external_bytes = 2;
  }

  bool is_long_double() const {
    return representation == Representation::long_double ||
           representation == Representation::long_double_complex;
  }

  std::size_t numbers;
  std::size_t native_bytes;
  std::size_t external_bytes;
  Representation representation;
};

template <typename From, typename To>
void convert_in_place(std::byte* number) {
  From from;
  std::memcpy(&from, number, sizeof from);
  const auto to = static_cast<To>(from);
  std::memcpy(number, &to, sizeof to);
}

// Calls convert(format, native offset, external offset) for every number.
void for_each_number(const Datatype& type, std::size_t count, auto convert) {
  std::size_t native = 0;
  std::size_t external = 0;
  type.for_each_run(count, [&](Element element, std::size_t length) {
    const Format format(element);
    for (std::size_t number = 0; number < length * format.numbers; ++number) {
      convert(format, native, external);
      native += format.native_bytes;
      external += format.external_bytes;
    }
  });
}

}  // namespace

std::size_t external32_size(const Datatype& type, std::size_t count) {
  std::size_t bytes = 0;
  type.for_each_run(1, [&](Element element, std::size_t length) {
    const Format format(element);
    bytes += length * format.numbers * format.external_bytes;
  });
  return static_cast<std::size_t>(
      checked_product(static_cast<std::ptrdiff_t>(bytes), static_cast<std::ptrdiff_t>(count)));
}

void to_external32(const Datatype& type, std::size_t count, const Buffer& items,
                   std::span<std::byte> external) {
  std::vector<std::byte> packed(items.size());
  items.read(0, packed);
  for_each_number(
      type, count, [&](const Format& format, std::size_t native_at, std::size_t external_at) {
        std::byte* number = &packed[native_at];
        if (format.is_long_double()) convert_in_place<long double, Quadruple>(number);
        std::reverse_copy(number, number + format.external_bytes, &external[external_at]);
      });
}

void from_external32(const Datatype& type, std::size_t count, std::span<const std::byte> external,
                     const Buffer& items) {
  std::vector<std::byte> packed(items.size());
  for_each_number(
      type, count, [&](const Format& format, std::size_t native_at, std::size_t external_at) {
        std::byte* number = &packed[native_at];
        const auto stored = external.subspan(external_at, format.external_bytes);
        const bool is_negative =
            format.representation == Representation::signed_integer && stored[0] >= std::byte{0x80};
        std::fill_n(number, format.native_bytes, is_negative ? std::byte{0xff} : std::byte{0});
        std::ranges::reverse_copy(stored, number);
        if (format.is_long_double()) convert_in_place<Quadruple, long double>(number);
      });
  items.write(0, packed);
}

}  // namespace troupe
