// Checks of the arguments that sends and receives share.
#pragma once

#include "mpi/call.h"

namespace troupe::mpi {

// Halo exchanges pass null buffers at the edges of their grids, so nothing is asked of a buffer
// whose peer is MPI_PROC_NULL.
inline Count count_for(int peer, Count count) {
  return peer == nobody ? std::min<Count>(count, 0) : count;
}

// A large message from a GPU is explained once its two ends have met.
[[gnu::cold, gnu::noinline]] inline void explain_message(const Call& call, std::size_t bytes) {
  if (call.stream() || bytes == 0 || bytes >= rendezvous::fewest_device_bytes) return;
  call.process.nccl_backend.explain("message", {.fallback = collectives::FallbackReason::small});
}

// For TROUPE_STRICT and TROUPE_TRACE; returns Transfer::type. A blocking receive is traced with the
// size that arrives.
[[gnu::cold, gnu::noinline]] inline const Datatype* inspect(Call& call, std::size_t bytes, int rank,
                                                            MPI_Datatype type,
                                                            const Communicator& communicator,
                                                            bool has_size) {
  Engine& engine = call.process.engine;
  if (engine.tracer && has_size && rank >= 0)
    engine.tracer->declare(bytes, &communicator.partner(rank));
  return call.process.settings().strict && bytes > 0 ? &call.datatype(type) : nullptr;
}

inline Transfer check_send(Call& call, const void* data, Count count, MPI_Datatype type,
                           int destination, int tag, const Communicator& communicator) {
  const int peer = to_destination(destination, communicator);
  Transfer send{call.buffer(data, count_for(peer, count), type, "send buffer"), peer,
                to_send_tag(tag)};
  if (call.has_device_buffer()) [[unlikely]]
    explain_message(call, send.buffer.size());
  if (call.process.inspects_messages) [[unlikely]]
    send.type = inspect(call, send.buffer.size(), peer, type, communicator, true);
  return send;
}

inline Transfer check_receive(Call& call, void* data, Count count, MPI_Datatype type, int source,
                              int tag, const Communicator& communicator) {
  const int peer = to_source(source, communicator);
  Transfer receive{call.buffer(data, count_for(peer, count), type, "receive buffer"), peer,
                   to_receive_tag(tag)};
  if (call.process.inspects_messages) [[unlikely]]
    receive.type =
        inspect(call, receive.buffer.size(), peer, type, communicator, !call.is_blocking());
  return receive;
}

}  // namespace troupe::mpi
