#include "collectives/nccl/plan.h"

namespace troupe::collectives {
namespace {

using device::Instruction;
using Kind = Instruction::Kind;

std::uint64_t hash_all(auto... values) {
  std::uint64_t hash = 0;
  ((hash = hash_together(hash, static_cast<std::uint64_t>(values))), ...);
  return hash;
}

Plan plan_reduce_scatter(const Blocks& input, const Buffer& output, Arithmetic how, int rank,
                         int size) {
  Plan plan;
  const Buffer whole = input.of({0, size});
  bool are_equal = true;
  for (int other = 0; other < size; ++other)
    are_equal &= input.of(other).size() == input.of(0).size();

  // In place, NCCL leaves the result in this rank's block, and MPI wants it at the start.
  Buffer result = output;
  if (!whole.empty() && output == whole.slice(0, output.size())) {
    if (!are_equal) plan.fallback = std::min(plan.fallback, FallbackReason::in_place);
    result = input.of(rank);
    if (rank != 0) std::tie(plan.local_from, plan.local_to) = std::pair(result, output);
  }
  if (are_equal) plan.instructions = {{Kind::reduce_scatter, whole, result, 0, how}};
  for (int root = 0; !are_equal && root < size; ++root)
    plan.instructions.push_back(
        {Kind::reduce, input.of(root), root == rank ? result : Buffer(), root, how});
  return plan;
}

Plan plan_exchange(const Pattern& pattern, int rank) {
  Plan plan{.fallback = pattern.is_in_place ? FallbackReason::in_place : FallbackReason::none};
  // NCCL can send to itself, but a copy is simpler.
  for (const Send& send : pattern.sends) {
    if (send.to == rank) {
      plan.local_from = send.data;
    } else {
      plan.instructions.push_back({.kind = Kind::send, .input = send.data, .rank = send.to});
    }
  }
  for (const Receive& receive : pattern.receives) {
    if (receive.from == rank) {
      plan.local_to = receive.into;
    } else {
      plan.instructions.push_back(
          {.kind = Kind::receive, .output = receive.into, .rank = receive.from});
    }
  }
  if (plan.local_from.size() != plan.local_to.size())
    plan.fallback = std::min(plan.fallback, FallbackReason::disagreement);
  return plan;
}

}  // namespace

std::vector<Buffer> Plan::buffers() const {
  std::vector<Buffer> buffers{local_from, local_to};
  for (const Instruction& each : instructions)
    buffers.insert(buffers.end(), {each.input, each.output});
  return buffers;
}

std::size_t Plan::bytes() const {
  std::size_t sent = local_from.size();
  std::size_t received = local_from.size();
  for (const Instruction& each : instructions) {
    sent += each.input.size();
    received += each.output.size();
  }
  return std::max(sent, received);
}

std::uint64_t Plan::balance(const Team& team) const {
  std::uint64_t balance = 0;
  for (const Instruction& each : instructions) {
    const std::size_t bytes = std::max(each.input.size(), each.output.size());
    if (each.kind == Kind::send) {
      balance += bytes == 0 ? 0 : hash_all(team.rank(), each.rank, bytes);
    } else if (each.kind == Kind::receive) {
      balance -= bytes == 0 ? 0 : hash_all(each.rank, team.rank(), bytes);
    } else {
      const ElementFacts& type = facts_of(each.arithmetic.element);
      balance += share_of_balance(hash_all(each.kind, bytes, each.rank, type.representation,
                                           type.bytes, each.arithmetic.op),
                                  team);
    }
  }
  return balance;
}

Plan plan_for(const Team& team, const Operation& operation) {
  const Buffer& input = operation.input;
  const Buffer& output = operation.output;
  if (operation.collective == Collective::broadcast)
    return {{{.kind = Kind::broadcast, .output = output, .rank = operation.root}}};
  if (operation.collective == Collective::allgather && !operation.parts)
    return {{{Kind::allgather, input, output}}};
  if (!is_reduction(operation.collective))
    return plan_exchange(operation.direct_messages(team), team.rank());

  const std::optional<Arithmetic> arithmetic = operation.reduction.arithmetic;
  const Arithmetic how = arithmetic.value_or(Arithmetic());
  Plan plan;
  if (operation.collective == Collective::reduce_scatter) {
    plan = plan_reduce_scatter(operation.blocks_of(input, team.size()), output, how, team.rank(),
                               team.size());
  } else {
    const Kind kind = operation.collective == Collective::reduce ? Kind::reduce : Kind::allreduce;
    plan.instructions = {{kind, input, output, operation.root, how}};
  }
  if (!arithmetic || !device::Nccl::has(how)) plan.fallback = FallbackReason::arithmetic;
  if (operation.is_reproducible) plan.fallback = FallbackReason::reproducible;
  return plan;
}

}  // namespace troupe::collectives
