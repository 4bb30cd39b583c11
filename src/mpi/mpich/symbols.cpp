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

// A handle is the same number in C and in Fortran, and a status the same five ints.
#define TROUPE_CONVERSION(name, From, To, kind)                                         \
  extern "C" To P##name(From handle) {                                                  \
    return handle_from<To>(                                                             \
        own_number(Object::Kind::kind, static_cast<std::uint32_t>(number_of(handle)))); \
  }                                                                                     \
  extern "C" [[gnu::weak, gnu::alias("P" #name)]] To name(From)
#define TROUPE_FORTRAN_CONVERSIONS(prefix, Handle, kind)   \
  TROUPE_CONVERSION(prefix##_c2f, Handle, MPI_Fint, kind); \
  TROUPE_CONVERSION(prefix##_f2c, MPI_Fint, Handle, kind)
#define TROUPE_STATUS_CONVERSION(name)                                                           \
  extern "C" int P##name(const MPI_Status* from, MPI_Status* to) {                               \
    return enter(#name, [&](Call& /*call*/) { output(to, "status") = output(from, "status"); }); \
  }                                                                                              \
  extern "C" [[gnu::weak, gnu::alias("P" #name)]] int name(const MPI_Status*, MPI_Status*)

TROUPE_FORTRAN_CONVERSIONS(MPI_Comm, MPI_Comm, communicator);
TROUPE_FORTRAN_CONVERSIONS(MPI_Errhandler, MPI_Errhandler, error_handler);
TROUPE_FORTRAN_CONVERSIONS(MPI_File, MPI_File, file);
TROUPE_FORTRAN_CONVERSIONS(MPI_Group, MPI_Group, group);
TROUPE_FORTRAN_CONVERSIONS(MPI_Info, MPI_Info, info);
TROUPE_FORTRAN_CONVERSIONS(MPI_Message, MPI_Message, message);
TROUPE_FORTRAN_CONVERSIONS(MPI_Op, MPI_Op, operation);
TROUPE_FORTRAN_CONVERSIONS(MPI_Request, MPI_Request, request);
TROUPE_FORTRAN_CONVERSIONS(MPI_Session, MPI_Session, session);
TROUPE_FORTRAN_CONVERSIONS(MPI_Type, MPI_Datatype, datatype);
TROUPE_FORTRAN_CONVERSIONS(MPI_Win, MPI_Win, window);
TROUPE_STATUS_CONVERSION(MPI_Status_c2f);
TROUPE_STATUS_CONVERSION(MPI_Status_f2c);
TROUPE_STATUS_CONVERSION(MPI_Status_c2f08);
TROUPE_STATUS_CONVERSION(MPI_Status_f082c);
TROUPE_STATUS_CONVERSION(MPI_Status_f2f08);
TROUPE_STATUS_CONVERSION(MPI_Status_f082f);

}  // namespace troupe::mpi
