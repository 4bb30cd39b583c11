#pragma once

#include <cstddef>
#include <functional>
#include <memory>
#include <optional>
#include <vector>

#include "data/buffer.h"
#include "data/element.h"
#include "data/layout.h"
#include "data/type_signature.h"

namespace troupe {

struct Bounds {
  std::ptrdiff_t lower = 0;
  std::ptrdiff_t upper = 0;

  std::ptrdiff_t extent() const { return upper - lower; }
};

inline Bounds hull(Bounds left, Bounds right) {
  return {std::min(left.lower, right.lower), std::max(left.upper, right.upper)};
}

// What one item is made of and where it lies. Immutable, and cheap to copy.
class Datatype {
 public:
  class Builder;

  explicit Datatype(Element element);
  Datatype resized(std::ptrdiff_t lower_bound, std::ptrdiff_t extent) const;

  std::size_t size() const { return size_; }
  // The bounds say how far apart items are; the true bounds, where one item's bytes are.
  Bounds bounds() const { return bounds_; }
  Bounds true_bounds() const { return true_bounds_; }
  std::ptrdiff_t extent() const { return bounds_.extent(); }
  // Whether items fill memory from the base address on, with no gaps.
  bool is_dense() const { return is_dense_; }
  const std::shared_ptr<const Layout>& layout() const { return layout_; }

  // `count` items at `base`. The view must not outlive this type.
  Buffer view(const void* base, std::size_t count) const {
    return is_dense_ ? Buffer(base, count * size_) : Buffer(base, count, extent(), *layout_);
  }

  // The one predefined type that it is made of, if there is only one.
  std::optional<Element> element() const { return element_; }
  // Of any number of items.
  TypeCode code() const { return code_; }
  // Of the first `bytes` of some items.
  TypeSignature signature_in(std::size_t bytes) const;
  // Calls visit(element, count) for the runs of predefined types in `count` items, in packed order.
  void for_each_run(std::size_t count,
                    const std::function<void(Element, std::size_t)>& visit) const;
  // Between packed bytes and the scalars in them, of which a pair has two. Bytes may end inside a
  // scalar, and then have no answer.
  std::optional<std::size_t> scalars_in(std::size_t bytes) const;
  std::size_t bytes_in(std::size_t scalars) const;

 private:
  struct Part;
  using Parts = std::vector<Part>;

  Datatype() = default;
  void find_density();

  std::size_t size_ = 0;
  bool is_dense_ = false;
  bool is_resized_ = false;  // Its bounds were set by hand, and outrank those of plain data.
  std::optional<Element> element_;
  TypeCode code_ = any_type;
  TypeSignature signature_;
  Bounds bounds_;
  Bounds true_bounds_;
  std::size_t alignment_ = 1;
  std::size_t scalar_count_ = 0;
  std::shared_ptr<const Layout> layout_;
  std::shared_ptr<const Parts> parts_;  // In packed order. Null for a scalar.
};

struct Datatype::Part {
  std::size_t count;
  Datatype type;
};

// Makes a type from others. Throws if a size or an address would overflow.
class Datatype::Builder {
 public:
  // Adds `count` items of `type`, `stride` bytes apart.
  Builder& add(std::ptrdiff_t displacement, std::size_t count, std::ptrdiff_t stride,
               const Datatype& type);
  Builder& add(std::ptrdiff_t displacement, std::size_t count, const Datatype& type) {
    return add(displacement, count, type.extent(), type);
  }

  Datatype build();
  // With its extent rounded up to the alignment of its members, as a C struct's is.
  Datatype build_struct();

 private:
  void widen_bounds(Bounds span, const Datatype& type);

  Datatype made_;
  Layout layout_;
  Parts parts_;
};

// Products and sums of sizes and addresses. They throw on overflow.
std::ptrdiff_t checked_product(std::ptrdiff_t left, std::ptrdiff_t right);
std::ptrdiff_t checked_sum(std::ptrdiff_t left, std::ptrdiff_t right);

}  // namespace troupe
