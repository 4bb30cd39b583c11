#include "collectives/device/plan.h"

namespace troupe::collectives {
namespace {

using device::Instruction;
using Kind = Instruction::Kind;

std::uint64_t hash_all(auto... values) {
  std::uint64_t hash = 0;
  ((hash = hash_together(hash, static_cast<std::uint64_t>(values))), ...);
  return hash;
}

Plan plan_to_combine(std::string_view name, plans::Arithmetic arithmetic) {
  const bool is_known = arithmetic && device::Nccl::has(*arithmetic);
  return {.name = name, .objection = is_known ? Objection::none : Objection::arithmetic};
}

}  // namespace

std::vector<Buffer> Plan::buffers() const {
  std::vector<Buffer> buffers{leftover, leftover_place};
  for (const Instruction& each : instructions)
    buffers.insert(buffers.end(), {each.input, each.output});
  return buffers;
}

std::size_t Plan::bytes() const {
  std::size_t sent = leftover.size();
  std::size_t received = leftover.size();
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
                                           type.bytes, each.arithmetic.operation),
                                  team);
    }
  }
  return balance;
}

Plan plans::broadcast(const Buffer& data, int root) {
  return {"broadcast", {{.kind = Kind::broadcast, .output = data, .rank = root}}};
}

Plan plans::allgather(const Buffer& own, const Buffer& all) {
  return {"allgather", {{Kind::allgather, own, all}}};
}

Plan plans::reduce(const Buffer& input, const Buffer& output, Arithmetic arithmetic,
                   std::optional<int> root) {
  Plan plan = plan_to_combine(root ? "reduce" : "allreduce", arithmetic);
  plan.instructions = {{root ? Kind::reduce : Kind::allreduce, input, output, root.value_or(0),
                        arithmetic.value_or(device::Arithmetic())}};
  return plan;
}

Plan plans::reduce_scatter(const Blocks& input, const Buffer& output, Arithmetic arithmetic,
                           int rank, int size) {
  Plan plan = plan_to_combine("reduce-scatter", arithmetic);
  const device::Arithmetic how = arithmetic.value_or(device::Arithmetic());
  const Buffer whole = input.of({0, size});
  bool are_equal = true;
  for (int other = 0; other < size; ++other)
    are_equal &= input.of(other).size() == input.of(0).size();

  // In place, NCCL leaves the result in this rank's block, and MPI wants it at the start.
  Buffer result = output;
  if (whole.size() > 0 && output == whole.slice(0, output.size())) {
    if (!are_equal) plan.objection = std::min(plan.objection, Objection::in_place);
    result = input.of(rank);
    if (rank != 0) std::tie(plan.leftover, plan.leftover_place) = std::pair(result, output);
  }
  if (are_equal) plan.instructions = {{Kind::reduce_scatter, whole, result, 0, how}};
  for (int root = 0; !are_equal && root < size; ++root)
    plan.instructions.push_back(
        {Kind::reduce, input.of(root), root == rank ? result : Buffer(), root, how});
  return plan;
}

Plan plans::exchange(std::string_view name, const Pattern& pattern, int rank) {
  Plan plan{.name = name, .objection = pattern.is_in_place ? Objection::in_place : Objection::none};
  // NCCL can send to itself, but a copy is simpler.
  for (const Send& send : pattern.sends) {
    if (send.to == rank) {
      plan.leftover = send.data;
    } else {
      plan.instructions.push_back({.kind = Kind::send, .input = send.data, .rank = send.to});
    }
  }
  for (const Receive& receive : pattern.receives) {
    if (receive.from == rank) {
      plan.leftover_place = receive.into;
    } else {
      plan.instructions.push_back(
          {.kind = Kind::receive, .output = receive.into, .rank = receive.from});
    }
  }
  if (plan.leftover.size() != plan.leftover_place.size())
    plan.objection = std::min(plan.objection, Objection::disagreement);
  return plan;
}

}  // namespace troupe::collectives
