// The collectives that move data without combining it.
#include "mpi/collective_arguments.h"
#include "mpi/entry.h"

namespace troupe::mpi {
namespace {

using collectives::Parts;
using collectives::Receive;
using collectives::Send;

constexpr const char* sent = "send buffer";
constexpr const char* received = "receive buffer";

// What a rank passes to itself involves no message, whose receiver would notice a mismatch.
void check_own_size(std::size_t data, std::size_t room) {
  if (data == room) return;
  fail(data > room ? ErrorClass::truncate : ErrorClass::not_same,
       "this rank sends {} bytes to itself but expects {}; pass send and receive counts that agree",
       data, room);
}

[[gnu::noinline]] void compare_own_types(Call& call, const BlockArguments& outgoing,
                                         const BlockArguments& incoming, std::size_t bytes) {
  CallSignature data;
  CallSignature room;
  outgoing.sign(call, data);
  incoming.sign(call, room);
  if (!are_at_odds(data.type, room.type)) return;
  fail(ErrorClass::not_same,
       "this rank sends {} to itself but expects {}; pass send and receive types that agree",
       describe_data(bytes, data.type, data.element),
       describe_data(bytes, room.type, room.element));
}

inline void check_own_type(Call& call, const BlockArguments& outgoing,
                           const BlockArguments& incoming, std::size_t bytes) {
  if (!outgoing.is_in_place() && !outgoing.has_type_of(incoming) && bytes > 0)
    compare_own_types(call, outgoing, incoming, bytes);
}

[[gnu::flatten]] void barrier(Call& call, MPI_Comm comm) {
  UserCommunicator& communicator = call.communicator(comm);
  auto operation = new_operation<Collective::barrier>(call, communicator, "barrier");
  submit(call, communicator, operation);
}

[[gnu::flatten]] void broadcast(Call& call, void* data, Count count, MPI_Datatype type, int root,
                                MPI_Comm comm) {
  UserCommunicator& communicator = call.communicator(comm);
  auto operation = new_operation<Collective::broadcast>(call, communicator, "broadcast");
  set_root(operation, root, communicator);
  if (operation.role != Role::bystander) {
    operation.output = call.buffer(data, count, type);
    sign_data(call, operation.signature, count, type);
  }
  submit(call, communicator, operation);
}

// A gather, or else a scatter, which is one run backwards. The root may pass its own block in
// place.
template <bool gathers>
void collect(Call& call, CallNumber name, const BlockArguments& own, const BlockArguments& all,
             int root, MPI_Comm comm) {
  UserCommunicator& communicator = call.communicator(comm);
  auto operation =
      new_operation<gathers ? Collective::gather : Collective::scatter>(call, communicator, name);
  set_root(operation, root, communicator);
  const char* all_noun = gathers ? received : sent;
  const bool is_root = operation.role == Role::root;
  const bool has_both = is_root && !communicator.is_inter();
  const bool has_own = operation.role == Role::member || (has_both && !own.is_in_place());
  const int count = communicator.partners().size();
  Buffer& block = gathers ? operation.input : operation.output;
  Buffer& whole = gathers ? operation.output : operation.input;

  if (!all.are_equal()) operation.parts = std::make_unique<Parts>();
  Buffer place;  // Of the root's own block, among all.
  if (is_root && all.are_equal()) {
    whole = all.whole(call, count, all_noun);
    if (has_both) place = operation.blocks_of(whole, count).of(root);
  } else if (is_root) {
    if (gathers) operation.parts->listed.receives = all.list<Receive>(call, count, all_noun);
    if (!gathers) operation.parts->listed.sends = all.list<Send>(call, count, all_noun);
    if (has_both) place = all.block(call, root, all_noun);
  }
  block = has_own ? own.block(call, 0, gathers ? sent : received) : place;
  if (has_both && has_own) {
    check_own_size((gathers ? block : place).size(), (gathers ? place : block).size());
    check_own_type(call, gathers ? own : all, gathers ? all : own, block.size());
  }
  if (operation.role != Role::bystander) (is_root ? all : own).sign(call, operation.signature);
  if (!all.are_equal()) operation.signature.forget_count();
  submit(call, communicator, operation);
}

void gather(Call& call, const void* send, Count send_count, MPI_Datatype send_type, void* receive,
            Count receive_count, MPI_Datatype receive_type, int root, MPI_Comm comm) {
  collect<true>(call, "gather", {send, send_count, send_type},
                {receive, receive_count, receive_type}, root, comm);
}

void gather_varying(Call& call, const void* send, Count send_count, MPI_Datatype send_type,
                    void* receive, Integers counts, Integers displacements,
                    MPI_Datatype receive_type, int root, MPI_Comm comm) {
  collect<true>(call, "gatherv", {send, send_count, send_type},
                {receive, counts, displacements, receive_type}, root, comm);
}

void scatter(Call& call, const void* send, Count send_count, MPI_Datatype send_type, void* receive,
             Count receive_count, MPI_Datatype receive_type, int root, MPI_Comm comm) {
  collect<false>(call, "scatter", {receive, receive_count, receive_type},
                 {send, send_count, send_type}, root, comm);
}

void scatter_varying(Call& call, const void* send, Integers counts, Integers displacements,
                     MPI_Datatype send_type, void* receive, Count receive_count,
                     MPI_Datatype receive_type, int root, MPI_Comm comm) {
  collect<false>(call, "scatterv", {receive, receive_count, receive_type},
                 {send, counts, displacements, send_type}, root, comm);
}

// This rank's block of an allgather, which in place is `place` itself.
[[gnu::always_inline]] inline Buffer own_block(Call& call, const void* send, Count count,
                                               MPI_Datatype type, const BlockArguments& all,
                                               const Buffer& place) {
  if (send == MPI_IN_PLACE) return place;
  const Buffer block = call.buffer(send, count, type, sent);
  check_own_size(block.size(), place.size());
  check_own_type(call, {send, count, type}, all, block.size());
  return block;
}

[[gnu::flatten]] void allgather(Call& call, const void* send, Count send_count,
                                MPI_Datatype send_type, void* receive, Count receive_count,
                                MPI_Datatype receive_type, MPI_Comm comm) {
  UserCommunicator& communicator = call.communicator(comm);
  auto operation = new_operation<Collective::allgather>(call, communicator, "allgather");
  const BlockArguments all(receive, receive_count, receive_type);
  operation.output = all.whole(call, communicator.partners().size(), received);
  if (communicator.is_inter()) {
    operation.input = call.buffer(send, send_count, send_type, sent);
  } else {
    const Buffer place =
        operation.blocks_of(operation.output, communicator.size()).of(communicator.rank());
    operation.input = own_block(call, send, send_count, send_type, all, place);
    sign_data(call, operation.signature, receive_count, receive_type);
  }
  submit(call, communicator, operation);
}

// Every rank knows every size, so one buffer can be all the blocks. It needs a layout of its own
// only if they do not follow each other.
Buffer all_blocks(Parts& parts, void* base, Integers counts, Integers displacements,
                  const Datatype& item) {
  const int size = static_cast<int>(parts.listed.receives.size());
  Count end = displacements[0];
  int rank = 0;
  for (; rank < size && displacements[rank] == end; ++rank) end += counts[rank];
  if (rank == size)
    return item.view(displaced(base, displacements[0] * item.extent()),
                     static_cast<std::size_t>(end - displacements[0]));

  Datatype::Builder builder;
  for (rank = 0; rank < size; ++rank)
    builder.add(displacements[rank] * item.extent(), static_cast<std::size_t>(counts[rank]), item);
  return parts.layout.emplace(builder.build()).view(base, 1);
}

void allgather_varying(Call& call, const void* send, Count send_count, MPI_Datatype send_type,
                       void* receive, Integers counts, Integers displacements,
                       MPI_Datatype receive_type, MPI_Comm comm) {
  UserCommunicator& communicator = call.communicator(comm);
  auto operation = new_operation<Collective::allgather>(call, communicator, "allgatherv");
  const BlockArguments all(receive, counts, displacements, receive_type);
  operation.parts = std::make_unique<Parts>();
  Parts& parts = *operation.parts;
  parts.listed.receives = all.list<Receive>(call, communicator.partners().size(), received);
  if (communicator.is_inter()) {
    operation.input = call.buffer(send, send_count, send_type, sent);
    return submit(call, communicator, operation);
  }

  const Datatype& item = call.datatype(receive_type);
  parts.starts.resize(parts.listed.receives.size() + 1);
  for (std::size_t next = 1; const Receive& each : parts.listed.receives) {
    parts.starts[next] = parts.starts[next - 1] + each.into.size();
    ++next;
  }
  operation.output = call.locate(all_blocks(parts, receive, counts, displacements, item));
  const Buffer place =
      operation.blocks_of(operation.output, communicator.size()).of(communicator.rank());
  operation.input = own_block(call, send, send_count, send_type, all, place);
  operation.signature.set_type(item);
  operation.signature.bytes = operation.output.size();
  operation.signature.add_block_starts(parts.starts);
  submit(call, communicator, operation);
}

[[gnu::flatten]] void alltoall(Call& call, const void* send, Count send_count,
                               MPI_Datatype send_type, void* receive, Count receive_count,
                               MPI_Datatype receive_type, MPI_Comm comm) {
  UserCommunicator& communicator = call.communicator(comm);
  auto operation = new_operation<Collective::alltoall>(call, communicator, "alltoall");
  const BlockArguments outgoing(send, send_count, send_type);
  const BlockArguments incoming(receive, receive_count, receive_type);
  const int count = communicator.partners().size();
  operation.output = incoming.whole(call, count, received);
  operation.input = outgoing.is_in_place() && !communicator.is_inter()
                        ? operation.output
                        : outgoing.whole(call, count, sent);
  if (!communicator.is_inter()) {
    const auto block_bytes = [&](const Buffer& whole) {
      return whole.size() / static_cast<std::size_t>(count);
    };
    if (operation.input.size() != operation.output.size())
      check_own_size(block_bytes(operation.input), block_bytes(operation.output));
    check_own_type(call, outgoing, incoming, block_bytes(operation.input));
    incoming.sign(call, operation.signature);
  }
  submit(call, communicator, operation);
}

void exchange_blocks(Call& call, CallNumber name, const BlockArguments& outgoing,
                     const BlockArguments& incoming, MPI_Comm comm) {
  UserCommunicator& communicator = call.communicator(comm);
  auto operation = new_operation<Collective::alltoall>(call, communicator, name);
  const int count = communicator.partners().size();
  operation.parts = std::make_unique<Parts>();
  collectives::Pattern& listed = operation.parts->listed;
  listed.is_in_place = outgoing.is_in_place() && !communicator.is_inter();
  listed.receives = incoming.list<Receive>(call, count, received);
  listed.sends = (listed.is_in_place ? incoming : outgoing).list<Send>(call, count, sent);
  if (!communicator.is_inter()) sign_pairwise(call, operation.signature, outgoing, incoming);
  submit(call, communicator, operation);
}

// The v form has one type for each side, and the w form an array of them.
void alltoall_varying(Call& call, const void* send, Integers send_counts,
                      Integers send_displacements, auto send_types, void* receive,
                      Integers receive_counts, Integers receive_displacements, auto receive_types,
                      MPI_Comm comm) {
  constexpr bool is_w = std::is_same_v<decltype(send_types), const MPI_Datatype*>;
  exchange_blocks(call, is_w ? CallNumber("alltoallw") : CallNumber("alltoallv"),
                  {send, send_counts, send_displacements, send_types},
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

TROUPE_ON_STREAM(MPIX_Bcast_on_stream, 5, broadcast);
TROUPE_ON_STREAM(MPIX_Gather_on_stream, 8, gather);
TROUPE_ON_STREAM(MPIX_Gatherv_on_stream, 9, gather_varying);
TROUPE_ON_STREAM(MPIX_Scatter_on_stream, 8, scatter);
TROUPE_ON_STREAM(MPIX_Scatterv_on_stream, 9, scatter_varying);
TROUPE_ON_STREAM(MPIX_Allgather_on_stream, 7, allgather);
TROUPE_ON_STREAM(MPIX_Allgatherv_on_stream, 8, allgather_varying);
TROUPE_ON_STREAM(MPIX_Alltoall_on_stream, 7, alltoall);
TROUPE_ON_STREAM(MPIX_Alltoallv_on_stream, 9, alltoall_varying);

}  // namespace troupe::mpi
