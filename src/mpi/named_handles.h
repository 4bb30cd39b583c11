// The predefined handles and their kinds, apart from those in TROUPE_ELEMENTS and
// TROUPE_OPERATIONS.
#pragma once

#define TROUPE_NAMED_HANDLES(X)          \
  X(communicator, MPI_COMM_WORLD)        \
  X(communicator, MPI_COMM_SELF)         \
  X(communicator, MPI_COMM_NULL)         \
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
