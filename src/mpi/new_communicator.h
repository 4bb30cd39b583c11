// Handing a new communicator to the program.
#pragma once

#include <optional>

#include "mpi/call.h"

namespace troupe::mpi {

// The output argument of a communicator's constructor. It is made first, so that a null pointer is
// refused before any communication.
class NewCommunicator {
 public:
  explicit NewCommunicator(MPI_Comm* handle) : handle_(output(handle, "new communicator")) {
    handle_ = MPI_COMM_NULL;
  }

  // Gives the program the communicator, if there is one, with its parent's error handler and
  // session.
  UserCommunicator* give(const UserCommunicator& parent,
                         std::optional<Communicator>&& child) const {
    if (child && child->record() == nullptr)
      child->open_record({.failure_scope = parent.record()->options.failure_scope});
    return child ? &give(std::move(*child), *parent.error_handler, parent.session) : nullptr;
  }

  UserCommunicator& give(Communicator&& communicator, ErrorHandler& handler,
                         const Reference<Session>& session) const {
    if (communicator.record() == nullptr) communicator.open_record({});
    const auto made = make<UserCommunicator>(std::move(communicator), handler);
    made->session = session;
    handle_ = publish<MPI_Comm>(*made);
    return *made;
  }

 private:
  MPI_Comm& handle_;
};

// Takes the hints that Troupe knows, and ignores the rest.
void take_hints(UserCommunicator& communicator, MPI_Info info);

}  // namespace troupe::mpi
