// Error handlers, classes and strings.
#include "mpi/entry.h"
#include "mpi/error_codes.h"

namespace troupe::mpi {
namespace {

void create_handler(Call& call, MPI_Comm_errhandler_function* function, MPI_Errhandler* handle) {
  if (function == nullptr) fail(ErrorClass::argument, "the function is null, but must not be");
  const auto callback = [function, &lock = call.process.engine.lock()](Object& subject, int code) {
    MPI_Comm comm = handle_of(static_cast<UserCommunicator&>(subject));
    const EngineLock::Released released(lock);
    function(&comm, &code);
  };
  MPI_Errhandler& result = output(handle, "error handler");
  result = publish(*make<ErrorHandler>(ErrorHandler::Action::call_back, callback));
}

void set_handler(Call& call, MPI_Comm comm, MPI_Errhandler handler) {
  UserCommunicator& communicator = call.communicator(comm);
  communicator.error_handler = to_error_handler(handler);
  if (comm == MPI_COMM_SELF) call.process.default_error_target = &communicator;
}

void get_handler(Call& call, MPI_Comm comm, MPI_Errhandler* handle) {
  const UserCommunicator& communicator = call.communicator(comm);
  MPI_Errhandler& result = output(handle, "error handler");
  result = publish(*communicator.error_handler);
}

void call_handler(Call& call, MPI_Comm comm, int code) {
  call.communicator(comm);
  call.raise(code, fmt::format("{}MPI_Comm_call_errhandler: {}", call.process.rank_prefix(),
                               text_of_code(code)));
}

void free_handler(Call& call, MPI_Errhandler* handle) {
  ErrorHandler& handler = to_error_handler(output(handle, "error handler"));
  if (handler.action == ErrorHandler::Action::call_back) call.process.handles.release(handler);
  *handle = MPI_ERRHANDLER_NULL;
}

void error_class(Call& /*call*/, int code, int* result) {
  output(result, "class") = class_of_code(code);
}

void error_string(Call& /*call*/, int code, char* text, int* length) {
  output(length, "length") = write_string(text_of_code(code), text, MPI_MAX_ERROR_STRING);
}

}  // namespace

TROUPE_ENTRY(MPI_Comm_create_errhandler, 2, create_handler);
TROUPE_ENTRY(MPI_Comm_set_errhandler, 2, set_handler);
TROUPE_ENTRY(MPI_Comm_get_errhandler, 2, get_handler);
TROUPE_ENTRY(MPI_Comm_call_errhandler, 2, call_handler);
TROUPE_ENTRY(MPI_Errhandler_free, 1, free_handler);
TROUPE_ENTRY(MPI_Error_class, 2, error_class);
TROUPE_ENTRY(MPI_Error_string, 3, error_string);

}  // namespace troupe::mpi
