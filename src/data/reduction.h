#pragma once

#include <algorithm>
#include <array>
#include <cstddef>
#include <optional>
#include <string_view>

#include "data/element.h"
#include "data/kernels.h"

namespace troupe {

std::string_view name_of(ReduceOp operation);

// An operation that the program supplies. Its arguments are those of a Kernel.
class CustomReduceOp {
 public:
  virtual ~CustomReduceOp() = default;
  virtual void apply(const std::byte* left, const std::byte* right, std::byte* result,
                     std::size_t bytes) const = 0;
};

// A predefined operation on one type of element.
struct Arithmetic {
  Element element{};
  ReduceOp op{};
};

// An operation bound to a type. It works on packed bytes, cut only between elements.
struct Reduction {
  Kernel kernel = nullptr;
  const CustomReduceOp* custom = nullptr;  // If there is no kernel.
  std::size_t element_bytes = 1;
  bool is_commutative = true;
  std::optional<Arithmetic> arithmetic;  // What the kernel computes, for a device that has its own.

  // The most whole elements that fit in `bytes`, but at least one; in bytes.
  std::size_t whole_elements_in(std::size_t bytes) const {
    return std::max<std::size_t>(bytes / element_bytes, 1) * element_bytes;
  }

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

// By element, and then by operation. A kernel is null if the operation does not apply.
using KernelTable = std::array<std::array<Kernel, operation_count>, element_count>;
const KernelTable& best_kernels();

[[noreturn]] void refuse_reduction(ReduceOp operation, Element element);

// These throw if the operation does not apply to the element.
inline Kernel find_kernel(const KernelTable& table, ReduceOp operation, Element element) {
  const Kernel kernel =
      table[static_cast<std::size_t>(element)][static_cast<std::size_t>(operation)];
  if (kernel == nullptr) refuse_reduction(operation, element);
  return kernel;
}
Reduction predefined_reduction(ReduceOp operation, Element element);

}  // namespace troupe
