// Between this ABI's handles and the objects of the core.
#pragma once

#include <mpi.h>

#include <cstdint>
#include <string_view>
#include <type_traits>

#include "data/kernels.h"
#include "runtime/process.h"

namespace troupe::mpi {

// A handle is a pointer in one ABI and an int in another.
template <typename Handle>
std::uintptr_t number_of(Handle handle) {
  if constexpr (std::is_pointer_v<Handle>) {
    return reinterpret_cast<std::uintptr_t>(handle);
  } else {
    return static_cast<std::uint32_t>(handle);
  }
}

template <typename Handle>
Handle handle_from(std::uint32_t number) {
  if constexpr (std::is_pointer_v<Handle>) {
    return reinterpret_cast<Handle>(std::uintptr_t{number});
  } else {
    return static_cast<Handle>(number);
  }
}

// Gives the program a handle to an object that is not predefined.
template <typename Handle>
Handle publish(Object& object) {
  return handle_from<Handle>(Process::get().handles.publish(object));
}

[[noreturn]] void refuse_handle(ErrorClass error_class, std::string_view noun,
                                std::uintptr_t number, std::string_view null_name, bool is_null);

// The object behind a handle that is not predefined. Throws if there is none.
#define TROUPE_FIND(Target, handle, null, error_class, noun) \
  find_object<Target>(number_of(handle), (handle) == (null), #null, ErrorClass::error_class, noun)

template <typename Target>
Target& find_object(std::uintptr_t number, bool is_null, std::string_view null_name,
                    ErrorClass error_class, std::string_view noun) {
  auto* object = Process::get().handles.find<Target>(number);
  if (object == nullptr) refuse_handle(error_class, noun, number, null_name, is_null);
  return *object;
}

inline UserCommunicator& to_communicator(MPI_Comm handle) {
  const Process& process = Process::get();
  process.require_running();
  if (handle == MPI_COMM_WORLD) return *process.world;
  if (handle == MPI_COMM_SELF) return *process.self;
  return TROUPE_FIND(UserCommunicator, handle, MPI_COMM_NULL, communicator, "communicator");
}

inline UserRequest& to_request(MPI_Request handle) {
  return TROUPE_FIND(UserRequest, handle, MPI_REQUEST_NULL, request, "request");
}

UserDatatype& to_datatype(MPI_Datatype handle);
ErrorHandler& to_error_handler(MPI_Errhandler handle);
Operation to_operation(MPI_Op handle);

// The handle that the program knows it by; null if that has been freed.
MPI_Comm handle_of(const UserCommunicator& communicator);
// One that the program must free, unless it is predefined.
MPI_Errhandler publish(ErrorHandler& handler);

}  // namespace troupe::mpi
