#include "metadata.h"

#include <fmt/format.h>

#include <utility>

#include "base/error.h"
#include "base/hash.h"

namespace troupe::python {
namespace {

constexpr int no_code = -1;
constexpr std::array dtypes{
    Dtype{"float32", 4, Element::c_float, 2},
    Dtype{"float64", 8, Element::c_double, 2},
    Dtype{"int64", 8, Element::int64, 0},
    Dtype{"int32", 4, Element::int32, 0},
    Dtype{"int16", 2, Element::int16, 0},
    Dtype{"int8", 1, Element::int8, 0},
    Dtype{"uint8", 1, Element::uint8, 1},
    Dtype{"uint16", 2, Element::uint16, 1},
    Dtype{"uint32", 4, Element::uint32, 1},
    Dtype{"uint64", 8, Element::uint64, 1},
    Dtype{"bool", 1, Element::c_bool, 6},
    Dtype{"float16", 2, Element::half, 2},
    Dtype{"bfloat16", 2, Element::bfloat16, 4},
    Dtype{"complex32", 4, Element::complex4, 5},
    Dtype{"complex64", 8, Element::c_float_complex, 5},
    Dtype{"complex128", 16, Element::c_double_complex, 5},
    Dtype{"longdouble", sizeof(long double), Element::c_long_double, no_code},
    Dtype{"clongdouble", 2 * sizeof(long double), Element::c_long_double_complex, no_code},
    // The rest can only be moved. On the host, an item of under 8 bits takes a byte.
    Dtype{"float8_e3m4", 1, Element::packed, 7},
    Dtype{"float8_e4m3", 1, Element::packed, 8},
    Dtype{"float8_e4m3b11fnuz", 1, Element::packed, 9},
    Dtype{"float8_e4m3fn", 1, Element::packed, 10},
    Dtype{"float8_e4m3fnuz", 1, Element::packed, 11},
    Dtype{"float8_e5m2", 1, Element::packed, 12},
    Dtype{"float8_e5m2fnuz", 1, Element::packed, 13},
    Dtype{"float8_e8m0fnu", 1, Element::packed, 14},
    Dtype{"float8_e5m3fnu", 1, Element::packed, no_code},
    Dtype{"float6_e2m3fn", 1, Element::packed, no_code},
    Dtype{"float6_e3m2fn", 1, Element::packed, no_code},
    Dtype{"float4_e2m1fn", 1, Element::packed, no_code},
    Dtype{"float4_e2m1fn_x2", 1, Element::packed, no_code},
    Dtype{"int1", 1, Element::packed, no_code},
    Dtype{"int2", 1, Element::packed, no_code},
    Dtype{"int3", 1, Element::packed, no_code},
    Dtype{"int4", 1, Element::packed, no_code},
    Dtype{"int5", 1, Element::packed, no_code},
    Dtype{"int6", 1, Element::packed, no_code},
    Dtype{"int7", 1, Element::packed, no_code},
    Dtype{"uint1", 1, Element::packed, no_code},
    Dtype{"uint2", 1, Element::packed, no_code},
    Dtype{"uint3", 1, Element::packed, no_code},
    Dtype{"uint4", 1, Element::packed, no_code},
    Dtype{"uint5", 1, Element::packed, no_code},
    Dtype{"uint6", 1, Element::packed, no_code},
    Dtype{"uint7", 1, Element::packed, no_code},
    Dtype{"bits1x8", 1, Element::packed, no_code},
    Dtype{"bits2x4", 1, Element::packed, no_code},
    Dtype{"bits4x2", 1, Element::packed, no_code},
    Dtype{"bits8", 1, Element::packed, no_code},
    Dtype{"bits16", 2, Element::packed, no_code},
    Dtype{"bcomplex32", 4, Element::packed, no_code},
    Dtype{"key<fry>", 8, Element::packed, no_code},
    Dtype{"key<rbg>", 16, Element::packed, no_code},
    Dtype{"key<urbg>", 16, Element::packed, no_code},
};

const Dtype* find_dtype(auto is_it) {
  const auto* found = std::ranges::find_if(dtypes, is_it);
  return found == dtypes.end() ? nullptr : found;
}

}  // namespace

const Dtype* Dtype::named(std::string_view name) {
  return find_dtype([&](const Dtype& dtype) { return dtype.name == name; });
}

const Dtype* Dtype::of_dlpack(int code, std::size_t bytes) {
  return find_dtype(
      [&](const Dtype& dtype) { return dtype.dlpack_code == code && dtype.bytes == bytes; });
}

void Shape::add_axis(std::int64_t length) {
  if (axis_count_ == most_axes)
    fail(ErrorClass::argument, "the array has over {} axes; reshape it to fewer", most_axes);
  lengths_[axis_count_++] = length;
}

std::size_t Shape::item_count() const {
  std::size_t count = 1;
  for (const std::int64_t length : lengths()) count *= static_cast<std::size_t>(length);
  return count;
}

std::string Shape::describe() const {
  return fmt::format("({}{})", fmt::join(lengths(), ", "), axis_count_ == 1 ? "," : "");
}

Shape Shape::stacked(int count) const {
  Shape whole;
  whole.add_axis(count);
  for (const std::int64_t length : lengths()) whole.add_axis(length);
  return whole;
}

Shape Shape::part(int count, std::string_view path) const {
  if (!can_be_cut_in(count)) {
    fail(ErrorClass::argument,
         "x{} has shape {}, but must have a first axis that the {} ranks can share equally; for "
         "unequal parts, pass a list of them",
         path, describe(), count);
  }
  Shape one;
  if (lengths_[0] != count) one.add_axis(lengths_[0] / count);
  for (const std::int64_t length : lengths().subspan(1)) one.add_axis(length);
  return one;
}

Metadata Metadata::of_bytes(Contents contents, std::size_t count) {
  Metadata metadata{.dtype = Dtype::named("uint8"), .contents = contents};
  metadata.shape.add_axis(static_cast<std::int64_t>(count));
  return metadata;
}

bool Metadata::fits(const Metadata& other, Fit fit) const {
  if (dtype != other.dtype) return false;
  if (fit == Fit::same_size) return bytes() == other.bytes();
  if (fit == Fit::same_shape) return shape == other.shape;
  Shape as_long = other.shape;
  as_long.set_first_axis(shape.first_axis());
  return shape == as_long;
}

std::uint64_t Metadata::hash(Fit fit) const {
  std::uint64_t hash = hash_together(0, static_cast<std::uint64_t>(dtype - dtypes.data()));
  for (bool is_free = fit == Fit::same_rows; const std::int64_t length : shape.lengths())
    hash =
        hash_together(hash, std::exchange(is_free, false) ? 0 : static_cast<std::uint64_t>(length));
  return hash;
}

std::string Metadata::describe() const {
  return fmt::format("{} array of shape {}", dtype->name, shape.describe());
}

// Numbers take seven bits a byte, so that metadata and a short payload fit in one cache line.
std::size_t Metadata::write(std::span<std::byte> room) const {
  std::size_t used = 0;
  const auto put = [&](auto value) {
    auto number = static_cast<std::uint64_t>(value);
    do {
      if (used == most_bytes)
        fail(ErrorClass::argument, "the {} has too many long axes to send", describe());
      room[used++] = static_cast<std::byte>((number & 0x7f) | (number > 0x7f ? 0x80 : 0));
    } while ((number >>= 7) != 0);
  };
  put(dtype - dtypes.data());
  put(16 * static_cast<int>(contents) + 2 * static_cast<int>(kind) + (is_on_device ? 1 : 0));
  put(shape.lengths().size());
  for (const std::int64_t length : shape.lengths()) put(length);
  return used;
}

std::size_t Metadata::read(std::span<const std::byte> written) {
  std::size_t used = 0;
  const auto take = [&] {
    std::uint64_t number = 0;
    for (int shift = 0; used < written.size() && shift < 64; shift += 7) {
      const auto byte = static_cast<std::uint64_t>(written[used++]);
      number |= (byte & 0x7f) << shift;
      if (byte < 0x80) return number;
    }
    fail(ErrorClass::internal, "an array's metadata is cut short");
  };
  dtype = &dtypes.at(take());
  const std::uint64_t place = take();
  contents = static_cast<Contents>(place / 16);
  kind = static_cast<Kind>(place % 16 / 2);
  is_on_device = place % 2 != 0;
  shape = {};
  for (std::uint64_t axes = take(); axes > 0; --axes)
    shape.add_axis(static_cast<std::int64_t>(take()));
  return used;
}

}  // namespace troupe::python
