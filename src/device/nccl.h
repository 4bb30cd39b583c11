// NCCL, as far as Troupe uses it.
#pragma once

#include <array>
#include <memory>
#include <span>

#include "data/buffer.h"
#include "data/reduction.h"
#include "device/driver.h"

namespace troupe::device {

// One call of NCCL, on contiguous buffers.
struct Instruction {
  enum class Kind : std::uint8_t {
    send,
    receive,
    broadcast,
    allgather,
    reduce,
    allreduce,
    reduce_scatter,
  };

  Kind kind{};
  Buffer input;
  Buffer output;
  int rank = 0;  // The root, or the other end.
  Arithmetic arithmetic;
};

// Each function throws an Error with NCCL's own text. Those that start something need the GPU's
// context, and have finished starting it once `is_ready` says so.
class Nccl {
 public:
  using Id = std::array<char, 128>;
  using Handle = struct HandleTag*;
  struct Order {
    Handle communicator;
    const Instruction* instruction;
    Stream stream;
  };

  // Takes the process's own copy, if it has one.
  static std::unique_ptr<Nccl> load();
  static bool has(Arithmetic arithmetic);

  virtual ~Nccl() = default;

  virtual int version() = 0;
  virtual Id make_id() = 0;
  // Sets `made` even if it then throws, so that it can be aborted.
  virtual void start_joining(Handle& made, const Id& id, int rank, int size) = 0;
  // As one group, so that none waits for another.
  virtual void start_launching(std::span<const Order> orders) = 0;
  virtual bool is_ready(Handle communicator) = 0;

  // These two may block, and never throw. Only an idle communicator may be destroyed.
  virtual void destroy(Handle communicator) noexcept = 0;
  virtual void abort(Handle communicator) noexcept = 0;
};

}  // namespace troupe::device
