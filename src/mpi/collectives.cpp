// The collectives that move data without combining it.
#include "collectives/intercommunicator.h"
#include "mpi/collective_call.h"
#include "mpi/entry.h"

namespace troupe::mpi {
namespace {

using collectives::Pattern;

constexpr const char* sent = "send buffer";
constexpr const char* received = "receive buffer";

// What a rank passes to itself involves no message, whose receiver would notice a mismatch.
void check_own_block(const Buffer& data, const Buffer& room) {
  if (data.size() == room.size()) return;
  fail(data.size() > room.size() ? ErrorClass::truncate : ErrorClass::not_same,
       "this rank sends {} bytes to itself but expects {}; pass send and receive counts that agree",
       data.size(), room.size());
}

void barrier(Call& call, MPI_Comm comm) {
  UserCommunicator& communicator = call.communicator(comm);
  if (communicator.is_inter()) return run(call, communicator, collectives::inter::barrier);
  run(call, communicator, collectives::barrier);
}

void broadcast(Call& call, void* data, Count count, MPI_Datatype type, int root, MPI_Comm comm) {
  UserCommunicator& communicator = call.communicator(comm);
  const Role role = to_role(root, communicator);
  if (role == Role::bystander) return run(call, communicator, Pattern());
  const Buffer buffer = call.buffer(data, count, type);
  if (!communicator.is_inter()) {
    run_with(call, communicator, collectives::broadcast, buffer, root);
  } else if (role == Role::root) {
    run(call, communicator, Pattern{.sends = {{0, buffer}}});
  } else {
    run_with(call, communicator, collectives::inter::broadcast, buffer, root);
  }
}

// A gather, or else a scatter, which is one run backwards. The root may pass its own block in
// place.
void collect(Call& call, bool gathers, const BlockArguments& own, const BlockArguments& all,
             int root, MPI_Comm comm) {
  UserCommunicator& communicator = call.communicator(comm);
  const Role role = to_role(root, communicator);
  const char* all_noun = gathers ? received : sent;
  const bool has_both = role == Role::root && !communicator.is_inter();
  const Buffer place = has_both ? all.block(call, root, all_noun) : Buffer();
  const bool has_own = role == Role::member || (has_both && !own.is_in_place());
  const Buffer block = has_own ? own.block(call, 0, gathers ? sent : received) : place;
  if (has_both) check_own_block(gathers ? block : place, gathers ? place : block);

  if (all.are_equal() && !communicator.is_inter()) {
    const Blocks blocks = has_both ? all.blocks(call, communicator.size(), all_noun)
                                   : Blocks::equal({}, block.size());
    return run(call, communicator, [=](const Team& team) {
      return gathers ? collectives::gather(team, block, blocks, root)
                     : collectives::scatter(team, blocks, block, root);
    });
  }
  Pattern pattern;
  const auto add = [&](bool sends, int rank, const Buffer& buffer) {
    sends ? pattern.sends.push_back({rank, buffer}) : pattern.receives.push_back({rank, buffer});
  };
  if (has_own) add(gathers, root, block);
  for (int rank = 0; role == Role::root && rank < communicator.partners().size(); ++rank) {
    if (rank != root || has_own) add(!gathers, rank, all.block(call, rank, all_noun));
  }
  run(call, communicator, std::move(pattern));
}

void gather(Call& call, const void* send, Count send_count, MPI_Datatype send_type, void* receive,
            Count receive_count, MPI_Datatype receive_type, int root, MPI_Comm comm) {
  collect(call, true, {send, send_count, send_type}, {receive, receive_count, receive_type}, root,
          comm);
}

void gather_varying(Call& call, const void* send, Count send_count, MPI_Datatype send_type,
                    void* receive, Integers counts, Integers displacements,
                    MPI_Datatype receive_type, int root, MPI_Comm comm) {
  collect(call, true, {send, send_count, send_type}, {receive, counts, displacements, receive_type},
          root, comm);
}

void scatter(Call& call, const void* send, Count send_count, MPI_Datatype send_type, void* receive,
             Count receive_count, MPI_Datatype receive_type, int root, MPI_Comm comm) {
  collect(call, false, {receive, receive_count, receive_type}, {send, send_count, send_type}, root,
          comm);
}

void scatter_varying(Call& call, const void* send, Integers counts, Integers displacements,
                     MPI_Datatype send_type, void* receive, Count receive_count,
                     MPI_Datatype receive_type, int root, MPI_Comm comm) {
  collect(call, false, {receive, receive_count, receive_type},
          {send, counts, displacements, send_type}, root, comm);
}

void allgather_across(Call& call, UserCommunicator& communicator, const Buffer& own,
                      const BlockArguments& all) {
  Pattern pattern;
  for (int rank = 0; rank < communicator.partners().size(); ++rank) {
    pattern.sends.push_back({rank, own});
    pattern.receives.push_back({rank, all.block(call, rank, received)});
  }
  run(call, communicator, std::move(pattern));
}

Buffer own_block(Call& call, const void* send, Count count, MPI_Datatype type,
                 const Buffer& place) {
  const Buffer block = send == MPI_IN_PLACE ? place : call.buffer(send, count, type, sent);
  check_own_block(block, place);
  return block;
}

void allgather(Call& call, const void* send, Count send_count, MPI_Datatype send_type,
               void* receive, Count receive_count, MPI_Datatype receive_type, MPI_Comm comm) {
  UserCommunicator& communicator = call.communicator(comm);
  const BlockArguments all(receive, receive_count, receive_type);
  if (communicator.is_inter())
    return allgather_across(call, communicator, call.buffer(send, send_count, send_type, sent),
                            all);
  const Blocks blocks = all.blocks(call, communicator.size(), received);
  const Buffer block = own_block(call, send, send_count, send_type, blocks.of(communicator.rank()));
  run_with(call, communicator, collectives::allgather, block, blocks);
}

// Every rank knows every size, so the blocks are described as one layout and gathered as usual.
void allgather_varying(Call& call, const void* send, Count send_count, MPI_Datatype send_type,
                       void* receive, Integers counts, Integers displacements,
                       MPI_Datatype receive_type, MPI_Comm comm) {
  UserCommunicator& communicator = call.communicator(comm);
  const BlockArguments all(receive, counts, displacements, receive_type);
  if (communicator.is_inter())
    return allgather_across(call, communicator, call.buffer(send, send_count, send_type, sent),
                            all);
  const Datatype& item = call.datatype(receive_type);
  Datatype::Builder builder;
  std::vector<std::size_t> starts{0};
  for (int rank = 0; rank < communicator.size(); ++rank) {
    starts.push_back(starts.back() + all.block(call, rank, received).size());
    builder.add(displacements[rank] * item.extent(), static_cast<std::size_t>(counts[rank]), item);
  }
  const Datatype whole = builder.build();
  const Buffer block =
      own_block(call, send, send_count, send_type,
                Blocks::unequal(whole.view(receive, 1), starts, 1).of(communicator.rank()));
  run(call, communicator, [=, starts = std::move(starts)](const Team& team) {
    return collectives::allgather(team, block, Blocks::unequal(whole.view(receive, 1), starts, 1));
  });
}

void exchange_blocks(Call& call, const BlockArguments& outgoing, const BlockArguments& incoming,
                     MPI_Comm comm) {
  UserCommunicator& communicator = call.communicator(comm);
  const bool is_in_place = outgoing.is_in_place() && !communicator.is_inter();
  const int size = communicator.partners().size();
  if (incoming.are_equal() && !communicator.is_inter()) {
    const Blocks to = incoming.blocks(call, size, received);
    const Blocks from = is_in_place ? to : outgoing.blocks(call, size, sent);
    check_own_block(from.of(0), to.of(0));
    return run_with(call, communicator, collectives::alltoall, from, to);
  }
  Pattern pattern{.is_in_place = is_in_place};
  for (int distance = 0; distance < size; ++distance) {
    const int rank = (communicator.rank() + distance) % size;
    const Buffer place = incoming.block(call, rank, received);
    pattern.receives.push_back({rank, place});
    pattern.sends.push_back({rank, is_in_place ? place : outgoing.block(call, rank, sent)});
  }
  run(call, communicator, std::move(pattern));
}

void alltoall(Call& call, const void* send, Count send_count, MPI_Datatype send_type, void* receive,
              Count receive_count, MPI_Datatype receive_type, MPI_Comm comm) {
  exchange_blocks(call, {send, send_count, send_type}, {receive, receive_count, receive_type},
                  comm);
}

// The v form has one type for each side, and the w form an array of them.
void alltoall_varying(Call& call, const void* send, Integers send_counts,
                      Integers send_displacements, auto send_types, void* receive,
                      Integers receive_counts, Integers receive_displacements, auto receive_types,
                      MPI_Comm comm) {
  exchange_blocks(call, {send, send_counts, send_displacements, send_types},
                  {receive, receive_counts, receive_displacements, receive_types}, comm);
}

}  // namespace

TROUPE_COLLECTIVE(MPI_Barrier, MPI_Ibarrier, MPI_Barrier_init, 1, barrier);
TROUPE_COLLECTIVE_AND_LARGE(MPI_Bcast, MPI_Ibcast, 5, broadcast);
TROUPE_COLLECTIVE_AND_LARGE(MPI_Gather, MPI_Igather, 8, gather);
TROUPE_COLLECTIVE_AND_LARGE(MPI_Gatherv, MPI_Igatherv, 9, gather_varying);
TROUPE_COLLECTIVE_AND_LARGE(MPI_Scatter, MPI_Iscatter, 8, scatter);
TROUPE_COLLECTIVE_AND_LARGE(MPI_Scatterv, MPI_Iscatterv, 9, scatter_varying);
TROUPE_COLLECTIVE_AND_LARGE(MPI_Allgather, MPI_Iallgather, 7, allgather);
TROUPE_COLLECTIVE_AND_LARGE(MPI_Allgatherv, MPI_Iallgatherv, 8, allgather_varying);
TROUPE_COLLECTIVE_AND_LARGE(MPI_Alltoall, MPI_Ialltoall, 7, alltoall);
TROUPE_COLLECTIVE_AND_LARGE(MPI_Alltoallv, MPI_Ialltoallv, 9, alltoall_varying);
TROUPE_COLLECTIVE_AND_LARGE(MPI_Alltoallw, MPI_Ialltoallw, 9, alltoall_varying);

}  // namespace troupe::mpi
