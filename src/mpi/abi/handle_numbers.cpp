#include "mpi/abi/handle_numbers.h"

#include <mpi.h>

#include "data/element.h"
#include "data/kernels.h"

namespace troupe::mpi {

HandleNumbers numbers_of_other_abi() {
#define TROUPE_NUMBER(name, mpi_name) static_cast<std::uint32_t>((std::uintptr_t)(mpi_name)),
#define TROUPE_ELEMENT_NUMBER(name, mpi_name, ...) TROUPE_NUMBER(name, mpi_name)
  static const std::uintptr_t datatypes[]{TROUPE_ELEMENTS(TROUPE_ELEMENT_NUMBER)};
  static const std::uintptr_t operations[]{TROUPE_OPERATIONS(TROUPE_NUMBER)};
  return {TROUPE_NAMED_HANDLES(TROUPE_NUMBER) datatypes, operations};
}

}  // namespace troupe::mpi
