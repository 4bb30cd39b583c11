// The collectives that combine data, and MPI_Reduce_local.
#include "memory/reduce.h"
#include "mpi/collective_arguments.h"
#include "mpi/entry.h"
#include "runtime/bound_operation.h"

namespace troupe::mpi {
namespace {

[[gnu::noinline]] Reduction bind(Call& call, MPI_Op op, UserDatatype& type) {
  const std::optional<ReduceOp> predefined = to_predefined_operation(op);
  if (!predefined) {
    const auto bound = make<BoundOperation>(to_user_operation(op), type);
    call.keep(*bound);
    return bound->reduction();
  }
  if (type.element()) return predefined_reduction(*predefined, *type.element());
  if (type.size() == 0)
    return predefined_reduction(ReduceOp::bitwise_or, Element::byte);  // Any will do.
  fail(ErrorClass::operation,
       "{} does not apply to a datatype that mixes several types; supply an operation with "
       "MPI_Op_create",
       name_of(*predefined));
}

// For a call in which every rank has `count` items.
[[gnu::always_inline]] inline void set_reduction(Call& call, Operation& operation, Count count,
                                                 MPI_Datatype handle, MPI_Op op) {
  UserDatatype& type = call.datatype(handle);
  const std::optional<ReduceOp> predefined = to_predefined_operation(op);
  operation.signature.set_data(static_cast<std::size_t>(count), type);
  operation.signature.set_op(predefined);
  operation.reduction = predefined && type.element()
                            ? predefined_reduction(*predefined, *type.element())
                            : bind(call, op, type);
  operation.is_reproducible = call.process.settings().reproducible;
}

// In place, the input is in the receive buffer.
[[gnu::always_inline]] inline Buffer to_input(Call& call, const Communicator& communicator,
                                              const void* send, const void* receive, Count count,
                                              MPI_Datatype type) {
  if (send == MPI_IN_PLACE && !communicator.is_inter())
    return call.buffer(receive, count, type, "receive buffer");
  return call.buffer(send, count, type, "send buffer");
}

void reduce(Call& call, const void* send, void* receive, Count count, MPI_Datatype type, MPI_Op op,
            int root, MPI_Comm comm) {
  UserCommunicator& communicator = call.communicator(comm);
  auto operation = new_operation<Collective::reduce>(call, communicator, "reduce");
  set_root(operation, root, communicator);
  if (operation.role == Role::root)
    operation.output = call.buffer(receive, count, type, "receive buffer");
  if (operation.role != Role::bystander) set_reduction(call, operation, count, type, op);
  if (operation.role == Role::member) {
    operation.input = call.buffer(send, count, type, "send buffer");
  } else if (!communicator.is_inter()) {
    operation.input = to_input(call, communicator, send, receive, count, type);
  }
  submit(call, communicator, operation);
}

[[gnu::flatten]] void allreduce(Call& call, const void* send, void* receive, Count count,
                                MPI_Datatype type, MPI_Op op, MPI_Comm comm) {
  UserCommunicator& communicator = call.communicator(comm);
  auto operation = new_operation<Collective::allreduce>(call, communicator, "allreduce");
  operation.output = call.buffer(receive, count, type, "receive buffer");
  operation.input = to_input(call, communicator, send, receive, count, type);
  set_reduction(call, operation, count, type, op);
  submit(call, communicator, operation);
}

void reduce_scatter(Call& call, const void* send, void* receive, Integers counts, MPI_Datatype type,
                    MPI_Op op, MPI_Comm comm) {
  UserCommunicator& communicator = call.communicator(comm);
  auto operation = new_operation<Collective::reduce_scatter>(call, communicator, "reduce-scatter");
  operation.parts = std::make_unique<collectives::Parts>();
  std::vector<std::size_t>& starts = operation.parts->starts;
  counts.require(1, "counts");
  Count total = 0;
  starts.push_back(0);
  for (int rank = 0; rank < communicator.size(); ++rank) {
    total = checked_sum(total, static_cast<Count>(to_count(counts[rank])));
    starts.push_back(static_cast<std::size_t>(total));
  }
  operation.output = call.buffer(receive, counts[communicator.rank()], type, "receive buffer");
  operation.input = to_input(call, communicator, send, receive, total, type);
  set_reduction(call, operation, total, type, op);
  for (std::size_t& start : starts) start *= to_datatype(type).size();  // From items to bytes.
  if (!communicator.is_inter()) operation.signature.add_block_starts(starts);
  submit(call, communicator, operation);
}

void reduce_scatter_block(Call& call, const void* send, void* receive, Count count,
                          MPI_Datatype type, MPI_Op op, MPI_Comm comm) {
  UserCommunicator& communicator = call.communicator(comm);
  auto operation =
      new_operation<Collective::reduce_scatter>(call, communicator, "reduce-scatter of blocks");
  const Count total = checked_product(static_cast<Count>(to_count(count)), communicator.size());
  operation.output = call.buffer(receive, count, type, "receive buffer");
  operation.input = to_input(call, communicator, send, receive, total, type);
  // The two groups of an intercommunicator agree only on the total.
  set_reduction(call, operation, communicator.is_inter() ? total : count, type, op);
  submit(call, communicator, operation);
}

template <bool is_exclusive>
void scan(Call& call, const void* send, void* receive, Count count, MPI_Datatype type, MPI_Op op,
          MPI_Comm comm) {
  UserCommunicator& communicator = call.intracommunicator(comm);
  auto operation = new_operation<is_exclusive ? Collective::exclusive_scan : Collective::scan>(
      call, communicator, is_exclusive ? CallNumber("exscan") : CallNumber("scan"));
  if (!is_exclusive || communicator.rank() > 0)
    operation.output = call.buffer(receive, count, type, "receive buffer");
  operation.input = to_input(call, communicator, send, receive, count, type);
  set_reduction(call, operation, count, type, op);
  submit(call, communicator, operation);
}

void reduce_local(Call& call, const void* in, void* in_out, Count count, MPI_Datatype type,
                  MPI_Op op) {
  const Buffer left = call.buffer(in, count, type, "input buffer");
  const Buffer right = call.buffer(in_out, count, type, "output buffer");
  troupe::reduce(bind(call, op, call.datatype(type)), left, right, right);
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
