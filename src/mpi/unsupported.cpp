// The functions that start and connect processes, which Troupe does not implement. Each raises an
// error that names it.
#include "mpi/unsupported.h"

#include <tuple>

namespace troupe::mpi {
namespace {

// For a function whose argument number `index` is the communicator that takes its errors.
template <std::size_t index>
void refuse_on(Call& call, auto... arguments) {
  call.communicator(std::get<index>(std::tuple(arguments...)));
  refuse_call(call);
}

}  // namespace

TROUPE_ENTRY(MPI_Close_port, 1, refuse_call);
TROUPE_ENTRY(MPI_Comm_accept, 5, refuse_on<3>);
TROUPE_ENTRY(MPI_Comm_connect, 5, refuse_on<3>);
TROUPE_ENTRY(MPI_Comm_join, 2, refuse_call);
TROUPE_ENTRY(MPI_Comm_spawn, 8, refuse_on<5>);
TROUPE_ENTRY(MPI_Comm_spawn_multiple, 9, refuse_on<6>);
TROUPE_ENTRY(MPI_Lookup_name, 3, refuse_call);
TROUPE_ENTRY(MPI_Open_port, 2, refuse_call);
TROUPE_ENTRY(MPI_Publish_name, 3, refuse_call);
TROUPE_ENTRY(MPI_Unpublish_name, 3, refuse_call);

}  // namespace troupe::mpi
