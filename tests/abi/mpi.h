// The header of a small ABI whose predefined handles are the addresses of objects, as Open MPI's
// are. It has only what the handle layer needs.
#pragma once

#include <cstddef>
#include <cstdint>

#include "data/element.h"
#include "data/kernels.h"
#include "mpi/named_handles.h"

#define TROUPE_ABI_FILE "abi/addresses.h"

using MPI_Count = std::int64_t;

struct MPI_Status {
  int MPI_SOURCE;
  int MPI_TAG;
  int MPI_ERROR;
  int cancelled;
  std::size_t bytes;
};
#define MPI_F_STATUS_SIZE 6
#define MPI_F_SOURCE 0
#define MPI_F_TAG 1
#define MPI_F_ERROR 2
#define MPI_STATUS_IGNORE nullptr

#define MPI_SUCCESS 0
#define MPI_ANY_SOURCE (-7)
#define MPI_ANY_TAG (-8)
#define MPI_PROC_NULL (-9)
#define MPI_UNDEFINED (-32766)

// Aligned so that the low byte of an address tells nothing.
struct alignas(512) PredefinedObject {
  int fortran_integer;
};

struct communicator_object : PredefinedObject {};
using MPI_Comm = communicator_object*;
struct datatype_object : PredefinedObject {};
using MPI_Datatype = datatype_object*;
struct error_handler_object : PredefinedObject {};
using MPI_Errhandler = error_handler_object*;
struct file_object : PredefinedObject {};
using MPI_File = file_object*;
struct group_object : PredefinedObject {};
using MPI_Group = group_object*;
struct info_object : PredefinedObject {};
using MPI_Info = info_object*;
struct message_object : PredefinedObject {};
using MPI_Message = message_object*;
struct operation_object : PredefinedObject {};
using MPI_Op = operation_object*;
struct request_object : PredefinedObject {};
using MPI_Request = request_object*;
struct session_object : PredefinedObject {};
using MPI_Session = session_object*;
struct window_object : PredefinedObject {};
using MPI_Win = window_object*;

// Each of the standard's names points to an object of its own. Fortran's integers count from 0.
namespace predefined {
#define TEST_POSITION(unused, name) position_of_##name,
#define TEST_DATATYPE_POSITION(unused, name, ...) position_of_##name,
enum : std::uint8_t {
  TROUPE_NAMED_HANDLES(TEST_POSITION) TROUPE_OPERATIONS(TEST_POSITION)
      TROUPE_ELEMENTS(TEST_DATATYPE_POSITION)
};
}  // namespace predefined

#define TEST_HANDLE(kind, name)                                            \
  inline kind##_object object_of_##name{{predefined::position_of_##name}}; \
  inline kind##_object* const name = &object_of_##name;
#define TEST_OPERATION(unused, name) TEST_HANDLE(operation, name)
#define TEST_DATATYPE(unused, name, ...) TEST_HANDLE(datatype, name)
TROUPE_NAMED_HANDLES(TEST_HANDLE)
TROUPE_OPERATIONS(TEST_OPERATION)
TROUPE_ELEMENTS(TEST_DATATYPE)
