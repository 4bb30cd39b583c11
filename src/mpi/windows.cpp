// Creating and freeing RMA windows, and asking about them.
#include "communicator/consensus.h"
#include "mpi/entry.h"
#include "mpi/subjects.h"
#include "runtime/memory_kinds.h"

namespace troupe::mpi {
namespace {

using window::Flavor;
using WindowArguments = window::Window::Arguments;

constexpr const char* noncontiguous_key = "alloc_shared_noncontig";

// A window's info assertions, and their defaults. Troupe records them, but they change nothing.
constexpr std::array<std::pair<const char*, const char*>, 6> window_assertions{{
    {"no_locks", "false"},
    {"accumulate_ordering", "rar,raw,war,waw"},
    {"accumulate_ops", "same_op_no_op"},
    {"mpi_accumulate_granularity", "0"},
    {"same_size", "false"},
    {"same_disp_unit", "false"},
}};

void record_assertions(UserWindow& window, const Hints& given) {
  for (const auto& [key, usual] : window_assertions) {
    const std::string* value = given.find(key);
    if (value != nullptr || window.hints.find(key) == nullptr)
      window.hints.set(key, value != nullptr ? *value : usual);
  }
}

std::size_t to_window_size(MPI_Aint size) { return to_size(size, ErrorClass::size); }

std::ptrdiff_t to_unit(MPI_Aint unit) {
  if (unit < 1)
    fail(ErrorClass::displacement, "the displacement unit is {}, but must be 1 or more", unit);
  return unit;
}

std::byte* to_host_memory(Call& call, void* base, std::size_t bytes) {
  if (bytes == 0) return static_cast<std::byte*>(base);
  if (base == nullptr)
    fail(ErrorClass::argument, "the base is null, but must have room for {} bytes", bytes);
  const auto* memory = device::Gpu::Memory::of(call.locate({base, bytes}));
  if (memory != nullptr && memory->is_resident) {
    fail(ErrorClass::base,
         "the base is in device memory, but a window must be in host or managed memory");
  }
  return static_cast<std::byte*>(base);
}

// If one rank's arguments are refused, the call fails on all.
UserWindow& give_window(Call& call, MPI_Comm comm, MPI_Info info, MPI_Win* handle,
                        const std::function<WindowArguments()>& check_arguments) {
  UserCommunicator& parent = call.intracommunicator(comm);
  WindowArguments arguments{};
  Hints given;
  do_together(parent, [&] {
    output(handle, "window");
    given = to_hints(info);
    arguments = check_arguments();
  });
  const auto made = make<UserWindow>(parent, arguments,
                                     call.process.error_handler(ErrorHandler::Action::end_job));
  record_assertions(*made, given);
  if (arguments.flavor == Flavor::allocated || arguments.flavor == Flavor::shared)
    made->hints.set(noncontiguous_key, arguments.may_be_noncontiguous ? "true" : "false");
  if (made->is_served()) call.process.add_progress_client();
  *handle = publish(*made);
  return *made;
}

void create_window(Call& call, void* base, MPI_Aint size, MPI_Aint unit, MPI_Info info,
                   MPI_Comm comm, MPI_Win* handle) {
  give_window(call, comm, info, handle, [&] {
    const std::size_t bytes = to_window_size(size);
    return WindowArguments{Flavor::created, bytes, to_unit(unit),
                           to_host_memory(call, base, bytes)};
  });
}

template <Flavor flavor>
void allocate_window(Call& call, MPI_Aint size, MPI_Aint unit, MPI_Info info, MPI_Comm comm,
                     void* result, MPI_Win* handle) {
  auto* const base = static_cast<void**>(result);
  const UserWindow& window = give_window(call, comm, info, handle, [&] {
    output(base, "address");
    const std::string* asked = to_hints(info).find(noncontiguous_key);
    const bool may_be_noncontiguous =
        asked != nullptr ? *asked == "true" : flavor == Flavor::allocated;
    return WindowArguments{flavor, to_window_size(size), to_unit(unit), nullptr,
                           may_be_noncontiguous};
  });
  *base = window.part(window.members().rank()).base;
}

void create_dynamic(Call& call, MPI_Info info, MPI_Comm comm, MPI_Win* handle) {
  give_window(call, comm, info, handle, [] { return WindowArguments{Flavor::dynamic}; });
}

void free_window(Call& call, MPI_Win* handle) {
  UserWindow& window = call.window(output(handle, "window"));
  window.require_no_epoch();
  window.attributes.clear(window);
  const std::exception_ptr failure = attempt([&] { window.close(); });
  if (window.is_served()) call.process.remove_progress_client();
  *handle = MPI_WIN_NULL;
  call.free_subject(window, failure);
}

UserWindow& dynamic_window(Call& call, MPI_Win handle) {
  UserWindow& window = call.window(handle);
  if (window.flavor() != Flavor::dynamic)
    fail(ErrorClass::rma_flavor, "the window must be from MPI_Win_create_dynamic, but is not");
  return window;
}

void attach(Call& call, MPI_Win handle, void* base, MPI_Aint size) {
  UserWindow& window = dynamic_window(call, handle);
  const auto address =
      reinterpret_cast<std::ptrdiff_t>(to_host_memory(call, base, to_window_size(size)));
  window.attach({address, checked_sum(address, size)});
}

void detach(Call& call, MPI_Win handle, const void* base) {
  if (!dynamic_window(call, handle).detach(reinterpret_cast<std::ptrdiff_t>(base))) {
    fail(ErrorClass::base, "the base is {}, but must be one that was given to MPI_Win_attach",
         base);
  }
}

// A part that this process does not map seems empty.
template <typename Unit>
void query(Call& call, MPI_Win handle, int rank, MPI_Aint* size, Unit* unit, void* result) {
  const UserWindow& window = call.window(handle);
  if (window.flavor() == Flavor::dynamic)
    fail(ErrorClass::rma_flavor, "the window is dynamic, and so has no memory to share");
  if (rank == MPI_PROC_NULL) {
    rank = 0;
    while (window.part(rank).bytes == 0 && rank + 1 < window.members().size()) ++rank;
  }
  const window::Window::Part& part = window.part(to_rank(rank, window.members().group()));
  output(size, "size") = part.locks ? static_cast<MPI_Aint>(part.bytes) : 0;
  output(unit, "displacement unit") = static_cast<Unit>(part.unit);
  output(static_cast<void**>(result), "address") = part.base;
}

void get_group(Call& call, MPI_Win handle, MPI_Group* group) {
  const UserWindow& window = call.window(handle);
  output(group, "group") =
      publish(window.members().shared_group(), window.session, window.members().world().number);
}

void set_window_info(Call& call, MPI_Win handle, MPI_Info info) {
  UserWindow& window = call.window(handle);
  record_assertions(window, to_hints(info));
}

void get_window_info(Call& call, MPI_Win handle, MPI_Info* info) {
  const UserWindow& window = call.window(handle);
  Hints hints = window.hints;
  hints.set(memory_kinds_key, call.process.memory_kinds_in(window.session));
  output(info, "info object") = publish(std::move(hints));
}

}  // namespace

TROUPE_ENTRY_WITH_PROGRESS(MPI_Win_create, 6, create_window);
TROUPE_ENTRY_WITH_PROGRESS(MPI_Win_create_c, 6, create_window);
TROUPE_ENTRY_WITH_PROGRESS(MPI_Win_allocate, 6, allocate_window<Flavor::allocated>);
TROUPE_ENTRY_WITH_PROGRESS(MPI_Win_allocate_c, 6, allocate_window<Flavor::allocated>);
TROUPE_ENTRY_WITH_PROGRESS(MPI_Win_create_dynamic, 3, create_dynamic);
TROUPE_ENTRY_AND_LARGE(MPI_Win_allocate_shared, 6, allocate_window<Flavor::shared>);
TROUPE_ENTRY(MPI_Win_free, 1, free_window);
TROUPE_ENTRY(MPI_Win_attach, 3, attach);
TROUPE_ENTRY(MPI_Win_detach, 2, detach);
TROUPE_ENTRY_AND_LARGE(MPI_Win_shared_query, 5, query);
TROUPE_ENTRY(MPI_Win_get_group, 2, get_group);
TROUPE_ENTRY(MPI_Win_set_info, 2, set_window_info);
TROUPE_ENTRY(MPI_Win_get_info, 2, get_window_info);

}  // namespace troupe::mpi
