// The functions that MPICH has and the standard has not, or no longer has.
#include "mpi/mpich/extensions.h"

#include <mpi-ext.h>

#include "mpi/entry.h"

#define TROUPE_EXTRA(name, ...)                                          \
  extern "C" [[gnu::weak, gnu::alias("P" #name)]] int name(__VA_ARGS__); \
  extern "C" int P##name(__VA_ARGS__)

static void refuse_extension(troupe::mpi::Call& /*call*/) {
  troupe::fail(troupe::ErrorClass::unsupported, "Troupe does not implement this function");
}

#define TROUPE_MISSING(name, count, suffix) \
  TROUPE_EXTRA(name, void) { return troupe::mpi::enter(#name, refuse_extension); }
TROUPE_MISSING_EXTENSIONS(TROUPE_MISSING)

TROUPE_EXTRA(MPIX_Query_hip_support, void) { return 0; }
TROUPE_EXTRA(MPIX_Query_ze_support, void) { return 0; }

TROUPE_EXTRA(MPIX_GPU_query_support, int kind, int* is_supported) {
  constexpr int cuda = 0;
  *is_supported = kind == cuda ? PMPIX_Query_cuda_support() : 0;
  return MPI_SUCCESS;
}

// Removed in MPI 3.0.

TROUPE_EXTRA(MPI_Address, void* location, MPI_Aint* address) {
  return PMPI_Get_address(location, address);
}

TROUPE_EXTRA(MPI_Type_extent, MPI_Datatype type, MPI_Aint* extent) {
  MPI_Aint lower = 0;
  return PMPI_Type_get_extent(type, &lower, extent);
}

TROUPE_EXTRA(MPI_Type_lb, MPI_Datatype type, MPI_Aint* lower) {
  MPI_Aint extent = 0;
  return PMPI_Type_get_extent(type, lower, &extent);
}

TROUPE_EXTRA(MPI_Type_ub, MPI_Datatype type, MPI_Aint* upper) {
  MPI_Aint lower = 0;
  const int code = PMPI_Type_get_extent(type, &lower, upper);
  if (code == MPI_SUCCESS) *upper += lower;
  return code;
}

TROUPE_EXTRA(MPI_Type_hvector, int count, int length, MPI_Aint stride, MPI_Datatype old,
             MPI_Datatype* made) {
  return PMPI_Type_create_hvector(count, length, stride, old, made);
}

TROUPE_EXTRA(MPI_Type_hindexed, int count, int* lengths, MPI_Aint* places, MPI_Datatype old,
             MPI_Datatype* made) {
  return PMPI_Type_create_hindexed(count, lengths, places, old, made);
}

TROUPE_EXTRA(MPI_Type_struct, int count, int* lengths, MPI_Aint* places, MPI_Datatype* types,
             MPI_Datatype* made) {
  return PMPI_Type_create_struct(count, lengths, places, types, made);
}

TROUPE_EXTRA(MPI_Errhandler_create, MPI_Comm_errhandler_function* function,
             MPI_Errhandler* handler) {
  return PMPI_Comm_create_errhandler(function, handler);
}

TROUPE_EXTRA(MPI_Errhandler_set, MPI_Comm comm, MPI_Errhandler handler) {
  return PMPI_Comm_set_errhandler(comm, handler);
}

TROUPE_EXTRA(MPI_Errhandler_get, MPI_Comm comm, MPI_Errhandler* handler) {
  return PMPI_Comm_get_errhandler(comm, handler);
}
