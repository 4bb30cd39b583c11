#pragma once

#include <cstddef>
#include <memory>
#include <optional>

#include "data/buffer.h"
#include "data/element.h"
#include "data/layout.h"

namespace troupe {

// What one item is made of and where it lies. Immutable, and cheap to copy.
class Datatype {
 public:
  explicit Datatype(Element element);

  std::size_t size() const { return size_; }
  std::ptrdiff_t extent() const { return extent_; }
  // The one predefined type that it is made of, if there is only one.
  std::optional<Element> element() const { return element_; }

  // `count` items at `base`. The view must not outlive this type.
  Buffer view(const void* base, std::size_t count) const {
    return is_dense_ ? Buffer(base, count * size_) : Buffer(base, count, extent_, *layout_);
  }

 private:
  std::size_t size_ = 0;
  std::ptrdiff_t extent_ = 0;
  bool is_dense_ = false;  // Items fill memory from the base address on, with no gaps.
  std::optional<Element> element_;
  std::shared_ptr<const Layout> layout_;
};

}  // namespace troupe
