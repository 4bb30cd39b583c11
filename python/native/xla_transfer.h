// One collective of troupe.jax, on the buffers of a compiled function.
#pragma once

#include <span>
#include <string_view>

#include "channel.h"
#include "collectives/operation.h"
#include "xla_ffi.h"

namespace troupe::python::xla {

struct Kind {
  const char* name;
  collectives::Collective collective;  // A permutation counts as a neighbourhood collective.
};

// What _jax_primitive.py has put in the custom call. Where an array has a block for each rank, the
// blocks are along its first axis.
struct Call {
  static constexpr int no_rank = -1;

  explicit Call(const CallFrame& frame);

  // A size that all ranks know.
  std::size_t input_bytes() const;

  const Kind* kind;
  std::int64_t key;  // Of the communicator.
  std::string_view description;
  std::uint64_t digest;  // Of all that the ranks must agree on.
  int source;            // These two are for a permutation.
  int destination;
  std::span<const Tensor* const> inputs;
  std::span<const Tensor* const> outputs;
};

// Moves all of the call's arrays as one buffer, or sums them as one buffer for each dtype.
Task transfer(collectives::Team team, Channel& channel, const Call& call);

}  // namespace troupe::python::xla
