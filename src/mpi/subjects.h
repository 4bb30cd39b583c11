// Looks up a handle in a body that serves several kinds of object. In MPICH's ABI the handles are
// all ints, so the kind is a template argument.
#pragma once

#include "mpi/call.h"

namespace troupe::mpi {

template <typename Target>
Target& subject_of(Call& call, auto handle) {
  if constexpr (std::is_same_v<Target, Session>) {
    return call.session(handle);
  } else if constexpr (std::is_same_v<Target, UserCommunicator>) {
    return call.communicator(handle);
  } else if constexpr (std::is_same_v<Target, UserWindow>) {
    return call.window(handle);
  } else if constexpr (std::is_same_v<Target, UserFile>) {
    return TROUPE_IS(handle, MPI_FILE_NULL) ? call.raise_errors_on(*call.process.no_file)
                                            : call.file(handle);
  } else {
    return to_datatype(handle);
  }
}

// Throws if it is a handler for another kind of object.
inline ErrorHandler& to_error_handler_for(Object::Kind kind, MPI_Errhandler handle) {
  ErrorHandler& handler = to_error_handler(handle);
  if (handler.callback && handler.subject_kind != kind) {
    fail(ErrorClass::argument, "the error handler was made for another kind of object");
  }
  return handler;
}

}  // namespace troupe::mpi
