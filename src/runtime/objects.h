// The objects behind a program's handles, apart from requests.
#pragma once

#include <functional>
#include <map>
#include <string>
#include <tuple>

#include "collectives/nccl/communicator.h"
#include "communicator/virtual_topology.h"
#include "data/arrays.h"
#include "data/datatype.h"
#include "engine/communicator.h"
#include "runtime/attributes.h"
#include "runtime/error_log.h"
#include "runtime/hints.h"
#include "runtime/object.h"
#include "runtime/send_buffer.h"

namespace troupe {

template <Object::Kind which, typename Base = Object>
struct ObjectOf : Base {
  static constexpr Object::Kind own_kind = which;
  ObjectOf() : Base(which) {}
};

struct ErrorHandler final : ObjectOf<Object::Kind::error_handler, ThreadSafeObject> {
  enum class Action : std::uint8_t { end_job, abort, return_code, call_back };

  explicit ErrorHandler(Action action) : action(action) {}

  Action action;
  // For a handler that calls back:
  Kind subject_kind{};
  std::function<void(Object& subject, ErrorCode code)> callback;
};

// An object with an error handler: a communicator, window, file or session.
struct Subject : Object {
  Subject(Kind kind, Reference<ErrorHandler> error_handler)
      : Object(kind), error_handler(std::move(error_handler)) {}

  // The communicator of the processes that share the object, or null if it is local.
  virtual const Communicator* communicator() const { return nullptr; }

  Reference<ErrorHandler> error_handler;
  SendBuffer send_buffer;
  Hints hints;
};

struct Session final : Subject {
  static constexpr Kind own_kind = Kind::session;
  explicit Session(ErrorHandler& error_handler) : Subject(own_kind, error_handler) {}
};

struct Info final : ObjectOf<Object::Kind::info, ThreadSafeObject>, Hints {
  explicit Info(Hints hints = {}) : Hints(std::move(hints)) {}
};

struct UserGroup final : ObjectOf<Object::Kind::group> {
  UserGroup(std::shared_ptr<const Group> members, Reference<Session> session, WorldNumber origin)
      : members(std::move(members)), session(std::move(session)), origin(origin) {}

  std::shared_ptr<const Group> members;
  Reference<Session> session;  // Null in the world model.
  WorldNumber origin;          // Of the communicator that it came from, in the first place.
};

struct UserCommunicator final : Subject, Communicator {
  static constexpr Kind own_kind = Kind::communicator;

  // Unless it has no members, the communicator must already be tracking failures.
  UserCommunicator(Communicator&& communicator, Reference<ErrorHandler> error_handler)
      : Subject(own_kind, std::move(error_handler)), Communicator(std::move(communicator)) {}
  UserCommunicator(Communicator communicator, Reference<ErrorHandler> error_handler,
                   CommunicatorRecord::Options record_options)
      : UserCommunicator(std::move(communicator), std::move(error_handler)) {
    if (record() == nullptr) open_record(std::move(record_options));
  }

  const Communicator* communicator() const override { return this; }

  World::Use use{world()};
  std::string name;
  bool has_raised_mismatch = false;
  Attributes attributes;
  std::shared_ptr<const VirtualTopology> topology;
  Reference<Session> session;
  std::uint64_t partitioned_send_count = 0;
  collectives::NcclCommunicators nccl_communicators;
};

// A message that MPI_Mprobe or MPI_Improbe has matched.
struct UserMessage final : ObjectOf<Object::Kind::message> {
  UserMessage(UserCommunicator& communicator, Message& message)
      : communicator(communicator), message(message) {}

  Reference<UserCommunicator> communicator;
  Message& message;
};

#define TROUPE_COMBINERS(X)                          \
  X(named, MPI_COMBINER_NAMED)                       \
  X(duplicate, MPI_COMBINER_DUP)                     \
  X(contiguous, MPI_COMBINER_CONTIGUOUS)             \
  X(vector, MPI_COMBINER_VECTOR)                     \
  X(byte_vector, MPI_COMBINER_HVECTOR)               \
  X(indexed, MPI_COMBINER_INDEXED)                   \
  X(byte_indexed, MPI_COMBINER_HINDEXED)             \
  X(indexed_block, MPI_COMBINER_INDEXED_BLOCK)       \
  X(byte_indexed_block, MPI_COMBINER_HINDEXED_BLOCK) \
  X(structure, MPI_COMBINER_STRUCT)                  \
  X(subarray, MPI_COMBINER_SUBARRAY)                 \
  X(distributed_array, MPI_COMBINER_DARRAY)          \
  X(fortran_real, MPI_COMBINER_F90_REAL)             \
  X(fortran_complex, MPI_COMBINER_F90_COMPLEX)       \
  X(fortran_integer, MPI_COMBINER_F90_INTEGER)       \
  X(resized, MPI_COMBINER_RESIZED)

enum class Combiner : std::uint8_t {
#define TROUPE_ENUMERATOR(name, mpi_name) name,
  TROUPE_COMBINERS(TROUPE_ENUMERATOR)
#undef TROUPE_ENUMERATOR
};

struct UserDatatype final : ObjectOf<Object::Kind::datatype>, Datatype {
  // The constructor's arguments, for MPI_Type_get_contents.
  struct Recipe {
    Combiner combiner = Combiner::named;
    std::vector<int> integers;
    // Those of the integers that differ between ABIs: their indices, and which constants they are.
    std::vector<std::pair<std::size_t, std::size_t>> constants;
    std::vector<std::int64_t> addresses;
    std::vector<std::int64_t> large_counts;
    std::vector<Reference<UserDatatype>> types;
    // For a subarray or a distributed array: the slice of each dimension.
    std::vector<Slicing> slicings;
  };

  explicit UserDatatype(Element element)
      : Datatype(element), is_permanent(true), is_committed(true), name(facts_of(element).name) {}
  UserDatatype(Datatype type, Recipe recipe)
      : Datatype(std::move(type)), recipe(std::move(recipe)) {}

  bool is_permanent = false;
  bool is_committed = false;
  Recipe recipe;
  std::string name;
  Attributes attributes;
};

// A reduction that the program has supplied: in_out[i] = in[i] op in_out[i], on items as they lie.
struct UserOperation final : ObjectOf<Object::Kind::operation> {
  std::function<void(const std::byte* in, std::byte* in_out, std::size_t count, UserDatatype& type)>
      function;
  bool is_commutative = false;
};

}  // namespace troupe
