// What programs built for MPICH import beyond the functions of the standard ABI.
#include "mpi/entry.h"

extern "C" {

// Only their addresses matter.
static std::array<int, 2> weight_markers;
int* const MPI_UNWEIGHTED = weight_markers.data();
int* const MPI_WEIGHTS_EMPTY = &weight_markers[1];
MPI_T_pvar_handle_t* const MPI_T_PVAR_ALL_HANDLES = reinterpret_cast<MPI_T_pvar_handle>(1);

static std::array<MPI_Status, 4> status_markers;
MPI_Status* MPI_F_STATUS_IGNORE = status_markers.data();
MPI_Status* MPI_F_STATUSES_IGNORE = &status_markers[1];
MPI_Status* MPI_F08_STATUS_IGNORE = &status_markers[2];
MPI_Status* MPI_F08_STATUSES_IGNORE = &status_markers[3];

int MPIR_Dup_fn(int /*object*/, int /*keyval*/, void* /*extra_state*/, void* value, void* copy,
                int* flag) {
  *static_cast<void**>(copy) = value;
  *flag = 1;
  return MPI_SUCCESS;
}
}

namespace troupe::mpi {

// MPICH exports the older names of the _toint and _fromint functions. A status is the same ints in
// both languages.
#define TROUPE_CONVERSION(name, From, To, newer_name)                  \
  extern "C" To P##name(From handle) { return P##newer_name(handle); } \
  extern "C" [[gnu::weak, gnu::alias("P" #name)]] To name(From)
#define TROUPE_FORTRAN_CONVERSIONS(prefix, Handle)                   \
  TROUPE_CONVERSION(prefix##_c2f, Handle, MPI_Fint, prefix##_toint); \
  TROUPE_CONVERSION(prefix##_f2c, MPI_Fint, Handle, prefix##_fromint)
#define TROUPE_STATUS_CONVERSION(name)                                                           \
  extern "C" int P##name(const MPI_Status* from, MPI_Status* to) {                               \
    return enter(#name, [&](Call& /*call*/) { output(to, "status") = output(from, "status"); }); \
  }                                                                                              \
  extern "C" [[gnu::weak, gnu::alias("P" #name)]] int name(const MPI_Status*, MPI_Status*)

TROUPE_FORTRAN_CONVERSIONS(MPI_Comm, MPI_Comm);
TROUPE_FORTRAN_CONVERSIONS(MPI_Errhandler, MPI_Errhandler);
TROUPE_FORTRAN_CONVERSIONS(MPI_File, MPI_File);
TROUPE_FORTRAN_CONVERSIONS(MPI_Group, MPI_Group);
TROUPE_FORTRAN_CONVERSIONS(MPI_Info, MPI_Info);
TROUPE_FORTRAN_CONVERSIONS(MPI_Message, MPI_Message);
TROUPE_FORTRAN_CONVERSIONS(MPI_Op, MPI_Op);
TROUPE_FORTRAN_CONVERSIONS(MPI_Request, MPI_Request);
TROUPE_FORTRAN_CONVERSIONS(MPI_Session, MPI_Session);
TROUPE_FORTRAN_CONVERSIONS(MPI_Type, MPI_Datatype);
TROUPE_FORTRAN_CONVERSIONS(MPI_Win, MPI_Win);
TROUPE_STATUS_CONVERSION(MPI_Status_c2f);
TROUPE_STATUS_CONVERSION(MPI_Status_f2c);
TROUPE_STATUS_CONVERSION(MPI_Status_c2f08);
TROUPE_STATUS_CONVERSION(MPI_Status_f082c);
TROUPE_STATUS_CONVERSION(MPI_Status_f2f08);
TROUPE_STATUS_CONVERSION(MPI_Status_f082f);

}  // namespace troupe::mpi
