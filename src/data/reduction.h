#pragma once

#include <cstddef>
#include <string_view>

#include "data/element.h"
#include "data/kernels.h"

namespace troupe {

std::string_view name_of(Operation operation);

// An operation that the program supplies. Its arguments are those of a Kernel.
class CustomOperation {
 public:
  virtual ~CustomOperation() = default;
  virtual void apply(const std::byte* left, const std::byte* right, std::byte* result,
                     std::size_t bytes) const = 0;
};

// An operation bound to a type. It works on packed bytes, cut only between elements.
struct Reduction {
  Kernel kernel = nullptr;
  const CustomOperation* custom = nullptr;  // If there is no kernel.
  std::size_t element_bytes = 1;
  bool is_commutative = true;

  void apply(const std::byte* left, const std::byte* right, std::byte* result,
             std::size_t bytes) const {
    if (kernel != nullptr) return kernel(left, right, result, bytes);
    custom->apply(left, right, result, bytes);
  }

  // Whether a transport may apply it to fragments, which end on cache lines.
  bool suits_fragments() const {
    return kernel != nullptr && (element_bytes & (element_bytes - 1)) == 0;
  }
};

// Null if the operation does not apply to the element.
Kernel find_kernel(Operation operation, Element element);
// Throws if the operation does not apply to the element.
Reduction predefined_reduction(Operation operation, Element element);

}  // namespace troupe
