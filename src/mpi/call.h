#pragma once

#include <mpi.h>

#include <exception>

#include "mpi/arguments.h"
#include "mpi/handles.h"
#include "runtime/process.h"

namespace troupe::mpi {

// One call of an MPI function: its name, and whose handler takes its errors.
class Call {
 public:
  Call(const char* name, Process& process) : process(process), name_(name) {}

  // Errors from here on go to this communicator.
  UserCommunicator& communicator(MPI_Comm handle) {
    blame(to_communicator(handle));
    return *subject_;
  }
  void blame(UserCommunicator& communicator) { subject_ = communicator; }

  // A checked view of `count` items of `type` at `address`.
  Buffer buffer(const void* address, Count count, MPI_Datatype type, const char* noun = "buffer") {
    const UserDatatype& datatype = to_datatype(type);
    Count bytes = 0;
    const bool overflows = __builtin_mul_overflow(count, datatype.size(), &bytes);
    if (count < 0 || overflows || address == MPI_IN_PLACE || (address == nullptr && bytes > 0))
        [[unlikely]] {
      check_odd_buffer(address, count, datatype, noun);
    }
    return datatype.view(address, static_cast<std::size_t>(count));
  }

  // The error code for an exception, which MPI_Error_string will turn into the whole message.
  int code_for(const std::exception_ptr& failure) const;
  // Passes an error to the handler, and returns its code if the handler returns.
  int raise(const std::exception_ptr& failure) noexcept;
  void raise(int code, const std::string& message);

  Process& process;

 private:
  static void check_odd_buffer(const void* address, Count count, const UserDatatype& datatype,
                               const char* noun);
  std::string message_for(const Error& error) const;

  const char* name_;
  Reference<UserCommunicator> subject_;
};

}  // namespace troupe::mpi
