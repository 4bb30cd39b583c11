// Starting processes.
#include "runtime/dynamic/spawn.h"

#include "mpi/entry.h"
#include "mpi/new_communicator.h"

namespace troupe::mpi {
namespace {

SpawnArguments to_spawn_arguments(const char* command, char* const* words, int count,
                                  MPI_Info info) {
  SpawnArguments arguments{{std::string(to_text(command, "command"))}, count, to_hints(info)};
  if (*command == '\0') fail(ErrorClass::argument, "the command is empty, but must name a program");
  if (count < 0) fail(ErrorClass::argument, "maxprocs is {}, but must be 0 or more", count);
  for (; words != nullptr && *words != nullptr; ++words) arguments.command.emplace_back(*words);
  return arguments;
}

// `codes` has room for at least `room` codes, or for all if that is fewer.
void spawn_programs(Call& call, const std::function<std::vector<SpawnArguments>()>& read_arguments,
                    int root, MPI_Comm comm, MPI_Comm* handle, int* codes, int room) {
  UserCommunicator& parents = call.intracommunicator(comm);
  call.begin_collective(parents, true);
  const NewCommunicator created(handle);
  to_index(root, parents.group().peers().size(), ErrorClass::root, "root");
  std::vector<bool> are_started;
  const auto give_codes = [&] {
    for (int index = 0; codes != nullptr && index < room && index < std::ssize(are_started);
         ++index)
      codes[index] = are_started[static_cast<std::size_t>(index)] ? MPI_SUCCESS : MPI_ERR_SPAWN;
  };
  try {
    created.give(parents, spawn_children(call.process, parents, root, read_arguments, are_started));
  } catch (const Error&) {
    give_codes();
    throw;
  }
  give_codes();
}

void spawn_one(Call& call, const char* command, char** words, int count, MPI_Info info, int root,
               MPI_Comm comm, MPI_Comm* handle, int* codes) {
  const auto read = [&] { return std::vector{to_spawn_arguments(command, words, count, info)}; };
  spawn_programs(call, read, root, comm, handle, codes, count);
}

void spawn_several(Call& call, int program_count, char** commands, char*** word_lists,
                   const int* counts, const MPI_Info* infos, int root, MPI_Comm comm,
                   MPI_Comm* handle, int* codes) {
  const auto read = [&] {
    if (program_count < 1)
      fail(ErrorClass::argument, "the count is {}, but must be 1 or more", program_count);
    to_array(commands, program_count, "commands");
    to_array(counts, program_count, "maxprocs");
    to_array(infos, program_count, "info objects");
    std::vector<SpawnArguments> programs;
    programs.reserve(static_cast<std::size_t>(program_count));
    for (int index = 0; index < program_count; ++index) {
      programs.push_back(to_spawn_arguments(
          commands[index], word_lists ? word_lists[index] : nullptr, counts[index], infos[index]));
    }
    return programs;
  };
  spawn_programs(call, read, root, comm, handle, codes, std::numeric_limits<int>::max());
}

void get_parent(Call& call, MPI_Comm* handle) {
  const std::optional<std::uint32_t> parent = call.process.jobs.parent_handle();
  output(handle, "communicator") = parent ? handle_from<MPI_Comm>(*parent) : MPI_COMM_NULL;
}

}  // namespace

TROUPE_ENTRY(MPI_Comm_spawn, 8, spawn_one);
TROUPE_ENTRY(MPI_Comm_spawn_multiple, 9, spawn_several);
TROUPE_ENTRY(MPI_Comm_get_parent, 1, get_parent);

}  // namespace troupe::mpi
