// Asking about communicators, and freeing them.
#include <array>

#include "collectives/messages/intercommunicator.h"
#include "mpi/comparison.h"
#include "mpi/entry.h"
#include "mpi/new_communicator.h"
#include "runtime/memory_kinds.h"

namespace troupe::mpi {
namespace {

// The info assertions. Troupe records them, but they change nothing.
constexpr std::array assertions{"mpi_assert_no_any_tag", "mpi_assert_no_any_source",
                                "mpi_assert_exact_length", "mpi_assert_allow_overtaking",
                                "mpi_assert_strict_persistent_collective_ordering"};

void check_not_refused(const Call& call, MPI_Comm comm) {
  if (TROUPE_IS(comm, MPI_COMM_WORLD) && call.process.mpi_world_refusal())
    throw call.process.mpi_world_refusal()->error();
}

void rank(Call& call, MPI_Comm comm, int* result) {
  const int own = call.communicator(comm).rank();
  output(result, "rank") = own;
  check_not_refused(call, comm);
}

void size(Call& call, MPI_Comm comm, int* result) {
  const int count = call.communicator(comm).size();
  output(result, "size") = count;
  check_not_refused(call, comm);
}

void remote_size(Call& call, MPI_Comm comm, int* result) {
  output(result, "size") = call.intercommunicator(comm).partners().size();
}

void is_inter(Call& call, MPI_Comm comm, int* flag) {
  output(flag, "flag") = call.communicator(comm).is_inter();
}

void group(Call& call, MPI_Comm comm, MPI_Group* handle) {
  const UserCommunicator& communicator = call.communicator(comm);
  output(handle, "group") =
      publish(communicator.shared_group(), communicator.session, communicator.world().number);
}

void remote_group(Call& call, MPI_Comm comm, MPI_Group* handle) {
  const UserCommunicator& communicator = call.intercommunicator(comm);
  output(handle, "group") =
      publish(communicator.remote_group(), communicator.session, communicator.world().number);
}

void compare_communicators(Call& call, MPI_Comm first_handle, MPI_Comm second_handle, int* result) {
  const Communicator& first = call.communicator(first_handle);
  const Communicator& second = to_communicator(second_handle);
  const int local = compare(first.group(), second.group());
  const int remote = compare(first.partners(), second.partners());
  int& answer = output(result, "result");
  if (&first == &second) {
    answer = MPI_IDENT;
  } else if (local == MPI_UNEQUAL || remote == MPI_UNEQUAL) {
    answer = MPI_UNEQUAL;
  } else {
    answer = local == MPI_IDENT && remote == MPI_IDENT ? MPI_CONGRUENT : MPI_SIMILAR;
  }
}

void set_info(Call& call, MPI_Comm comm, MPI_Info info) {
  take_hints(call.communicator(comm), info);
}

void get_info(Call& call, MPI_Comm comm, MPI_Info* handle) {
  const UserCommunicator& communicator = call.communicator(comm);
  Hints hints = communicator.hints;
  for (const char* assertion : assertions) {
    if (hints.find(assertion) == nullptr) hints.set(assertion, "false");
  }
  hints.set(memory_kinds_key, call.process.memory_kinds_in(communicator.session));
  output(handle, "info object") = publish(std::move(hints));
}

// The processes part whatever has become of the others, so a loss is no error.
void await_disconnection(Process& process, UserCommunicator& communicator) try {
  process.bridges.await_sends(communicator.world(), communicator.context());
  const auto barrier = [&](const collectives::Team& team) {
    return communicator.is_inter() ? collectives::inter::barrier(team) : collectives::barrier(team);
  };
  collectives::run_to_completion(communicator, barrier, [](collectives::Team& team) {
    team.sign_as_step(collectives::signature_of_step("disconnect"));
  });
} catch (const Error& error) {
  if (error.error_class() == ErrorClass::not_same || error.error_class() == ErrorClass::deadlock)
    throw;
}

template <bool waits_for_all>
void free_communicator(Call& call, MPI_Comm* handle) {
  UserCommunicator& communicator = call.communicator(output(handle, "communicator"));
  if (TROUPE_IS(*handle, MPI_COMM_WORLD) || TROUPE_IS(*handle, MPI_COMM_SELF)) {
    fail(ErrorClass::communicator,
         "the communicator is {}, but only those that the program made can be freed",
         TROUPE_IS(*handle, MPI_COMM_WORLD) ? "MPI_COMM_WORLD" : "MPI_COMM_SELF");
  }
  communicator.attributes.clear(communicator);
  communicator.send_buffer.detach(communicator.engine());
  if (waits_for_all) await_disconnection(call.process, communicator);
  *handle = MPI_COMM_NULL;
  call.free_subject(communicator);
  if (waits_for_all) call.process.jobs.note_disconnection();
}

}  // namespace

void take_hints(UserCommunicator& communicator, MPI_Info info) {
  const Hints& given = to_hints(info);
  for (const char* assertion : assertions) {
    const std::string* value = given.find(assertion);
    if (value != nullptr && (*value == "true" || *value == "false"))
      communicator.hints.set(assertion, *value);
  }
  constexpr const char* kinds_assertion = "mpi_assert_memory_alloc_kinds";
  const auto is_supported = [](const std::string& kind) {
    return is_supported_memory_kind(kind, Process::get().devices.are_present());
  };
  if (const std::string* kinds = given.find(kinds_assertion);
      kinds != nullptr && std::ranges::all_of(split(*kinds, ", "), is_supported))
    communicator.hints.set(kinds_assertion, *kinds);
}

TROUPE_ENTRY(MPI_Comm_rank, 2, rank);
TROUPE_ENTRY(MPI_Comm_size, 2, size);
TROUPE_ENTRY(MPI_Comm_remote_size, 2, remote_size);
TROUPE_ENTRY(MPI_Comm_test_inter, 2, is_inter);
TROUPE_ENTRY(MPI_Comm_group, 2, group);
TROUPE_ENTRY(MPI_Comm_remote_group, 2, remote_group);
TROUPE_ENTRY(MPI_Comm_compare, 3, compare_communicators);
TROUPE_ENTRY(MPI_Comm_set_info, 2, set_info);
TROUPE_ENTRY(MPI_Comm_get_info, 2, get_info);
TROUPE_ENTRY(MPI_Comm_free, 1, free_communicator<false>);
TROUPE_ENTRY(MPI_Comm_disconnect, 1, free_communicator<true>);

}  // namespace troupe::mpi
