// The rest of mpi-ext.h: asking about GPUs, and sending and receiving on streams.
#include "collectives/nccl/streams.h"
#include "mpi/entry.h"
#include "mpi/transfers.h"

namespace troupe::mpi {
namespace {

void send_and_receive_on_stream(Call& call, const void* send_data, Count send_count,
                                MPI_Datatype send_type, int destination, void* receive_data,
                                Count receive_count, MPI_Datatype receive_type, int source,
                                MPI_Comm comm) {
  UserCommunicator& communicator = call.communicator(comm);
  const Transfer send =
      check_send(call, send_data, send_count, send_type, destination, 0, communicator);
  const Transfer receive =
      check_receive(call, receive_data, receive_count, receive_type, source, 0, communicator);
  if (receive.peer == any)
    fail(ErrorClass::rank,
         "the source is MPI_ANY_SOURCE, but on a stream must be a rank or MPI_PROC_NULL");

  std::vector<collectives::StreamTransfer> transfers;
  for (const Transfer* each : {&send, &receive}) {
    if (!each->buffer.empty())
      transfers.push_back({each == &send, each->buffer, &communicator.member(each->peer)});
  }
  collectives::NcclBackend& nccl_backend = call.process.nccl_backend;
  nccl_backend.wait_for(
      route_transfers(nccl_backend, {nccl_backend, communicator, communicator.nccl_communicators},
                      transfers, *call.stream()));
}

void send_on_stream(Call& call, const void* data, Count count, MPI_Datatype type, int destination,
                    MPI_Comm comm) {
  send_and_receive_on_stream(call, data, count, type, destination, nullptr, 0, MPI_BYTE,
                             MPI_PROC_NULL, comm);
}

void receive(Call& call, void* data, Count count, MPI_Datatype type, int source, MPI_Comm comm) {
  send_and_receive_on_stream(call, nullptr, 0, MPI_BYTE, MPI_PROC_NULL, data, count, type, source,
                             comm);
}

void get_nearest_gpu(Call& call, int* ordinal) {
  call.process.require_connected();
  output(ordinal, "ordinal") = call.process.nearest_gpu();
}

}  // namespace

TROUPE_ON_STREAM(MPIX_Send_on_stream, 5, send_on_stream);
TROUPE_ON_STREAM(MPIX_Recv_on_stream, 5, receive);
TROUPE_ON_STREAM(MPIX_Sendrecv_on_stream, 9, send_and_receive_on_stream);
TROUPE_ENTRY(MPIX_Get_nearest_gpu, 1, get_nearest_gpu);

TROUPE_DEFINE(MPIX_Query_cuda_support, int)() {
  Process& process = Process::get();
  const EngineLock::Held held(process.engine.progress.lock());
  return process.devices.are_usable() ? 1 : 0;
}

}  // namespace troupe::mpi
