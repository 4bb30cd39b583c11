// Sending and receiving. A ready send is a standard one.
#include "mpi/entry.h"
#include "mpi/status.h"
#include "mpi/transfers.h"

namespace troupe::mpi {
namespace {

using enum SendMode;
using enum Form;

bool may_go_inline(const Transfer& transfer) {
  return transfer.peer >= 0 && transfer.buffer.is_host_contiguous() && transfer.type == nullptr;
}

bool can_send_inline(const Communicator& communicator, const Transfer& send) {
  return may_go_inline(send) && communicator.can_send_inline(send.peer, send.buffer.size());
}

// Calls report(header) if it does receive.
template <Form form>
bool receive_inline(const Communicator& communicator, const Transfer& receive, const auto& report) {
  if (form == persistent || !may_go_inline(receive)) return false;
  const auto take = [&](const Header& header, std::span<const std::byte> payload) {
    if (payload.size() > receive.buffer.size()) return false;
    report(header);
    copy_bytes(receive.buffer.data(), payload.data(), payload.size());
    return true;
  };
  Engine& engine = communicator.engine();
  Member& peer = communicator.partner(receive.peer);
  const Envelope pattern{communicator.context(), receive.peer, receive.tag};
  return form == blocking ? engine.messaging.receive_inline(peer, pattern, take)
                          : engine.messaging.try_receive_inline(peer, pattern, take);
}

template <SendMode mode>
[[gnu::flatten]] void send(Call& call, const void* data, Count count, MPI_Datatype type,
                           int destination, int tag, MPI_Comm comm) {
  const Communicator& communicator = call.communicator(comm);
  const Transfer transfer = check_send(call, data, count, type, destination, tag, communicator);
  if (mode == standard && can_send_inline(communicator, transfer))
    return void(communicator.send_inline(transfer.peer, transfer.tag, transfer.buffer.bytes()));
  SendRequest request;
  start(request, communicator, transfer, mode);
  communicator.wait(request);
}

[[gnu::flatten]] void receive(Call& call, void* data, Count count, MPI_Datatype type, int source,
                              int tag, MPI_Comm comm, MPI_Status* status) {
  UserCommunicator& communicator = call.communicator(comm);
  const Transfer transfer = check_receive(call, data, count, type, source, tag, communicator);
  const auto report = [&](const Header& header) {
    write_status(status, {transfer.peer, header.envelope.tag, header.bytes});
  };
  if (receive_inline<blocking>(communicator, transfer, report)) return;
  if (transfer.peer == any) {  // Which a loss may interrupt.
    UserReceive wildcard(communicator, transfer);
    wildcard.start();
    return conclude(status, wildcard.wait());
  }
  ReceiveRequest request;
  start(request, communicator, transfer);
  communicator.wait(request);
  conclude(status, outcome_of(request, communicator, transfer));
}

template <SendMode mode, Form form>
[[gnu::flatten]] void request_send(Call& call, const void* data, Count count, MPI_Datatype type,
                                   int destination, int tag, MPI_Comm comm, MPI_Request* handle) {
  UserCommunicator& communicator = call.communicator(comm);
  call.take_form(form, handle);
  const Transfer transfer = check_send(call, data, count, type, destination, tag, communicator);
  if (mode == standard && form == nonblocking && can_send_inline(communicator, transfer))
    return call.launch(make<UserSmallSend>(communicator, transfer));
  call.launch(make<UserSend>(communicator, transfer, mode));
}

template <Form form>
[[gnu::flatten]] void request_receive(Call& call, void* data, Count count, MPI_Datatype type,
                                      int source, int tag, MPI_Comm comm, MPI_Request* handle) {
  UserCommunicator& communicator = call.communicator(comm);
  call.take_form(form, handle);
  const Transfer transfer = check_receive(call, data, count, type, source, tag, communicator);
  const auto report = [&](const Header& header) {
    call.launch(make<UserSmallReceive>(communicator, header));
  };
  if (!receive_inline<form>(communicator, transfer, report))
    call.launch(make<UserReceive>(communicator, transfer));
}

// The blocking form ends with a status, and the other with a request.
void finish(Call& /*call*/, UserCommunicator& communicator, const Transfer& outgoing,
            const Transfer& incoming, MPI_Status* status) {
  UserSendReceive both(communicator, outgoing, incoming);
  both.start();
  conclude(status, both.wait());
}

void finish(Call& call, UserCommunicator& communicator, const Transfer& outgoing,
            const Transfer& incoming, MPI_Request* handle) {
  call.take_form(nonblocking, handle);
  call.launch(make<UserSendReceive>(communicator, outgoing, incoming));
}

void send_and_receive(Call& call, const void* send_data, Count send_count, MPI_Datatype send_type,
                      int destination, int send_tag, void* receive_data, Count receive_count,
                      MPI_Datatype receive_type, int source, int receive_tag, MPI_Comm comm,
                      auto* result) {
  UserCommunicator& communicator = call.communicator(comm);
  const Transfer outgoing =
      check_send(call, send_data, send_count, send_type, destination, send_tag, communicator);
  const Transfer incoming = check_receive(call, receive_data, receive_count, receive_type, source,
                                          receive_tag, communicator);
  finish(call, communicator, outgoing, incoming, result);
}

void replace(Call& call, void* data, Count count, MPI_Datatype type, int destination, int send_tag,
             int source, int receive_tag, MPI_Comm comm, auto* result) {
  send_and_receive(call, data, count, type, destination, send_tag, data, count, type, source,
                   receive_tag, comm, result);
}

}  // namespace

TROUPE_ENTRY_AND_LARGE(MPI_Send, 6, send<standard>);
TROUPE_ENTRY_AND_LARGE(MPI_Rsend, 6, send<standard>);
TROUPE_ENTRY_AND_LARGE(MPI_Ssend, 6, send<synchronous>);
TROUPE_ENTRY_AND_LARGE(MPI_Recv, 7, receive);
TROUPE_ENTRY_AND_LARGE(MPI_Isend, 7, request_send<standard, nonblocking>);
TROUPE_ENTRY_AND_LARGE(MPI_Irsend, 7, request_send<standard, nonblocking>);
TROUPE_ENTRY_AND_LARGE(MPI_Issend, 7, request_send<synchronous, nonblocking>);
TROUPE_ENTRY_AND_LARGE(MPI_Irecv, 7, request_receive<nonblocking>);
TROUPE_ENTRY_AND_LARGE(MPI_Send_init, 7, request_send<standard, persistent>);
TROUPE_ENTRY_AND_LARGE(MPI_Rsend_init, 7, request_send<standard, persistent>);
TROUPE_ENTRY_AND_LARGE(MPI_Ssend_init, 7, request_send<synchronous, persistent>);
TROUPE_ENTRY_AND_LARGE(MPI_Recv_init, 7, request_receive<persistent>);
TROUPE_ENTRY_AND_LARGE(MPI_Sendrecv, 12, send_and_receive);
TROUPE_ENTRY_AND_LARGE(MPI_Isendrecv, 12, send_and_receive);
TROUPE_ENTRY_AND_LARGE(MPI_Sendrecv_replace, 9, replace);
TROUPE_ENTRY_AND_LARGE(MPI_Isendrecv_replace, 9, replace);

}  // namespace troupe::mpi
