// What an array is, apart from its bytes.
#pragma once

#include <algorithm>
#include <array>
#include <cstdint>
#include <span>
#include <string>
#include <string_view>

#include "data/element.h"

namespace troupe::python {

struct Dtype {
  std::string_view name;  // As NumPy, or else PyTorch, has it.
  std::size_t bytes;
  Element element;
  int dlpack_code;

  // Each is null if there is none.
  static const Dtype* named(std::string_view name);
  static const Dtype* of_dlpack(int code, std::size_t bytes);
};

// The same numbers as in _arrays.py.
enum class Kind : std::uint8_t { numpy, torch, jax, tensorflow, cupy };

// What a message holds. The last two are strings of bytes.
enum class Contents : std::uint8_t { array, outline, pickle };

// How much of two arrays' shapes must agree. With the same *rows*, only their first axes may
// differ.
enum class Fit : std::uint8_t { same_shape, same_size, same_rows };

class Shape {
 public:
  static constexpr std::size_t most_axes = 32;

  Shape() {}  // NOLINT(modernize-use-equals-default): that would clear the unused axes too.
  Shape(const Shape& other) { *this = other; }
  Shape& operator=(const Shape& other) {
    if (this != &other) std::ranges::copy(other.lengths(), lengths_.begin());
    axis_count_ = other.axis_count_;
    return *this;
  }

  std::span<const std::int64_t> lengths() const { return std::span(lengths_).first(axis_count_); }
  void add_axis(std::int64_t length);
  // A scalar counts as one row, whatever is set.
  std::int64_t first_axis() const { return axis_count_ == 0 ? 1 : lengths_.front(); }
  void set_first_axis(std::int64_t length) { lengths_.front() = length; }
  std::size_t item_count() const;
  bool operator==(const Shape& other) const {
    return std::ranges::equal(lengths(), other.lengths());
  }

  // As Python writes a tuple, such as "(2, 3)" or "(2,)".
  std::string describe() const;

  // Of `count` such arrays, along a new first axis.
  Shape stacked(int count) const;
  bool can_be_cut_in(int count) const { return axis_count_ > 0 && lengths_[0] % count == 0; }
  // Of one of `count` equal parts along the first axis, which goes if that leaves one item. `path`
  // is where the array is in `x`.
  Shape part(int count, std::string_view path = {}) const;

 private:
  std::size_t axis_count_ = 0;
  std::array<std::int64_t, most_axes> lengths_;
};

struct Metadata {
  static constexpr std::size_t most_bytes = 112;

  static Metadata of_bytes(Contents contents, std::size_t count);

  const Dtype* dtype = nullptr;
  Kind kind = Kind::numpy;
  bool is_on_device = false;
  Contents contents = Contents::array;
  Shape shape;

  std::size_t bytes() const { return shape.item_count() * dtype->bytes; }
  bool fits(const Metadata& other, Fit fit = Fit::same_shape) const;
  // Of the dtype and the shape, or with `same_rows` all but its first axis. Equal in every process.
  std::uint64_t hash(Fit fit = Fit::same_shape) const;
  // Such as "float32 array of shape (2, 3)".
  std::string describe() const;

  // Each returns how many bytes it took.
  std::size_t write(std::span<std::byte> room) const;
  std::size_t read(std::span<const std::byte> written);
};

}  // namespace troupe::python
