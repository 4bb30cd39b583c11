// Turning the arguments of a collective function into an Operation, and handing that on.
#pragma once

#include "collectives/operation.h"
#include "mpi/call.h"

namespace troupe::mpi {

using collectives::CallSignature;
using collectives::Collective;
using collectives::Operation;
using collectives::Role;

// The number of a collective function, which its blocking and other forms share.
struct CallNumber {
  consteval CallNumber(const char* name) : number(number_for(name)) {}
  std::uint64_t number;
};

// Call it before checking the other arguments: a call that this rank refuses still counts.
template <Collective which>
[[gnu::always_inline]] inline Operation new_operation(Call& call, Communicator& communicator,
                                                      CallNumber name) {
  call.begin_collective(communicator, call.is_blocking() || call.stream());
  call.check_request();
  Operation operation;
  operation.collective = which;
  operation.signature.name = call.name();
  operation.signature.call = name.number;
  operation.stream = call.stream();
  return operation;
}

[[gnu::noinline]] inline void launch_collective(Call& call, UserCommunicator& communicator,
                                                collectives::Resources resources,
                                                Operation operation) {
  call.launch(make<UserCollective>(communicator, resources, std::move(operation)));
}

// Runs the operation, or gives the program a request for it, as the call's form says.
[[gnu::always_inline]] inline void submit(Call& call, UserCommunicator& communicator,
                                          Operation& operation) {
  const collectives::Resources resources{call.process.nccl_backend, communicator,
                                         communicator.nccl_communicators};
  if (call.is_blocking() || call.stream()) return run(resources, std::move(operation));
  launch_collective(call, communicator, resources, std::move(operation));
}

// The arguments have been checked, so the type can be null only with a count of zero.
[[gnu::always_inline]] inline void sign_data(Call& call, CallSignature& signature, Count count,
                                             MPI_Datatype type) {
  signature.bytes = 0;
  if (!TROUPE_IS(type, MPI_DATATYPE_NULL))
    signature.set_data(static_cast<std::size_t>(count), call.datatype(type));
}

[[gnu::always_inline]] inline void set_root(Operation& operation, int root,
                                            const Communicator& communicator) {
  const bool is_inter = communicator.is_inter();
  const int size = communicator.partners().size();
  operation.root = operation.signature.root = root == MPI_ROOT ? communicator.rank() : root;
  if (is_inter && (root == MPI_ROOT || root == MPI_PROC_NULL)) {
    operation.role = root == MPI_ROOT ? Role::root : Role::bystander;
  } else if (root < 0 || root >= size) {
    fail(ErrorClass::root, "the root is {}, but must be from 0 to {}{}", root, size - 1,
         is_inter ? ", MPI_ROOT or MPI_PROC_NULL" : "");
  } else if (!is_inter && root == communicator.rank()) {
    operation.role = Role::root;
  }
}

// A buffer with a block for each partner, described as in a plain, a v or a w collective.
class BlockArguments {
 public:
  BlockArguments(const void* data, Count count, MPI_Datatype type)
      : data_(data), count_(count), type_(type) {}
  BlockArguments(const void* data, Integers counts, Integers displacements, MPI_Datatype type)
      : data_(data), type_(type), arrays_({counts, displacements}) {}
  BlockArguments(const void* data, Integers counts, Integers displacements,
                 const MPI_Datatype* types)
      : data_(data), arrays_({counts, displacements, types}) {}

  bool is_in_place() const { return data_ == MPI_IN_PLACE; }
  bool are_equal() const { return !arrays_; }
  bool has_type_of(const BlockArguments& other) const { return type_ == other.type_; }

  // Once they have been checked. Signs their size and type if they are equal, or else their type.
  void sign(Call& call, CallSignature& signature) const {
    if (are_equal()) {
      sign_data(call, signature, count_, type_);
    } else if (!TROUPE_IS(type_, MPI_DATATYPE_NULL)) {
      signature.set_type(to_datatype(type_));
    }
  }

  Buffer block(Call& call, int index, const char* noun) const;
  // The first `count` blocks as one buffer. Only if they are equal.
  Buffer whole(Call& call, int count, const char* noun) const;
  // Each of the first `count` blocks, as a Send to or a Receive from the rank of its index.
  template <typename Transfer>
  std::vector<Transfer> list(Call& call, int count, const char* noun) const {
    std::vector<Transfer> blocks;
    blocks.reserve(static_cast<std::size_t>(count));
    for (int rank = 0; rank < count; ++rank) blocks.push_back({rank, block(call, rank, noun)});
    return blocks;
  }

 private:
  struct Arrays {
    Integers counts;
    Integers displacements;
    std::optional<const MPI_Datatype*> types;  // With these, displacements are in bytes.
  };
  const void* data_;
  Count count_ = 0;
  MPI_Datatype type_ = MPI_DATATYPE_NULL;
  std::optional<Arrays> arrays_;
};

inline Buffer BlockArguments::block(Call& call, int index, const char* noun) const {
  const Count count = arrays_ ? arrays_->counts.require(1, "counts")[index] : count_;
  const bool has_types = arrays_ && arrays_->types;
  MPI_Datatype handle =
      has_types ? to_array(*arrays_->types, index + 1, "datatypes").back() : type_;
  if (count == 0 && (has_types || TROUPE_IS(handle, MPI_DATATYPE_NULL))) return {};
  const Datatype& type = to_datatype(handle);
  const Count place = arrays_ ? arrays_->displacements.require(1, "displacements")[index]
                              : checked_product(index, count);
  const Count displacement = checked_product(place, has_types ? 1 : type.extent());
  // With MPI_BOTTOM, the displacements may be the addresses.
  call.unlocated_buffer(data_ == nullptr ? displaced(data_, displacement) : data_, count, handle,
                        noun);
  return call.locate(type.view(displaced(data_, displacement), static_cast<std::size_t>(count)));
}

inline Buffer BlockArguments::whole(Call& call, int count, const char* noun) const {
  Count total = 0;
  if (count_ < 0 || __builtin_mul_overflow(count_, count, &total)) {
    total = checked_product(static_cast<Count>(to_count(count_)), count);  // One of them throws.
  }
  return call.buffer(data_, total, type_, noun);
}

// For a call in which a rank may send other sizes, and even types, than it receives.
inline void sign_pairwise(Call& call, CallSignature& signature, const BlockArguments& outgoing,
                          const BlockArguments& incoming) {
  if (outgoing.is_in_place() || outgoing.has_type_of(incoming)) incoming.sign(call, signature);
  signature.forget_count();
}

}  // namespace troupe::mpi
