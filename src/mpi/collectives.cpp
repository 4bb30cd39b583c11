// Collective communication.
#include "collectives/collectives.h"

#include "collectives/packed.h"
#include "mpi/entry.h"

namespace troupe::mpi {
namespace {

using collectives::Blocks;
using collectives::Input;
using collectives::Output;
using collectives::run_to_completion;
using collectives::Team;

// Returns whether this rank is the root.
bool check_root(int root, const Communicator& communicator) {
  if (root < 0 || root >= communicator.size()) {
    fail(ErrorClass::root, "the root is {}, but must be from 0 to {}", root,
         communicator.size() - 1);
  }
  return root == communicator.rank();
}

Reduction to_reduction(MPI_Op operation, MPI_Datatype type) {
  return predefined_reduction(to_operation(operation), to_datatype(type).element().value());
}

// A buffer with `count` items for each rank.
Blocks to_blocks(Call& call, const void* data, Count count, MPI_Datatype type,
                 const Communicator& communicator, const char* noun) {
  const std::size_t block_bytes = call.buffer(data, count, type, noun).size();
  Count total = 0;
  if (__builtin_mul_overflow(count, communicator.size(), &total))
    total = std::numeric_limits<Count>::max();
  return Blocks::equal(call.buffer(data, total, type, noun), block_bytes);
}

// What a rank passes to itself involves no message, whose receiver would notice a mismatch.
void check_own_block(const Buffer& sent, const Buffer& room) {
  if (sent.size() > room.size()) {
    fail(ErrorClass::truncate,
         "this rank sends {} bytes to itself but has room for {}; pass send "
         "and receive counts that agree",
         sent.size(), room.size());
  }
}

void barrier(Call& call, MPI_Comm comm) {
  run_to_completion(call.communicator(comm), collectives::barrier);
}

void broadcast(Call& call, void* data, Count count, MPI_Datatype type, int root, MPI_Comm comm) {
  Communicator& communicator = call.communicator(comm);
  check_root(root, communicator);
  const Buffer buffer = call.buffer(data, count, type);
  run_to_completion(communicator,
                    [&](const Team& team) { return collectives::broadcast(team, buffer, root); });
}

void reduce(Call& call, const void* send, void* receive, Count count, MPI_Datatype type,
            MPI_Op operation, int root, MPI_Comm comm) {
  Communicator& communicator = call.communicator(comm);
  const bool is_root = check_root(root, communicator);
  const Buffer result = is_root ? call.buffer(receive, count, type, "receive buffer") : Buffer();
  const Buffer own =
      is_root && send == MPI_IN_PLACE ? result : call.buffer(send, count, type, "send buffer");
  const auto start = [reduction = to_reduction(operation, type), root](const Team& team,
                                                                       Input input, Output output) {
    return collectives::reduce(team, input, output, reduction, root);
  };
  run_to_completion(communicator,
                    [&](const Team& team) { return on_packed(team, own, result, start); });
}

void allreduce(Call& call, const void* send, void* receive, Count count, MPI_Datatype type,
               MPI_Op operation, MPI_Comm comm) {
  Communicator& communicator = call.communicator(comm);
  const Buffer result = call.buffer(receive, count, type, "receive buffer");
  const Buffer own = send == MPI_IN_PLACE ? result : call.buffer(send, count, type, "send buffer");
  const auto start = [reduction = to_reduction(operation, type)](const Team& team, Input input,
                                                                 Output output) {
    return collectives::allreduce(team, input, output, reduction);
  };
  run_to_completion(communicator,
                    [&](const Team& team) { return on_packed(team, own, result, start); });
}

struct Shares {
  Buffer own;
  Blocks all;
};

// This rank's block and, if it has them, everyone's. `own_data` may then be MPI_IN_PLACE.
Shares to_shares(Call& call, const Communicator& communicator, bool has_all, bool gathers,
                 const void* own_data, Count own_count, MPI_Datatype own_type, const void* all_data,
                 Count all_count, MPI_Datatype all_type) {
  const char* own_noun = gathers ? "send buffer" : "receive buffer";
  if (!has_all) {
    const Buffer own = call.buffer(own_data, own_count, own_type, own_noun);
    return {own, Blocks::equal({}, own.size())};
  }
  const Blocks all = to_blocks(call, all_data, all_count, all_type, communicator,
                               gathers ? "receive buffer" : "send buffer");
  const Buffer block = all.of(communicator.rank());
  const Buffer own =
      own_data == MPI_IN_PLACE ? block : call.buffer(own_data, own_count, own_type, own_noun);
  check_own_block(gathers ? own : block, gathers ? block : own);
  return {own, all};
}

void gather(Call& call, const void* send, Count send_count, MPI_Datatype send_type, void* receive,
            Count receive_count, MPI_Datatype receive_type, int root, MPI_Comm comm) {
  Communicator& communicator = call.communicator(comm);
  const Shares shares = to_shares(call, communicator, check_root(root, communicator), true, send,
                                  send_count, send_type, receive, receive_count, receive_type);
  run_to_completion(communicator, [&](const Team& team) {
    return collectives::gather(team, shares.own, shares.all, root);
  });
}

void scatter(Call& call, const void* send, Count send_count, MPI_Datatype send_type, void* receive,
             Count receive_count, MPI_Datatype receive_type, int root, MPI_Comm comm) {
  Communicator& communicator = call.communicator(comm);
  const Shares shares =
      to_shares(call, communicator, check_root(root, communicator), false, receive, receive_count,
                receive_type, send, send_count, send_type);
  run_to_completion(communicator, [&](const Team& team) {
    return collectives::scatter(team, shares.all, shares.own, root);
  });
}

void allgather(Call& call, const void* send, Count send_count, MPI_Datatype send_type,
               void* receive, Count receive_count, MPI_Datatype receive_type, MPI_Comm comm) {
  Communicator& communicator = call.communicator(comm);
  const Shares shares = to_shares(call, communicator, true, true, send, send_count, send_type,
                                  receive, receive_count, receive_type);
  run_to_completion(communicator, [&](const Team& team) {
    return collectives::allgather(team, shares.own, shares.all);
  });
}

}  // namespace

TROUPE_ENTRY(MPI_Barrier, 1, barrier);
TROUPE_ENTRY_AND_LARGE(MPI_Bcast, 5, broadcast);
TROUPE_ENTRY_AND_LARGE(MPI_Reduce, 7, reduce);
TROUPE_ENTRY_AND_LARGE(MPI_Allreduce, 6, allreduce);
TROUPE_ENTRY_AND_LARGE(MPI_Gather, 8, gather);
TROUPE_ENTRY_AND_LARGE(MPI_Scatter, 8, scatter);
TROUPE_ENTRY_AND_LARGE(MPI_Allgather, 7, allgather);

}  // namespace troupe::mpi
