// One collective call as a value, and the functions that carry it out. The C and Python front ends
// check their arguments, fill in an Operation and call `run` or `start`. Everything else happens
// below here: choosing the back end and the algorithm, packing, staging and explaining.
#pragma once

#include <memory>
#include <optional>
#include <vector>

#include "collectives/call_signature.h"
#include "collectives/collectives.h"
#include "device/driver.h"

namespace troupe::collectives {

class NcclBackend;
struct NcclCommunicators;

// A rank's part in a call that has a root. On an intercommunicator the other ranks of the root's
// group are bystanders.
enum class Role : std::uint8_t { member, root, bystander };

// The blocks of a call in which they differ in size or lie apart.
struct Parts {
  // Blocks that only their two ends know the size of. A gather's root lists what it receives and a
  // scatter's what it sends; an alltoall lists both. All are in rank order. A neighbourhood
  // collective lists both, in the topology's order.
  Pattern listed;
  // For an allgather or a reduce-scatter, where all ranks know all sizes: the offset of each rank's
  // block in the buffer that has them all, and then its end.
  std::vector<std::size_t> starts;
  // Keeps alive a layout that was made for this call, and that its buffers refer to.
  std::optional<Datatype> layout;
};

// | collective               | input                 | output                 |
// | ------------------------ | --------------------- | ---------------------- |
// | broadcast                |                       | the data               |
// | reduce, allreduce, scans | this rank's operand   | the result, if any     |
// | reduce-scatter           | all blocks            | this rank's block      |
// | gather, allgather        | this rank's block     | all blocks, if any     |
// | scatter                  | all blocks, if any    | this rank's block      |
// | alltoall                 | all outgoing blocks   | all incoming blocks    |
//
// Blocks are equal unless there are `parts`. In place, one buffer is the other or a slice of it.
struct Operation {
  Collective collective{};
  CallSignature signature;
  Buffer input;
  Buffer output;
  Reduction reduction;
  int root = 0;
  Role role = Role::member;
  bool is_reproducible = false;  // The result may not depend on where the ranks run.
  std::optional<device::Stream> stream;
  std::unique_ptr<Parts> parts;

  // Whether only the two ends of each message know its size.
  bool is_pairwise() const { return parts && parts->starts.empty(); }
  // Every rank goes through an area's steps, which those of a sparse call should not have to.
  bool may_use_areas() const { return !stream && collective != Collective::neighborhood; }
  bool has_device_buffer() const {
    return input.device_memory() != nullptr || output.device_memory() != nullptr ||
           (parts && lists_device_buffer());
  }
  // The size of the data, or of all blocks together. On an intracommunicator all ranks agree on it.
  // A pairwise call counts as larger than any threshold.
  std::size_t total_bytes(int ranks) const {
    if (is_pairwise()) return std::numeric_limits<std::size_t>::max();
    if (collective == Collective::gather) return input.size() * static_cast<std::size_t>(ranks);
    if (collective == Collective::scatter) return output.size() * static_cast<std::size_t>(ranks);
    return std::max(input.size(), output.size());
  }
  // `whole`, which is the input or the output, cut into this call's blocks.
  Blocks blocks_of(const Buffer& whole, int ranks) const {
    if (parts) return Blocks::unequal(whole, parts->starts, 1);
    return Blocks::equal(whole, whole.size() / static_cast<std::size_t>(ranks));
  }
  // For a call that only moves blocks: one message for each, straight to the rank that wants it.
  Pattern direct_messages(const Team& team) const;

 private:
  bool lists_device_buffer() const;
};

// What an operation runs on.
struct Resources {
  NcclBackend& backend;
  Communicator& communicator;
  NcclCommunicators& nccl_comms;
};

// Counts as the communicator's next non-blocking collective call, and signs it.
inline Team begin(Communicator& communicator, FirstError& first_error,
                  const CallSignature& signature) {
  Team team(communicator, first_error, false);
  signature.sign(team);
  return team;
}

// Starts the operation on a team from `begin`. One call may start several, one after another. The
// operation outlives the task. With a stream, the task may be done once the work is on the stream.
Task start(const Team& team, const Resources& resources, const Operation& operation);

// For an operation that needs nothing done to its buffers. It passes on only copies, so that a
// caller's operation can stay in registers.
[[gnu::always_inline]] inline Task start_building_block(const Team& team,
                                                        const Operation& operation) {
  using enum Collective;
  const Buffer input = operation.input;
  const Buffer output = operation.output;
  const Reduction reduction = operation.reduction;
  switch (operation.collective) {
    case barrier:
      return collectives::barrier(team);
    case broadcast:
      return collectives::broadcast(team, output, operation.root);
    case reduce:
      return collectives::reduce(team, input, output, reduction, operation.root);
    case allreduce:
      return collectives::allreduce(team, input, output, reduction);
    case gather:
      return collectives::gather(team, input, Blocks::equal(output, input.size()), operation.root);
    case scatter:
      return collectives::scatter(team, Blocks::equal(input, output.size()), output,
                                  operation.root);
    case allgather:
      return collectives::allgather(team, input, operation.blocks_of(output, team.size()));
    case alltoall: {
      const Blocks incoming = operation.blocks_of(output, team.size());
      return collectives::alltoall(team, incoming.over(input), incoming);
    }
    case reduce_scatter:
      return collectives::reduce_scatter(team, operation.blocks_of(input, team.size()), output,
                                         reduction);
    default:
      return collectives::scan(team, input, output, reduction,
                               operation.collective == exclusive_scan);
  }
}

// Whether `start` would find nothing to do for it: no areas to make, vote to hold or data to pack.
[[gnu::always_inline]] inline bool is_ready_to_run(const Team& team, const Operation& operation) {
  return team.areas() != nullptr && team.areas()->is_open() && !operation.parts &&
         !operation.is_reproducible && operation.input.is_host_contiguous() &&
         operation.output.is_host_contiguous() &&
         operation.total_bytes(team.size()) < rules::fewest_bytes_for_nccl;
}

// Signs the operation as the communicator's next blocking call, and waits for it.
[[gnu::always_inline]] inline void run(const Resources& resources, Operation&& operation) {
  FirstError first_error;
  Team team(resources.communicator, first_error);
  operation.signature.sign(team);
  if (operation.may_use_areas()) team.use_areas(team.communicator_areas());
  if (is_ready_to_run(team, operation)) {
    finish(team, start_building_block(team, operation));
  } else {
    const Operation stored = std::move(operation);
    finish(team, start(team, Resources(resources), stored));
  }
  raise_any_error(team, first_error);
}

}  // namespace troupe::collectives
