// The collectives among a topology's neighbours.
#include "mpi/collective_arguments.h"
#include "mpi/entry.h"

namespace troupe::mpi {
namespace {

// In an allgather every neighbour is sent the one block.
void exchange_with_neighbors(Call& call, const BlockArguments& outgoing, bool has_one_block,
                             const BlockArguments& incoming, MPI_Comm comm) {
  UserCommunicator& communicator = call.communicator(comm);
  auto operation = new_operation<Collective::neighborhood>(
      call, communicator,
      has_one_block ? CallNumber("neighbor allgather") : CallNumber("neighbor alltoall"));
  if (!communicator.topology)
    fail(ErrorClass::topology,
         "the communicator has no topology; make one with a call such as MPI_Cart_create");
  const Neighborhood neighborhood = neighborhood_of(communicator.rank(), *communicator.topology);
  operation.parts = std::make_unique<collectives::Parts>();
  collectives::Pattern& pattern = operation.parts->listed;
  for (const auto& [rank, block] : neighborhood.destinations) {
    pattern.sends.push_back({rank, outgoing.block(call, has_one_block ? 0 : block, "send buffer")});
  }
  for (const auto& [rank, block] : neighborhood.sources)
    pattern.receives.push_back({rank, incoming.block(call, block, "receive buffer")});
  if (!pattern.receives.empty()) sign_pairwise(call, operation.signature, outgoing, incoming);
  submit(call, communicator, operation);
}

template <bool has_one_block>
void exchange_equal(Call& call, const void* send, Count send_count, MPI_Datatype send_type,
                    void* receive, Count receive_count, MPI_Datatype receive_type, MPI_Comm comm) {
  exchange_with_neighbors(call, {send, send_count, send_type}, has_one_block,
                          {receive, receive_count, receive_type}, comm);
}

void neighbor_allgather_varying(Call& call, const void* send, Count send_count,
                                MPI_Datatype send_type, void* receive, Integers counts,
                                Integers displacements, MPI_Datatype receive_type, MPI_Comm comm) {
  exchange_with_neighbors(call, {send, send_count, send_type}, true,
                          {receive, counts, displacements, receive_type}, comm);
}

void neighbor_alltoall_varying(Call& call, const void* send, Integers send_counts,
                               Integers send_displacements, auto send_types, void* receive,
                               Integers receive_counts, Integers receive_displacements,
                               auto receive_types, MPI_Comm comm) {
  exchange_with_neighbors(call, {send, send_counts, send_displacements, send_types}, false,
                          {receive, receive_counts, receive_displacements, receive_types}, comm);
}

}  // namespace

TROUPE_COLLECTIVE_AND_LARGE(MPI_Neighbor_allgather, MPI_Ineighbor_allgather, 7,
                            exchange_equal<true>);
TROUPE_COLLECTIVE_AND_LARGE(MPI_Neighbor_allgatherv, MPI_Ineighbor_allgatherv, 8,
                            neighbor_allgather_varying);
TROUPE_COLLECTIVE_AND_LARGE(MPI_Neighbor_alltoall, MPI_Ineighbor_alltoall, 7,
                            exchange_equal<false>);
TROUPE_COLLECTIVE_AND_LARGE(MPI_Neighbor_alltoallv, MPI_Ineighbor_alltoallv, 9,
                            neighbor_alltoall_varying);
TROUPE_COLLECTIVE_AND_LARGE(MPI_Neighbor_alltoallw, MPI_Ineighbor_alltoallw, 9,
                            neighbor_alltoall_varying);

}  // namespace troupe::mpi
