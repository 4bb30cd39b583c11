// Asking about datatypes and addresses.
#include "mpi/entry.h"

namespace troupe::mpi {
namespace {

template <typename Integer>
void size(Call& /*call*/, MPI_Datatype type, Integer* bytes) {
  output(bytes, "size") = or_undefined<Integer>(to_datatype(type).size());
}

template <typename Integer>
void extent(Call& /*call*/, MPI_Datatype type, Integer* lower_bound, Integer* bytes) {
  output(bytes, "extent") = to_datatype(type).extent();
  output(lower_bound, "lower bound") = 0;
}

}  // namespace

TROUPE_ENTRY_AND_LARGE(MPI_Type_size, 2, size);
TROUPE_ENTRY_AND_LARGE(MPI_Type_get_extent, 3, extent);

TROUPE_DEFINE(MPI_Aint_add, MPI_Aint)(MPI_Aint base, MPI_Aint disp) {
  return static_cast<MPI_Aint>(static_cast<std::uintptr_t>(base) +
                               static_cast<std::uintptr_t>(disp));
}

TROUPE_DEFINE(MPI_Aint_diff, MPI_Aint)(MPI_Aint addr1, MPI_Aint addr2) {
  return static_cast<MPI_Aint>(static_cast<std::uintptr_t>(addr1) -
                               static_cast<std::uintptr_t>(addr2));
}

}  // namespace troupe::mpi
