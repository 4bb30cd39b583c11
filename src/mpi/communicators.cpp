// Asking about communicators, and making and freeing them.
#include "communicator/constructors.h"
#include "mpi/entry.h"

namespace troupe::mpi {
namespace {

// A new communicator inherits its parent's error handler.
MPI_Comm publish_child(const UserCommunicator& parent, std::optional<Communicator> child) {
  if (!child) return MPI_COMM_NULL;
  return publish<MPI_Comm>(*make<UserCommunicator>(std::move(*child), parent.error_handler));
}

void rank(Call& call, MPI_Comm comm, int* result) {
  const int own = call.communicator(comm).rank();
  output(result, "rank") = own;
}

void size(Call& call, MPI_Comm comm, int* result) {
  const int count = call.communicator(comm).size();
  output(result, "size") = count;
}

void duplicate_communicator(Call& call, MPI_Comm comm, MPI_Comm* handle) {
  UserCommunicator& parent = call.communicator(comm);
  MPI_Comm& result = output(handle, "new communicator");
  result = publish_child(parent, duplicate(parent));
}

void split_by_color(Call& call, MPI_Comm comm, int color, int key, MPI_Comm* handle) {
  UserCommunicator& parent = call.communicator(comm);
  MPI_Comm& result = output(handle, "new communicator");
  if (color < 0 && color != MPI_UNDEFINED) {
    fail(ErrorClass::argument, "the color is {}, but must be 0 or more, or MPI_UNDEFINED", color);
  }
  result = publish_child(
      parent, split(parent, color < 0 ? std::nullopt : std::optional<std::uint64_t>(color), key));
}

void split_by_type(Call& call, MPI_Comm comm, int type, int key, MPI_Info /*info*/,
                   MPI_Comm* handle) {
  UserCommunicator& parent = call.communicator(comm);
  MPI_Comm& result = output(handle, "new communicator");
  std::optional<std::uint64_t> color;
  if (type == MPI_COMM_TYPE_SHARED) {
    color = parent.engine().place_of(parent.group().peer(parent.rank())).node;
  } else if (type == MPI_COMM_TYPE_HW_GUIDED || type == MPI_COMM_TYPE_HW_UNGUIDED ||
             type == MPI_COMM_TYPE_RESOURCE_GUIDED) {
    fail(ErrorClass::unsupported,
         "Troupe does not implement split type {}; use MPI_COMM_TYPE_SHARED", type);
  } else if (type != MPI_UNDEFINED) {
    fail(ErrorClass::argument,
         "the split type is {}, but must be MPI_COMM_TYPE_SHARED or MPI_UNDEFINED", type);
  }
  result = publish_child(parent, split(parent, color, key));
}

void free_communicator(Call& call, MPI_Comm* handle) {
  UserCommunicator& communicator = call.communicator(output(handle, "communicator"));
  if (*handle == MPI_COMM_WORLD || *handle == MPI_COMM_SELF) {
    fail(ErrorClass::communicator,
         "the communicator is {}, but only those that the program made can be freed",
         *handle == MPI_COMM_WORLD ? "MPI_COMM_WORLD" : "MPI_COMM_SELF");
  }
  call.process.handles.release(communicator);
  *handle = MPI_COMM_NULL;
}

}  // namespace

TROUPE_ENTRY(MPI_Comm_rank, 2, rank);
TROUPE_ENTRY(MPI_Comm_size, 2, size);
TROUPE_ENTRY(MPI_Comm_dup, 2, duplicate_communicator);
TROUPE_ENTRY(MPI_Comm_split, 4, split_by_color);
TROUPE_ENTRY(MPI_Comm_split_type, 5, split_by_type);
TROUPE_ENTRY(MPI_Comm_free, 1, free_communicator);

}  // namespace troupe::mpi
