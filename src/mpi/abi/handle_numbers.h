// The numbers of the other ABI's predefined handles, which a front accepts beside its own. No
// number means one thing in one ABI and another thing in the other.
#pragma once

#include <cstdint>
#include <span>

// The predefined handles, apart from datatypes and reductions, with their kinds.
#define TROUPE_NAMED_HANDLES(X)          \
  X(communicator, MPI_COMM_NULL)         \
  X(communicator, MPI_COMM_WORLD)        \
  X(communicator, MPI_COMM_SELF)         \
  X(datatype, MPI_DATATYPE_NULL)         \
  X(error_handler, MPI_ERRHANDLER_NULL)  \
  X(error_handler, MPI_ERRORS_ARE_FATAL) \
  X(error_handler, MPI_ERRORS_ABORT)     \
  X(error_handler, MPI_ERRORS_RETURN)    \
  X(file, MPI_FILE_NULL)                 \
  X(group, MPI_GROUP_NULL)               \
  X(group, MPI_GROUP_EMPTY)              \
  X(info, MPI_INFO_NULL)                 \
  X(info, MPI_INFO_ENV)                  \
  X(message, MPI_MESSAGE_NULL)           \
  X(message, MPI_MESSAGE_NO_PROC)        \
  X(operation, MPI_OP_NULL)              \
  X(operation, MPI_REPLACE)              \
  X(operation, MPI_NO_OP)                \
  X(request, MPI_REQUEST_NULL)           \
  X(session, MPI_SESSION_NULL)           \
  X(window, MPI_WIN_NULL)

namespace troupe::mpi {

struct HandleNumbers {
#define TROUPE_FIELD(kind, name) std::uint32_t of_##name;
  TROUPE_NAMED_HANDLES(TROUPE_FIELD)
#undef TROUPE_FIELD
  std::span<const std::uintptr_t> datatypes;   // By Element.
  std::span<const std::uintptr_t> operations;  // By ReduceOp.
};

// Its file is compiled against the mpi.h of the other front than the one that it is linked into.
HandleNumbers numbers_of_other_abi();

}  // namespace troupe::mpi
