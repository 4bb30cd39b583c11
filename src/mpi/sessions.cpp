// MPI sessions and their process sets.
#include "mpi/entry.h"
#include "mpi/process_sets.h"
#include "mpi/subjects.h"
#include "runtime/memory_kinds.h"

namespace troupe::mpi {
namespace {

void open(Call& call, MPI_Info info, MPI_Errhandler handler, MPI_Session* handle) {
  Session& session = call.raise_errors_on(*make<Session>(to_error_handler_for(
      Object::Kind::session,
      TROUPE_IS(handler, MPI_ERRHANDLER_NULL) ? MPI_ERRORS_ARE_FATAL : handler)));
  MPI_Session& result = output(handle, "session");
  const std::string* asked = to_hints(info).find(memory_kinds_key);
  device::Devices& devices = call.process.devices;
  const bool asks_for_cuda = asked != nullptr && asked->find("cuda") != std::string::npos;
  const bool has_gpu = asks_for_cuda ? devices.are_usable() : devices.are_present();
  session.hints = {{{"thread_level", "MPI_THREAD_MULTIPLE"},
                    {memory_kinds_key, supported_memory_kinds(has_gpu, asked ? *asked : "")}}};
  call.process.open_session();
  result = publish(session);
}

void close(Call& call, MPI_Session* handle) {
  Session& session = call.session(output(handle, "session"));
  session.send_buffer.detach(call.process.engine);
  call.process.handles.release(session);
  call.process.close_session();
  *handle = MPI_SESSION_NULL;
}

void get_session_info(Call& call, MPI_Session session, MPI_Info* handle) {
  const Hints& hints = call.session(session).hints;
  output(handle, "info object") = publish(hints);
}

void count_sets(Call& call, MPI_Session session, MPI_Info /*info*/, int* count) {
  call.session(session);
  output(count, "count") = process_set_names.size();
}

void name_set(Call& call, MPI_Session session, MPI_Info /*info*/, int number, int* room,
              char* name) {
  call.session(session);
  to_index(number, process_set_names.size(), ErrorClass::argument, "process set's number");
  write_string_and_size(process_set_names.at(static_cast<std::size_t>(number)), name,
                        output(room, "length"));
}

std::shared_ptr<const Group> to_process_set(const Call& call, const char* name) {
  auto set = find_process_set(call.process, &output(name, "name"));
  if (!set)
    fail(ErrorClass::argument, "the process set is \"{}\", but must be {} or {}", name,
         process_set_names[0], process_set_names[1]);
  return set;
}

void describe_set(Call& call, MPI_Session session, const char* name, MPI_Info* handle) {
  call.session(session);
  output(handle, "info object") =
      publish(Hints{{{"mpi_size", std::to_string(to_process_set(call, name)->size())}}});
}

void group_of_set(Call& call, MPI_Session session, const char* name, MPI_Group* handle) {
  Session& owner = call.session(session);
  output(handle, "group") =
      publish(to_process_set(call, name), owner, call.process.everyone().world().number);
}

}  // namespace

TROUPE_DEFINE(MPI_Session_init, int)(MPI_Info info, MPI_Errhandler errhandler,
                                     MPI_Session* session) {
  // Several threads may call it at once, whatever level MPI_Init was given.
  Process::get().engine.progress.lock().set_enabled(true);
  return enter("MPI_Session_init", [&](Call& call) { open(call, info, errhandler, session); });
}

TROUPE_ENTRY(MPI_Session_finalize, 1, close);
TROUPE_ENTRY(MPI_Session_get_info, 2, get_session_info);
TROUPE_ENTRY(MPI_Session_get_num_psets, 3, count_sets);
TROUPE_ENTRY(MPI_Session_get_nth_pset, 5, name_set);
TROUPE_ENTRY(MPI_Session_get_pset_info, 3, describe_set);
TROUPE_ENTRY(MPI_Group_from_session_pset, 3, group_of_set);

}  // namespace troupe::mpi
