// MPI_Probe and the matched probes, which search the unexpected messages, and MPI_Mrecv.
#include "mpi/entry.h"
#include "mpi/status.h"
#include "mpi/transfers.h"

namespace troupe::mpi {
namespace {

// Fills the status and returns true if a receive would match now. If `claimed` is given, it also
// takes the message, as MPI_Mprobe does.
bool find_message(UserCommunicator& communicator, int source, int tag, MPI_Message* claimed,
                  MPI_Status* status) {
  if (source == nobody) {
    if (claimed != nullptr) *claimed = MPI_MESSAGE_NO_PROC;
    write_status(status, {.source = nobody});
    return true;
  }
  const Message* message = communicator.probe(source, tag);
  if (message == nullptr) return false;
  const Header& header = message->header;
  write_status(status, {header.envelope.source, header.envelope.tag, header.bytes});
  if (claimed != nullptr) {
    *claimed = publish<MPI_Message>(
        *make<UserMessage>(communicator, *communicator.engine().messaging.claim(header.envelope)));
  }
  return true;
}

// It waits unless there is a flag to set.
void probe(Call& call, int source, int tag, MPI_Comm comm, int* flag, MPI_Message* claimed,
           MPI_Status* status) {
  UserCommunicator& communicator = call.communicator(comm);
  const int from = to_source(source, communicator);
  const int with = to_receive_tag(tag);
  const auto is_there = [&] { return find_message(communicator, from, with, claimed, status); };
  const auto list_dependencies = [&](Dependencies& dependencies) {
    if (communicator.engine().messaging.probe({communicator.context(), from, with}) == nullptr)
      dependencies.push_back(communicator.dependency_on(Dependency::Kind::probe, from, with));
  };
  if (claimed != nullptr) *claimed = MPI_MESSAGE_NULL;
  if (flag == nullptr)
    return communicator.engine().progress.block_until(is_there, list_dependencies, 1);
  *flag = communicator.engine().progress.test(is_there);
}

void blocking_probe(Call& call, int source, int tag, MPI_Comm comm, MPI_Status* status) {
  probe(call, source, tag, comm, nullptr, nullptr, status);
}

void nonblocking_probe(Call& call, int source, int tag, MPI_Comm comm, int* flag,
                       MPI_Status* status) {
  call.communicator(comm);
  probe(call, source, tag, comm, &output(flag, "flag"), nullptr, status);
}

void blocking_matched_probe(Call& call, int source, int tag, MPI_Comm comm, MPI_Message* message,
                            MPI_Status* status) {
  call.communicator(comm);
  probe(call, source, tag, comm, nullptr, &output(message, "message"), status);
}

void nonblocking_matched_probe(Call& call, int source, int tag, MPI_Comm comm, int* flag,
                               MPI_Message* message, MPI_Status* status) {
  call.communicator(comm);
  probe(call, source, tag, comm, &output(flag, "flag"), &output(message, "message"), status);
}

struct ReceiveFromNobody final : UserRequest {
  Outcome outcome() override { return {.source = nobody}; }
  void cancel() override {}
};

// Uses up the handle.
Reference<UserRequest> receive_of(Call& call, void* data, Count count, MPI_Datatype type,
                                  MPI_Message* handle) {
  Reference<UserRequest> receive;
  if (TROUPE_IS(output(handle, "message"), MPI_MESSAGE_NO_PROC)) {
    receive = make<ReceiveFromNobody>();
  } else {
    UserMessage& claimed = TROUPE_FIND(UserMessage, *handle, MPI_MESSAGE_NULL, request, "message");
    call.raise_errors_on(*claimed.communicator);
    const Transfer transfer = check_receive(
        call, data, count, type, claimed.message.header.envelope.source, 0, *claimed.communicator);
    receive = make<UserMatchedReceive>(*claimed.communicator, transfer, claimed.message);
    call.process.handles.release(claimed);
  }
  *handle = MPI_MESSAGE_NULL;
  return receive;
}

void matched_receive(Call& call, void* data, Count count, MPI_Datatype type, MPI_Message* message,
                     MPI_Status* status) {
  const Reference<UserRequest> receive = receive_of(call, data, count, type, message);
  receive->start();
  call.process.engine.progress.block_until(
      [&] { return receive->is_done(); },
      [&](Dependencies& dependencies) { receive->list_dependencies(dependencies); });
  conclude(status, receive->outcome());
}

void start_matched_receive(Call& call, void* data, Count count, MPI_Datatype type,
                           MPI_Message* message, MPI_Request* handle) {
  call.take_form(Form::nonblocking, &output(handle, "request"));
  call.launch(receive_of(call, data, count, type, message));
}

}  // namespace

TROUPE_ENTRY(MPI_Probe, 4, blocking_probe);
TROUPE_ENTRY(MPI_Iprobe, 5, nonblocking_probe);
TROUPE_ENTRY(MPI_Mprobe, 5, blocking_matched_probe);
TROUPE_ENTRY(MPI_Improbe, 6, nonblocking_matched_probe);
TROUPE_ENTRY_AND_LARGE(MPI_Mrecv, 5, matched_receive);
TROUPE_ENTRY_AND_LARGE(MPI_Imrecv, 5, start_matched_receive);

}  // namespace troupe::mpi
