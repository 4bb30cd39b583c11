// Between handles and integers, which are also Fortran's handles.
#include "mpi/entry.h"

namespace troupe::mpi {

#define TROUPE_CONVERSIONS(prefix, Handle, kind)                                   \
  TROUPE_DEFINE(prefix##_toint, int)(Handle handle) {                              \
    return to_fortran_integer(Object::Kind::kind, number_of(handle));              \
  }                                                                                \
  TROUPE_DEFINE(prefix##_fromint, Handle)(int integer) {                           \
    return handle_from<Handle>(from_fortran_integer(Object::Kind::kind, integer)); \
  }                                                                                \
  static_assert(true)

TROUPE_CONVERSIONS(MPI_Comm, MPI_Comm, communicator);
TROUPE_CONVERSIONS(MPI_Errhandler, MPI_Errhandler, error_handler);
TROUPE_CONVERSIONS(MPI_File, MPI_File, file);
TROUPE_CONVERSIONS(MPI_Group, MPI_Group, group);
TROUPE_CONVERSIONS(MPI_Info, MPI_Info, info);
TROUPE_CONVERSIONS(MPI_Message, MPI_Message, message);
TROUPE_CONVERSIONS(MPI_Op, MPI_Op, operation);
TROUPE_CONVERSIONS(MPI_Request, MPI_Request, request);
TROUPE_CONVERSIONS(MPI_Session, MPI_Session, session);
TROUPE_CONVERSIONS(MPI_Type, MPI_Datatype, datatype);
TROUPE_CONVERSIONS(MPI_Win, MPI_Win, window);

}  // namespace troupe::mpi
