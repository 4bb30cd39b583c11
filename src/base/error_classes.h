#pragma once

// MPI's error classes: our name, the standard's name and a description. The core only ever quotes
// the standard's name; an ABI front expands it to that ABI's value.
#define TROUPE_ERROR_CLASSES(X)                                                                 \
  X(success, MPI_SUCCESS, "no error")                                                           \
  X(buffer, MPI_ERR_BUFFER, "invalid buffer")                                                   \
  X(count, MPI_ERR_COUNT, "invalid count")                                                      \
  X(type, MPI_ERR_TYPE, "invalid datatype")                                                     \
  X(tag, MPI_ERR_TAG, "invalid tag")                                                            \
  X(communicator, MPI_ERR_COMM, "invalid communicator")                                         \
  X(rank, MPI_ERR_RANK, "invalid rank")                                                         \
  X(request, MPI_ERR_REQUEST, "invalid request")                                                \
  X(root, MPI_ERR_ROOT, "invalid root")                                                         \
  X(group, MPI_ERR_GROUP, "invalid group")                                                      \
  X(operation, MPI_ERR_OP, "invalid reduction operation")                                       \
  X(topology, MPI_ERR_TOPOLOGY, "invalid topology")                                             \
  X(dimensions, MPI_ERR_DIMS, "invalid dimensions")                                             \
  X(argument, MPI_ERR_ARG, "invalid argument")                                                  \
  X(unknown, MPI_ERR_UNKNOWN, "unknown error")                                                  \
  X(truncate, MPI_ERR_TRUNCATE, "message truncated")                                            \
  X(other, MPI_ERR_OTHER, "other error")                                                        \
  X(internal, MPI_ERR_INTERN, "internal error")                                                 \
  X(pending, MPI_ERR_PENDING, "request still pending")                                          \
  X(in_status, MPI_ERR_IN_STATUS, "see the error field of each status")                         \
  X(access, MPI_ERR_ACCESS, "permission denied")                                                \
  X(access_mode, MPI_ERR_AMODE, "invalid file access mode")                                     \
  X(assertion, MPI_ERR_ASSERT, "invalid assertion")                                             \
  X(bad_file, MPI_ERR_BAD_FILE, "invalid file name")                                            \
  X(base, MPI_ERR_BASE, "invalid base address")                                                 \
  X(conversion, MPI_ERR_CONVERSION, "data conversion failed")                                   \
  X(displacement, MPI_ERR_DISP, "invalid displacement")                                         \
  X(duplicate_representation, MPI_ERR_DUP_DATAREP, "data representation already registered")    \
  X(file_exists, MPI_ERR_FILE_EXISTS, "file exists")                                            \
  X(file_in_use, MPI_ERR_FILE_IN_USE, "file in use")                                            \
  X(file, MPI_ERR_FILE, "invalid file")                                                         \
  X(info_key, MPI_ERR_INFO_KEY, "invalid info key")                                             \
  X(info_no_key, MPI_ERR_INFO_NOKEY, "no such info key")                                        \
  X(info_value, MPI_ERR_INFO_VALUE, "invalid info value")                                       \
  X(info, MPI_ERR_INFO, "invalid info object")                                                  \
  X(io, MPI_ERR_IO, "input or output failed")                                                   \
  X(attribute_key, MPI_ERR_KEYVAL, "invalid attribute key")                                     \
  X(lock_type, MPI_ERR_LOCKTYPE, "invalid lock type")                                           \
  X(name, MPI_ERR_NAME, "no such service name")                                                 \
  X(no_memory, MPI_ERR_NO_MEM, "out of memory")                                                 \
  X(not_same, MPI_ERR_NOT_SAME, "ranks disagree on a collective call")                          \
  X(no_space, MPI_ERR_NO_SPACE, "no space left")                                                \
  X(no_such_file, MPI_ERR_NO_SUCH_FILE, "no such file")                                         \
  X(port, MPI_ERR_PORT, "invalid port name")                                                    \
  X(quota, MPI_ERR_QUOTA, "quota exceeded")                                                     \
  X(read_only, MPI_ERR_READ_ONLY, "read-only file or file system")                              \
  X(rma_attach, MPI_ERR_RMA_ATTACH, "memory cannot be attached")                                \
  X(rma_conflict, MPI_ERR_RMA_CONFLICT, "conflicting accesses to a window")                     \
  X(rma_range, MPI_ERR_RMA_RANGE, "access outside a window")                                    \
  X(rma_shared, MPI_ERR_RMA_SHARED, "memory cannot be shared")                                  \
  X(rma_sync, MPI_ERR_RMA_SYNC, "wrong window synchronisation")                                 \
  X(service, MPI_ERR_SERVICE, "invalid service name")                                           \
  X(size, MPI_ERR_SIZE, "invalid size")                                                         \
  X(spawn, MPI_ERR_SPAWN, "processes could not be started")                                     \
  X(unsupported_representation, MPI_ERR_UNSUPPORTED_DATAREP, "unsupported data representation") \
  X(unsupported, MPI_ERR_UNSUPPORTED_OPERATION, "unsupported operation")                        \
  X(window, MPI_ERR_WIN, "invalid window")                                                      \
  X(rma_flavor, MPI_ERR_RMA_FLAVOR, "wrong kind of window")                                     \
  X(peer_lost, MPIX_ERR_PROC_FAILED, "a peer process was lost")                                 \
  X(aborted, MPI_ERR_PROC_ABORTED, "a peer process has aborted")                                \
  X(loss_pending, MPIX_ERR_PROC_FAILED_PENDING, "a possible sender was lost")                   \
  X(revoked, MPIX_ERR_REVOKED, "the communicator has been revoked")                             \
  X(deadlock, MPI_ERR_OTHER, "deadlock")                                                        \
  X(value_too_large, MPI_ERR_VALUE_TOO_LARGE, "value too large")                                \
  X(session, MPI_ERR_SESSION, "invalid session")                                                \
  X(error_handler, MPI_ERR_ERRHANDLER, "invalid error handler")                                 \
  X(abi, MPI_ERR_ABI, "ABI error")
