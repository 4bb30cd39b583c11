#include "data/reduction.h"

#include <array>
#include <string>

#include "base/error.h"

namespace troupe {
namespace {

KernelTable make_kernel_table() {
  KernelTable table{};
  for (std::size_t row = 0; row < element_count; ++row) {
    for (std::size_t column = 0; column < operation_count; ++column) {
      const auto element = static_cast<Element>(row);
      const auto operation = static_cast<ReduceOp>(column);
      const Kernel vectors = usable_vector_kernels().front().find(operation, element);
      table[row][column] = vectors ? vectors : find_scalar_kernel(operation, element);
    }
  }
  return table;
}

}  // namespace

const KernelTable& best_kernels() {
  static const KernelTable table = make_kernel_table();
  return table;
}

void refuse_reduction(ReduceOp operation, Element element) {
  std::string allowed;
  for (std::size_t index = 0; index < operation_count; ++index) {
    const auto other = static_cast<ReduceOp>(index);
    if (find_scalar_kernel(other, element) == nullptr) continue;
    allowed += fmt::format("{}{}", allowed.empty() ? "" : ", ", name_of(other));
  }
  fail(ErrorClass::operation, "{} does not apply to {}, which takes {}", name_of(operation),
       facts_of(element).name, allowed.empty() ? "no predefined operation" : allowed);
}

std::string_view name_of(ReduceOp operation) {
#define TROUPE_NAME(name, mpi_name) #mpi_name,
  static constexpr std::array names{TROUPE_OPERATIONS(TROUPE_NAME)};
  return names.at(static_cast<std::size_t>(operation));
}

Reduction predefined_reduction(ReduceOp operation, Element element) {
  return {.kernel = find_kernel(best_kernels(), operation, element),
          .element_bytes = facts_of(element).bytes,
          .arithmetic = Arithmetic{element, operation}};
}

}  // namespace troupe
