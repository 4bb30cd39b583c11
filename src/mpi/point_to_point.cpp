// Sending, receiving and probing.
#include "mpi/entry.h"
#include "mpi/status.h"

namespace troupe::mpi {
namespace {

Transfer check_send(Call& call, const void* data, Count count, MPI_Datatype type, int destination,
                    int tag, const Communicator& communicator) {
  const int peer = to_destination(destination, communicator);
  // Halo exchanges pass null buffers at the edges of their grids.
  return {
      call.buffer(data, peer == nobody ? std::min<Count>(count, 0) : count, type, "send buffer"),
      peer, to_send_tag(tag)};
}

Transfer check_receive(Call& call, void* data, Count count, MPI_Datatype type, int source, int tag,
                       const Communicator& communicator) {
  const int peer = to_source(source, communicator);
  return {
      call.buffer(data, peer == nobody ? std::min<Count>(count, 0) : count, type, "receive buffer"),
      peer, to_receive_tag(tag)};
}

void launch(UserRequest& request, MPI_Request* handle) {
  MPI_Request& result = output(handle, "request");
  result = publish<MPI_Request>(request);
  request.start();
}

template <SendMode mode>
void send(Call& call, const void* data, Count count, MPI_Datatype type, int destination, int tag,
          MPI_Comm comm) {
  const Communicator& communicator = call.communicator(comm);
  SendRequest request;
  start(request, communicator, check_send(call, data, count, type, destination, tag, communicator),
        mode);
  communicator.engine().wait(request);
}

void receive(Call& call, void* data, Count count, MPI_Datatype type, int source, int tag,
             MPI_Comm comm, MPI_Status* status) {
  const Communicator& communicator = call.communicator(comm);
  ReceiveRequest request;
  start(request, communicator, check_receive(call, data, count, type, source, tag, communicator));
  communicator.engine().wait(request);
  conclude(status, outcome_of(request));
}

template <SendMode mode>
void start_send(Call& call, const void* data, Count count, MPI_Datatype type, int destination,
                int tag, MPI_Comm comm, MPI_Request* handle) {
  UserCommunicator& communicator = call.communicator(comm);
  const Transfer transfer = check_send(call, data, count, type, destination, tag, communicator);
  launch(*make<UserSend>(communicator, transfer, mode), handle);
}

void start_receive(Call& call, void* data, Count count, MPI_Datatype type, int source, int tag,
                   MPI_Comm comm, MPI_Request* handle) {
  UserCommunicator& communicator = call.communicator(comm);
  const Transfer transfer = check_receive(call, data, count, type, source, tag, communicator);
  launch(*make<UserReceive>(communicator, transfer), handle);
}

void send_and_receive(Call& call, const void* send_data, Count send_count, MPI_Datatype send_type,
                      int destination, int send_tag, void* receive_data, Count receive_count,
                      MPI_Datatype receive_type, int source, int receive_tag, MPI_Comm comm,
                      MPI_Status* status) {
  const Communicator& communicator = call.communicator(comm);
  const Transfer outgoing =
      check_send(call, send_data, send_count, send_type, destination, send_tag, communicator);
  const Transfer incoming = check_receive(call, receive_data, receive_count, receive_type, source,
                                          receive_tag, communicator);
  SendRequest sending;
  ReceiveRequest receiving;
  start(sending, communicator, outgoing, SendMode::standard);
  start(receiving, communicator, incoming);
  communicator.engine().wait_until([&] { return sending.is_done && receiving.is_done; });
  conclude(status, outcome_of(receiving));
}

// Fills the status and returns true if a receive would match now.
bool look(const Communicator& communicator, int source, int tag, MPI_Status* status) {
  if (source == nobody) {
    write_status(status, {.source = nobody});
    return true;
  }
  const Message* message = communicator.probe(source, tag);
  if (message == nullptr) return false;
  const Header& header = message->header;
  write_status(status, {header.envelope.source, header.envelope.tag, header.bytes});
  return true;
}

void probe(Call& call, int source, int tag, MPI_Comm comm, MPI_Status* status) {
  const Communicator& communicator = call.communicator(comm);
  source = to_source(source, communicator);
  tag = to_receive_tag(tag);
  communicator.engine().wait_until([&] { return look(communicator, source, tag, status); });
}

void try_probe(Call& call, int source, int tag, MPI_Comm comm, int* flag, MPI_Status* status) {
  const Communicator& communicator = call.communicator(comm);
  source = to_source(source, communicator);
  tag = to_receive_tag(tag);
  int& found = output(flag, "flag");
  found = communicator.engine().test([&] { return look(communicator, source, tag, status); });
}

template <typename Integer>
void get_count(Call& /*call*/, const MPI_Status* status, MPI_Datatype type, Integer* count) {
  const std::size_t item_bytes = to_datatype(type).size();
  if (status == MPI_STATUS_IGNORE) {
    fail(ErrorClass::argument,
         "the status is MPI_STATUS_IGNORE, but must be one that a call filled in");
  }
  const std::size_t bytes = bytes_in(*status);
  Integer& result = output(count, "count");
  if (item_bytes == 0) {
    result = bytes == 0 ? 0 : MPI_UNDEFINED;
  } else {
    result = bytes % item_bytes == 0 ? or_undefined<Integer>(bytes / item_bytes) : MPI_UNDEFINED;
  }
}

}  // namespace

TROUPE_ENTRY_AND_LARGE(MPI_Send, 6, send<SendMode::standard>);
TROUPE_ENTRY_AND_LARGE(MPI_Ssend, 6, send<SendMode::synchronous>);
TROUPE_ENTRY_AND_LARGE(MPI_Recv, 7, receive);
TROUPE_ENTRY_AND_LARGE(MPI_Isend, 7, start_send<SendMode::standard>);
TROUPE_ENTRY_AND_LARGE(MPI_Issend, 7, start_send<SendMode::synchronous>);
TROUPE_ENTRY_AND_LARGE(MPI_Irecv, 7, start_receive);
TROUPE_ENTRY_AND_LARGE(MPI_Sendrecv, 12, send_and_receive);
TROUPE_ENTRY(MPI_Probe, 4, probe);
TROUPE_ENTRY(MPI_Iprobe, 5, try_probe);
TROUPE_ENTRY_AND_LARGE(MPI_Get_count, 3, get_count);

}  // namespace troupe::mpi
