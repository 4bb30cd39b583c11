// The functions that start and connect processes, which Troupe does not implement. Each raises an
// error that names it.
#include <tuple>

#include "mpi/entry.h"
#include "mpi/fortran.h"

namespace troupe::mpi {
namespace {

void refuse(Call& /*call*/, auto... /*arguments*/) {
  fail(ErrorClass::unsupported, "Troupe does not implement this function");
}

// For a function whose argument number `index` is the communicator that takes its errors.
template <std::size_t index>
void refuse_on(Call& call, auto... arguments) {
  call.communicator(std::get<index>(std::tuple(arguments...)));
  refuse(call);
}

}  // namespace

extern "C" int troupe_fortran_refuse(const char* call) {
  return enter(call, [](Call& own) { refuse(own); });
}

TROUPE_ENTRY(MPI_Close_port, 1, refuse);
TROUPE_ENTRY(MPI_Comm_accept, 5, refuse_on<3>);
TROUPE_ENTRY(MPI_Comm_connect, 5, refuse_on<3>);
TROUPE_ENTRY(MPI_Comm_join, 2, refuse);
TROUPE_ENTRY(MPI_Comm_spawn, 8, refuse_on<5>);
TROUPE_ENTRY(MPI_Comm_spawn_multiple, 9, refuse_on<6>);
TROUPE_ENTRY(MPI_Lookup_name, 3, refuse);
TROUPE_ENTRY(MPI_Open_port, 2, refuse);
TROUPE_ENTRY(MPI_Publish_name, 3, refuse);
TROUPE_ENTRY(MPI_Unpublish_name, 3, refuse);

}  // namespace troupe::mpi
