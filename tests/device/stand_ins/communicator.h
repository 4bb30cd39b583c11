// The stand-in for NCCL turns every call into *messages* between pairs of ranks, which pass through
// mailboxes in shared memory. It is harsher than the real one:
//
// - A send ends only when its receive has taken all of it.
// - A GPU runs one group at a time, in the order of the calls, whatever their communicators.
// - What would hang or corrupt data on hardware is an error, where that can be told.
// - A peer's death goes unnoticed.
#pragma once

#include <nccl.h>

#include <array>
#include <atomic>
#include <functional>
#include <memory>
#include <string>
#include <vector>

#include "device/stand_ins/stand_in.h"

namespace stand_in {

inline constexpr int most_ranks = 8;

// What the two ends of a message must agree on.
struct Signature {
  enum class Call : std::uint8_t { send, broadcast, allgather, reduce, allreduce, reduce_scatter };
  Call call;
  std::size_t count;
  ncclDataType_t type;
  ncclRedOp_t operation = ncclSum;
  int root = 0;

  bool operator==(const Signature&) const = default;
};

// From one rank to another. Collectives and sends have one each.
struct Mailbox {
  struct End {
    std::atomic<long> called;   // Messages that the host has asked for,
    std::atomic<long> started;  // that the GPU has come to,
    std::atomic<long> ended;    // and that are over.
  };
  std::array<End, 2> ends;  // The receiver's, and the sender's.
  std::atomic<bool> is_full;
  Signature signature;
  std::array<std::byte, 256 << 10> bytes;
};

struct SharedState {
  std::atomic<int> arrivals;
  std::array<CUuuid, most_ranks> gpus;
  std::array<int, most_ranks> versions;
  std::array<std::array<std::array<Mailbox, 2>, most_ranks>, most_ranks> mailboxes;
};

struct Message {
  Mailbox* mailbox;
  bool sends;
  int peer;
  Signature signature;
  std::byte* data;
  std::size_t bytes;
  long number = 0;  // In its mailbox.
  std::size_t moved = 0;
};

// What a group does on one communicator and one stream.
struct Kernel {
  std::shared_ptr<ncclComm> communicator;
  CUstream stream;
  std::vector<Message> messages;
  std::vector<std::function<void()>> last_steps;
};

// A group reaches its streams only once its peers have connected, and the host has asked after it a
// few times.
void submit(std::vector<Kernel> group);
// Whether all that was submitted for the communicator is on its streams.
bool advance(const ncclComm& communicator);

ncclResult_t complain(ncclResult_t result, const std::string& text);
// Zero for a type that the stand-in lacks.
std::size_t size_of(ncclDataType_t type);

}  // namespace stand_in

struct ncclComm : std::enable_shared_from_this<ncclComm> {
  int rank = 0;
  int size = 0;
  int gpu = 0;
  bool is_blocking = true;
  bool has_joined = false;
  std::shared_ptr<stand_in::SharedState> shared;
  std::atomic<ncclResult_t> state = ncclSuccess;  // Anything else makes its kernels give up.
  std::atomic<int> running_kernels = 0;

  stand_in::Mailbox& mailbox(int peer, bool sends, bool is_collective) const {
    const auto from = static_cast<std::size_t>(sends ? rank : peer);
    const auto to = static_cast<std::size_t>(sends ? peer : rank);
    return shared->mailboxes.at(from).at(to).at(is_collective ? 1 : 0);
  }
  const CUuuid& gpu_of(int peer) const { return shared->gpus.at(static_cast<std::size_t>(peer)); }
};

namespace stand_in {

// Those that have been neither destroyed nor aborted.
std::vector<std::shared_ptr<ncclComm>> live_communicators();

}  // namespace stand_in
