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

[[gnu::noinline]] void compare_own_types(const Meeting& meeting, const BlockArguments& outgoing,
                                         const BlockArguments& incoming, const Buffer& block) {
  const Terms data = outgoing.terms_in(meeting);
  const Terms room = incoming.terms_in(meeting);
  if (!are_at_odds(data.type, room.type)) return;
  fail(ErrorClass::not_same,
       "this rank sends {} to itself but expects {}; pass send and receive types that agree",
       describe_data(block.size(), data.type, data.element),
       describe_data(block.size(), room.type, room.element));
}

inline void check_own_type(const Meeting& meeting, const BlockArguments& outgoing,
                           const BlockArguments& incoming, const Buffer& block) {
  if (!outgoing.is_in_place() && !outgoing.has_type_of(incoming) && block.size() > 0)
    compare_own_types(meeting, outgoing, incoming, block);
}

[[gnu::noinline]] void exchange_or_plan(const Meeting& meeting, const char* name, Pattern pattern) {
  const Call& call = meeting.call;
  const Communicator& communicator = meeting.communicator;
  if (!needs_plan(call, communicator, unknown_bytes)) return run(meeting, std::move(pattern));
  if (call.stream()) {  // As in NCCL, a rank with no data then has no part.
    std::erase_if(pattern.sends, [](const auto& send) { return send.data.size() == 0; });
    std::erase_if(pattern.receives, [](const auto& receive) { return receive.into.size() == 0; });
  }
  Plan plan = plans::exchange(name, pattern, communicator.rank());
  run_planned(meeting, unknown_bytes, std::move(plan),
              [pattern = std::move(pattern)](const Team& team) { return exchange(team, pattern); });
}

[[gnu::flatten]] void barrier(Call& call, MPI_Comm comm) {
  UserCommunicator& communicator = call.communicator(comm);
  const Meeting meeting(call, communicator, "barrier");
  run_now_or(
      meeting, 0, [](const Immediate& now) { return now.barrier(); }, collectives::barrier,
      [&] {
        communicator.is_inter() ? run(meeting, collectives::inter::barrier)
                                : run(meeting, collectives::barrier);
      });
}

[[gnu::flatten]] void broadcast(Call& call, void* data, Count count, MPI_Datatype type, int root,
                                MPI_Comm comm) {
  UserCommunicator& communicator = call.communicator(comm);
  Meeting meeting(call, communicator, "broadcast");
  const Role role = to_role(root, meeting);
  if (role == Role::bystander) return run(meeting, Pattern());
  const Buffer buffer = call.buffer(data, count, type);
  meeting.take_data(count, type);
  if (!communicator.is_inter()) {
    run_now_or_plan(
        meeting, buffer.size(), [&](const Immediate& now) { return now.broadcast(buffer, root); },
        [&] { return plans::broadcast(buffer, root); }, collectives::broadcast, buffer, root);
  } else if (role == Role::root) {
    run(meeting, Pattern{.sends = {{0, buffer}}});
  } else {
    run_with(meeting, collectives::inter::broadcast, buffer, root);
  }
}

// A gather, or else a scatter, which is one run backwards. The root may pass its own block in
// place.
void collect(Call& call, Named name, bool gathers, const BlockArguments& own,
             const BlockArguments& all, int root, MPI_Comm comm) {
  UserCommunicator& communicator = call.communicator(comm);
  Meeting meeting(call, communicator, name);
  const Role role = to_role(root, meeting);
  const char* all_noun = gathers ? received : sent;
  const bool has_both = role == Role::root && !communicator.is_inter();
  const Buffer place = has_both ? all.block(call, root, all_noun) : Buffer();
  const bool has_own = role == Role::member || (has_both && !own.is_in_place());
  const Buffer block = has_own ? own.block(call, 0, gathers ? sent : received) : place;
  if (has_both) check_own_block(gathers ? block : place, gathers ? place : block);
  if (has_both && has_own) check_own_type(meeting, gathers ? own : all, gathers ? all : own, block);
  if (role == Role::root && communicator.is_inter()) all.block(call, 0, all_noun);
  if (role != Role::bystander) meeting.terms = (role == Role::root ? all : own).terms_in(meeting);
  if (!all.are_equal()) meeting.terms.forget_count();

  const auto make_pattern = [&] {
    Pattern pattern;
    const auto add = [&](bool sends, int rank, const Buffer& buffer) {
      sends ? pattern.sends.push_back({rank, buffer}) : pattern.receives.push_back({rank, buffer});
    };
    if (has_own) add(gathers, root, block);
    for (int rank = 0; role == Role::root && rank < communicator.partners().size(); ++rank) {
      if (rank != root || has_own) add(!gathers, rank, all.block(call, rank, all_noun));
    }
    return pattern;
  };
  const char* plan_name = gathers ? "gather" : "scatter";
  // A vote would make every rank wait for all, which these do not otherwise.
  if (communicator.is_inter() || (!all.are_equal() && !call.stream()))
    return run(meeting, make_pattern());
  if (!all.are_equal()) return exchange_or_plan(meeting, plan_name, make_pattern());

  const Blocks blocks =
      has_both ? all.blocks(call, communicator.size(), all_noun) : Blocks::equal({}, block.size());
  run_or_plan(
      meeting, blocks.offset_of(communicator.size()),
      [&] { return plans::exchange(plan_name, make_pattern(), communicator.rank()); },
      [=](const Team& team) {
        return gathers ? collectives::gather(team, block, blocks, root)
                       : collectives::scatter(team, blocks, block, root);
      });
}

void gather(Call& call, const void* send, Count send_count, MPI_Datatype send_type, void* receive,
            Count receive_count, MPI_Datatype receive_type, int root, MPI_Comm comm) {
  collect(call, "gather", true, {send, send_count, send_type},
          {receive, receive_count, receive_type}, root, comm);
}

void gather_varying(Call& call, const void* send, Count send_count, MPI_Datatype send_type,
                    void* receive, Integers counts, Integers displacements,
                    MPI_Datatype receive_type, int root, MPI_Comm comm) {
  collect(call, "gatherv", true, {send, send_count, send_type},
          {receive, counts, displacements, receive_type}, root, comm);
}

void scatter(Call& call, const void* send, Count send_count, MPI_Datatype send_type, void* receive,
             Count receive_count, MPI_Datatype receive_type, int root, MPI_Comm comm) {
  collect(call, "scatter", false, {receive, receive_count, receive_type},
          {send, send_count, send_type}, root, comm);
}

void scatter_varying(Call& call, const void* send, Integers counts, Integers displacements,
                     MPI_Datatype send_type, void* receive, Count receive_count,
                     MPI_Datatype receive_type, int root, MPI_Comm comm) {
  collect(call, "scatterv", false, {receive, receive_count, receive_type},
          {send, counts, displacements, send_type}, root, comm);
}

Pattern allgather_pattern(Call& call, const Communicator& communicator, const Buffer& own,
                          const BlockArguments& all) {
  Pattern pattern;
  for (int rank = 0; rank < communicator.partners().size(); ++rank) {
    pattern.sends.push_back({rank, own});
    pattern.receives.push_back({rank, all.block(call, rank, received)});
  }
  return pattern;
}

[[gnu::noinline]] void allgather_across(const Meeting& meeting, const Buffer& own,
                                        const BlockArguments& all) {
  run(meeting, allgather_pattern(meeting.call, meeting.communicator, own, all));
}

[[gnu::always_inline]] inline Buffer own_block(Call& call, const void* send, Count count,
                                               MPI_Datatype type, const Buffer& place) {
  const Buffer block = send == MPI_IN_PLACE ? place : call.buffer(send, count, type, sent);
  check_own_block(block, place);
  return block;
}

[[gnu::flatten]] void allgather(Call& call, const void* send, Count send_count,
                                MPI_Datatype send_type, void* receive, Count receive_count,
                                MPI_Datatype receive_type, MPI_Comm comm) {
  UserCommunicator& communicator = call.communicator(comm);
  Meeting meeting(call, communicator, "allgather");
  const BlockArguments all(receive, receive_count, receive_type);
  if (communicator.is_inter())
    return allgather_across(meeting, call.buffer(send, send_count, send_type, sent), all);
  const Blocks blocks = all.blocks(call, communicator.size(), received);
  const Buffer block = own_block(call, send, send_count, send_type, blocks.of(communicator.rank()));
  check_own_type(meeting, {send, send_count, send_type}, all, block);
  meeting.take_data(receive_count, receive_type);
  run_now_or_plan(
      meeting, blocks.offset_of(communicator.size()),
      [&](const Immediate& now) { return now.allgather(block, blocks); },
      [&] { return plans::allgather(block, blocks.of({0, communicator.size()})); },
      collectives::allgather, block, blocks);
}

// Every rank knows every size, so the blocks are described as one layout and gathered as usual.
void allgather_varying(Call& call, const void* send, Count send_count, MPI_Datatype send_type,
                       void* receive, Integers counts, Integers displacements,
                       MPI_Datatype receive_type, MPI_Comm comm) {
  UserCommunicator& communicator = call.communicator(comm);
  Meeting meeting(call, communicator, "allgatherv");
  const BlockArguments all(receive, counts, displacements, receive_type);
  if (communicator.is_inter())
    return allgather_across(meeting, call.buffer(send, send_count, send_type, sent), all);
  const Datatype& item = call.datatype(receive_type);
  Datatype::Builder builder;
  std::vector<std::size_t> starts{0};
  for (int rank = 0; rank < communicator.size(); ++rank) {
    starts.push_back(starts.back() + all.block(call, rank, received).size());
    builder.add(displacements[rank] * item.extent(), static_cast<std::size_t>(counts[rank]), item);
  }
  const Datatype whole = builder.build();
  const Buffer room = call.locate(whole.view(receive, 1));
  const bool is_in_place = send == MPI_IN_PLACE;
  const Buffer block = own_block(call, send, send_count, send_type,
                                 Blocks::unequal(room, starts, 1).of(communicator.rank()));
  check_own_type(meeting, {send, send_count, send_type}, all, block);
  meeting.terms.take_type(item);
  meeting.terms.bytes = room.size();
  meeting.terms.take_cuts(starts);
  const auto make_plan = [&] {
    const Buffer own = is_in_place ? all.block(call, communicator.rank(), received) : block;
    return plans::exchange("allgather", allgather_pattern(call, communicator, own, all),
                           communicator.rank());
  };
  // The views need `whole`'s layout, which its copy keeps alive.
  run_or_plan(meeting, room.size(), make_plan,
              [whole, block, room, starts = std::move(starts)](const Team& team) {
                return collectives::allgather(team, block, Blocks::unequal(room, starts, 1));
              });
}

void exchange_blocks(Call& call, Named name, const BlockArguments& outgoing,
                     const BlockArguments& incoming, MPI_Comm comm) {
  UserCommunicator& communicator = call.communicator(comm);
  Meeting meeting(call, communicator, name);
  const bool is_in_place = outgoing.is_in_place() && !communicator.is_inter();
  const int size = communicator.partners().size();
  const auto make_pattern = [&] {
    Pattern pattern{.is_in_place = is_in_place};
    for (int distance = 0; distance < size; ++distance) {
      const int rank = (communicator.rank() + distance) % size;
      const Buffer place = incoming.block(call, rank, received);
      pattern.receives.push_back({rank, place});
      pattern.sends.push_back({rank, is_in_place ? place : outgoing.block(call, rank, sent)});
    }
    return pattern;
  };
  if (communicator.is_inter()) return run(meeting, make_pattern());
  if (!incoming.are_equal()) {
    Pattern pattern = make_pattern();
    take_pairwise(meeting, outgoing, incoming);
    return exchange_or_plan(meeting, "alltoall", std::move(pattern));
  }

  const Blocks to = incoming.blocks(call, size, received);
  const Blocks from = is_in_place ? to : outgoing.blocks(call, size, sent);
  check_own_block(from.of(0), to.of(0));
  check_own_type(meeting, outgoing, incoming, from.of(0));
  meeting.terms = incoming.terms_in(meeting);
  run_now_or_plan(
      meeting, to.offset_of(size), [&](const Immediate& now) { return now.alltoall(from, to); },
      [&] { return plans::exchange("alltoall", make_pattern(), communicator.rank()); },
      collectives::alltoall, from, to);
}

[[gnu::flatten]] void alltoall(Call& call, const void* send, Count send_count,
                               MPI_Datatype send_type, void* receive, Count receive_count,
                               MPI_Datatype receive_type, MPI_Comm comm) {
  exchange_blocks(call, "alltoall", {send, send_count, send_type},
                  {receive, receive_count, receive_type}, comm);
}

// The v form has one type for each side, and the w form an array of them.
void alltoall_varying(Call& call, const void* send, Integers send_counts,
                      Integers send_displacements, auto send_types, void* receive,
                      Integers receive_counts, Integers receive_displacements, auto receive_types,
                      MPI_Comm comm) {
  constexpr bool is_w = std::is_same_v<decltype(send_types), const MPI_Datatype*>;
  exchange_blocks(call, is_w ? Named("alltoallw") : Named("alltoallv"),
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
