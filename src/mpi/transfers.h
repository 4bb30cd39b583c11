// Checks of the arguments that sends and receives share.
#pragma once

#include "mpi/call.h"

namespace troupe::mpi {

// Halo exchanges pass null buffers at the edges of their grids, so nothing is asked of a buffer
// whose peer is MPI_PROC_NULL.
inline Count count_for(int peer, Count count) {
  return peer == nobody ? std::min<Count>(count, 0) : count;
}

inline Transfer check_send(Call& call, const void* data, Count count, MPI_Datatype type,
                           int destination, int tag, const Communicator& communicator) {
  const int peer = to_destination(destination, communicator);
  return {call.buffer(data, count_for(peer, count), type, "send buffer"), peer, to_send_tag(tag)};
}

inline Transfer check_receive(Call& call, void* data, Count count, MPI_Datatype type, int source,
                              int tag, const Communicator& communicator) {
  const int peer = to_source(source, communicator);
  return {call.buffer(data, count_for(peer, count), type, "receive buffer"), peer,
          to_receive_tag(tag)};
}

}  // namespace troupe::mpi
