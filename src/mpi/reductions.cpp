// The collectives that combine data, and MPI_Reduce_local.
#include "collectives/intercommunicator.h"
#include "collectives/packed.h"
#include "mpi/collective_call.h"
#include "mpi/entry.h"
#include "runtime/bound_operation.h"

namespace troupe::mpi {
namespace {

using collectives::Input;
using collectives::Output;
using collectives::Pattern;

[[gnu::noinline]] Reduction bind(Call& call, MPI_Op operation, UserDatatype& type) {
  const std::optional<Operation> predefined = to_predefined_operation(operation);
  if (!predefined) {
    const auto bound = make<BoundOperation>(to_user_operation(operation), type);
    call.keep(*bound);
    return bound->reduction();
  }
  if (type.element()) return predefined_reduction(*predefined, *type.element());
  if (type.size() == 0)
    return predefined_reduction(Operation::bitwise_or, Element::byte);  // Any will do.
  fail(ErrorClass::operation,
       "{} does not apply to a datatype that mixes several types; supply an operation with "
       "MPI_Op_create",
       name_of(*predefined));
}

// For a call in which every rank has `count` items.
[[gnu::always_inline]] inline Reduction to_reduction(Meeting& meeting, Count count,
                                                     MPI_Datatype handle, MPI_Op operation) {
  UserDatatype& type = meeting.call.datatype(handle);
  const std::optional<Operation> predefined = to_predefined_operation(operation);
  meeting.terms.take_data(static_cast<std::size_t>(count), type);
  meeting.terms.take_operation(predefined);
  Reduction reduction = predefined && type.element()
                            ? predefined_reduction(*predefined, *type.element())
                            : bind(meeting.call, operation, type);
  // Operands that keep rank order are grouped in one way, wherever the ranks are.
  if (meeting.call.process.settings().reproducible) reduction.is_commutative = false;
  return reduction;
}

// Nothing if the program supplies the operation.
plans::Arithmetic to_arithmetic(MPI_Op operation, MPI_Datatype type) {
  const std::optional<Operation> predefined = to_predefined_operation(operation);
  const std::optional<Element> element = to_datatype(type).element();
  return predefined && element ? plans::Arithmetic({*element, *predefined}) : std::nullopt;
}

constexpr auto start_packed = [](const Team& team, const auto&... arguments) {
  return on_packed(team, arguments...);
};

// Runs start(team, input, output) on packed bytes.
void run_packed(const Meeting& meeting, const Buffer& input, const Buffer& output,
                const auto& start) {
  run_with(meeting, start_packed, input, output, start);
}

// The same for a reduction that NCCL has.
void run_packed(const Meeting& meeting, const Buffer& input, const Buffer& output,
                const auto& start, const auto& make_plan) {
  if (meeting.communicator.is_inter()) return run_packed(meeting, input, output, start);
  const auto make_whole_plan = [&] {
    Plan plan = make_plan();
    if (meeting.call.process.settings().reproducible)
      plan.objection = collectives::Objection::reproducible;
    return plan;
  };
  run_or_plan(meeting, input.size(), make_whole_plan, start_packed, input, output, start);
}

// And for one whose every element stands alone, so that it can be staged in segments.
[[gnu::always_inline]] inline void run_elementwise(const Meeting& meeting, const Buffer& input,
                                                   const Buffer& output, const auto& start,
                                                   MPI_Op operation, MPI_Datatype type,
                                                   std::optional<int> root) {
  run_packed(meeting, input, output, start, [&] {
    Plan plan = plans::reduce(input, output, to_arithmetic(operation, type), root);
    plan.on_host = start;
    plan.unit = bind(meeting.call, operation, meeting.call.datatype(type)).element_bytes;
    return plan;
  });
}

// In place, the input is in the receive buffer.
[[gnu::always_inline]] inline Buffer to_input(Call& call, const Communicator& communicator,
                                              const void* send, const void* receive, Count count,
                                              MPI_Datatype type) {
  if (send == MPI_IN_PLACE && !communicator.is_inter())
    return call.buffer(receive, count, type, "receive buffer");
  return call.buffer(send, count, type, "send buffer");
}

void reduce(Call& call, const void* send, void* receive, Count count, MPI_Datatype type,
            MPI_Op operation, int root, MPI_Comm comm) {
  UserCommunicator& communicator = call.communicator(comm);
  Meeting meeting(call, communicator, "reduce");
  const Role role = to_role(root, meeting);
  if (role == Role::bystander) return run(meeting, Pattern());
  const Buffer result =
      role == Role::root ? call.buffer(receive, count, type, "receive buffer") : Buffer();
  const Reduction reduction = to_reduction(meeting, count, type, operation);
  const bool is_inter = communicator.is_inter();
  if (is_inter && role == Role::root) return run(meeting, Pattern{.receives = {{0, result}}});

  const Buffer own = role == Role::root && send == MPI_IN_PLACE
                         ? result
                         : call.buffer(send, count, type, "send buffer");
  const auto start = [=](const Team& team, Input input, Output output) {
    return is_inter ? collectives::inter::reduce(team, input, reduction, root)
                    : collectives::reduce(team, input, output, reduction, root);
  };
  run_elementwise(meeting, own, result, start, operation, type, root);
}

[[gnu::flatten]] void allreduce(Call& call, const void* send, void* receive, Count count,
                                MPI_Datatype type, MPI_Op operation, MPI_Comm comm) {
  UserCommunicator& communicator = call.communicator(comm);
  Meeting meeting(call, communicator, "allreduce");
  const Buffer result = call.buffer(receive, count, type, "receive buffer");
  const Buffer own = to_input(call, communicator, send, receive, count, type);
  const Reduction reduction = to_reduction(meeting, count, type, operation);
  const auto start = [=, is_inter = communicator.is_inter()](const Team& team, Input input,
                                                             Output output) {
    return is_inter ? collectives::inter::allreduce(team, input, output, reduction)
                    : collectives::allreduce(team, input, output, reduction);
  };
  run_now_or(
      meeting, own.size(),
      [&](const Immediate& now) { return now.allreduce(own, result, reduction); },
      [&](const Team& team) { return on_packed(team, own, result, start); },
      [&] { run_elementwise(meeting, own, result, start, operation, type, std::nullopt); });
}

void reduce_and_scatter(Meeting meeting, const void* send, void* receive, auto count_of,
                        MPI_Datatype type, MPI_Op operation, bool has_equal_counts) {
  Call& call = meeting.call;
  const Communicator& communicator = meeting.communicator;
  std::vector<std::size_t> starts{0};
  Count total = 0;
  for (int rank = 0; rank < communicator.size(); ++rank) {
    total = checked_sum(total, static_cast<Count>(to_count(count_of(rank))));
    starts.push_back(static_cast<std::size_t>(total));
  }
  const Buffer result = call.buffer(receive, count_of(communicator.rank()), type, "receive buffer");
  const Buffer own = to_input(call, communicator, send, receive, total, type);
  const bool signs_block = has_equal_counts && !communicator.is_inter();
  const Reduction reduction =
      to_reduction(meeting, signs_block ? count_of(0) : total, type, operation);
  if (!has_equal_counts && !communicator.is_inter()) meeting.terms.take_cuts(starts);
  const std::size_t item_bytes = to_datatype(type).size();
  const auto start = [=, is_inter = communicator.is_inter()](const Team& team, Input input,
                                                             Output output) {
    const Blocks blocks = Blocks::unequal(input, starts, item_bytes);
    return is_inter ? collectives::inter::reduce_scatter(team, blocks, output, reduction)
                    : collectives::reduce_scatter(team, blocks, output, reduction);
  };
  run_packed(meeting, own, result, start, [&] {
    return plans::reduce_scatter(Blocks::unequal(own, starts, item_bytes), result,
                                 to_arithmetic(operation, type), communicator.rank(),
                                 communicator.size());
  });
}

void reduce_scatter(Call& call, const void* send, void* receive, Integers counts, MPI_Datatype type,
                    MPI_Op operation, MPI_Comm comm) {
  reduce_and_scatter(
      {call, call.communicator(comm), "reduce-scatter"}, send, receive,
      [&](int rank) { return counts.require(1, "counts")[rank]; }, type, operation, false);
}

void reduce_scatter_block(Call& call, const void* send, void* receive, Count count,
                          MPI_Datatype type, MPI_Op operation, MPI_Comm comm) {
  reduce_and_scatter(
      {call, call.communicator(comm), "reduce-scatter of blocks"}, send, receive,
      [&](int /*rank*/) { return count; }, type, operation, true);
}

template <bool is_exclusive>
void scan(Call& call, const void* send, void* receive, Count count, MPI_Datatype type,
          MPI_Op operation, MPI_Comm comm) {
  UserCommunicator& communicator = call.intracommunicator(comm);
  Meeting meeting(call, communicator, is_exclusive ? Named("exscan") : Named("scan"));
  const Buffer result = is_exclusive && communicator.rank() == 0
                            ? Buffer()
                            : call.buffer(receive, count, type, "receive buffer");
  const Buffer own = to_input(call, communicator, send, receive, count, type);
  const Reduction reduction = to_reduction(meeting, count, type, operation);
  run_packed(meeting, own, result, [=](const Team& team, Input input, Output output) {
    return collectives::scan(team, input, output, reduction, is_exclusive);
  });
}

void reduce_local(Call& call, const void* in, void* in_out, Count count, MPI_Datatype type,
                  MPI_Op operation) {
  const Buffer left = call.buffer(in, count, type, "input buffer");
  const Buffer right = call.buffer(in_out, count, type, "output buffer");
  const Reduction reduction = bind(call, operation, call.datatype(type));
  if (left.is_plain() && right.is_plain())
    return reduction.apply(left.data(), right.data(), right.data(), left.size());
  std::vector<std::byte> packed_left(left.size());
  std::vector<std::byte> packed_right(left.size());
  left.read(0, packed_left);
  right.read(0, packed_right);
  reduction.apply(packed_left.data(), packed_right.data(), packed_right.data(), left.size());
  right.write(0, packed_right);
}

}  // namespace

TROUPE_COLLECTIVE_AND_LARGE(MPI_Reduce, MPI_Ireduce, 7, reduce);
TROUPE_COLLECTIVE_AND_LARGE(MPI_Allreduce, MPI_Iallreduce, 6, allreduce);
TROUPE_COLLECTIVE_AND_LARGE(MPI_Reduce_scatter, MPI_Ireduce_scatter, 6, reduce_scatter);
TROUPE_COLLECTIVE_AND_LARGE(MPI_Reduce_scatter_block, MPI_Ireduce_scatter_block, 6,
                            reduce_scatter_block);
TROUPE_COLLECTIVE_AND_LARGE(MPI_Scan, MPI_Iscan, 6, scan<false>);
TROUPE_COLLECTIVE_AND_LARGE(MPI_Exscan, MPI_Iexscan, 6, scan<true>);
TROUPE_ON_STREAM(MPIX_Reduce_on_stream, 7, reduce);
TROUPE_ON_STREAM(MPIX_Allreduce_on_stream, 6, allreduce);
TROUPE_ON_STREAM(MPIX_Reduce_scatter_on_stream, 6, reduce_scatter);
TROUPE_ON_STREAM(MPIX_Reduce_scatter_block_on_stream, 6, reduce_scatter_block);
TROUPE_ENTRY_AND_LARGE(MPI_Reduce_local, 5, reduce_local);

}  // namespace troupe::mpi
