#include "mpi/handles.h"

#include <array>
#include <atomic>

namespace troupe::mpi {
namespace {

std::atomic<bool> has_named_errors_return = false;

}  // namespace

void refuse_handle(Object::Kind kind, std::uintptr_t number, std::uintptr_t null,
                   const char* null_name, ErrorClass error_class, const char* noun) {
  if (own_number(kind, number) == null)
    fail(error_class, "the {0} is {1}, but must be a real {0}", noun, null_name);
  fail(error_class, "{:#x} is not a valid {}; it has been freed, or was never made", number, noun);
}

UserCommunicator* find_predefined_communicator(MPI_Comm handle) {
  const bool is_world = TROUPE_IS(handle, MPI_COMM_WORLD);
  if (!is_world && !TROUPE_IS(handle, MPI_COMM_SELF)) return nullptr;
  Process& process = Process::get();
  process.require_running();
  return is_world ? process.world.get() : process.self.get();
}

UserDatatype& to_datatype(MPI_Datatype handle) {
  if (const auto element = predefined_datatypes.find(number_of(handle)))
    return Process::get().datatype(*element);
  if (const auto element =
          predefined_datatypes.find(own_number(Object::Kind::datatype, number_of(handle))))
    return Process::get().datatype(*element);
  return TROUPE_FIND(UserDatatype, handle, MPI_DATATYPE_NULL, type, "datatype");
}

UserOperation& to_user_operation(MPI_Op handle) {
  if (TROUPE_IS(handle, MPI_REPLACE) || TROUPE_IS(handle, MPI_NO_OP)) {
    fail(ErrorClass::operation, "{} is only for one-sided accumulation; use one such as MPI_SUM",
         TROUPE_IS(handle, MPI_REPLACE) ? "MPI_REPLACE" : "MPI_NO_OP");
  }
  return TROUPE_FIND(UserOperation, handle, MPI_OP_NULL, operation, "operation");
}

UserGroup& to_group(MPI_Group handle) {
  static const auto* const empty = new Reference(make<UserGroup>(
      std::make_shared<const Group>(std::vector<PeerId>()), Reference<Session>(), launched_world));
  return TROUPE_IS(handle, MPI_GROUP_EMPTY)
             ? **empty
             : TROUPE_FIND(UserGroup, handle, MPI_GROUP_NULL, group, "group");
}

Session& to_session(MPI_Session handle) {
  return TROUPE_FIND(Session, handle, MPI_SESSION_NULL, session, "session");
}

Info& to_info(MPI_Info handle) {
  if (TROUPE_IS(handle, MPI_INFO_ENV)) return Process::get().environment_info();
  return TROUPE_FIND(Info, handle, MPI_INFO_NULL, info, "info object");
}

const Hints& to_hints(MPI_Info handle) {
  static const auto* const none = new Hints;
  return TROUPE_IS(handle, MPI_INFO_NULL) ? *none : to_info(handle);
}

ErrorHandler& to_error_handler(MPI_Errhandler handle) {
  using enum ErrorHandler::Action;
  if (TROUPE_IS(handle, MPI_ERRORS_ARE_FATAL)) return Process::get().error_handler(end_job);
  if (TROUPE_IS(handle, MPI_ERRORS_ABORT)) return Process::get().error_handler(abort);
  if (TROUPE_IS(handle, MPI_ERRORS_RETURN)) {
    has_named_errors_return = true;
    return Process::get().error_handler(return_code);
  }
  return TROUPE_FIND(ErrorHandler, handle, MPI_ERRHANDLER_NULL, error_handler, "error handler");
}

bool has_asked_for_codes() { return has_named_errors_return; }

MPI_Errhandler publish(ErrorHandler& handler) {
  using enum ErrorHandler::Action;
  if (handler.action == end_job) return MPI_ERRORS_ARE_FATAL;
  if (handler.action == abort) return MPI_ERRORS_ABORT;
  return handler.action == return_code ? MPI_ERRORS_RETURN : publish<MPI_Errhandler>(handler);
}

MPI_Comm publish(UserCommunicator& communicator) {
  if (&communicator == Process::get().world.get()) return MPI_COMM_WORLD;
  if (&communicator == Process::get().self.get()) return MPI_COMM_SELF;
  return publish<MPI_Comm>(communicator);
}

MPI_Datatype publish(UserDatatype& type) {
  return type.recipe.combiner == Combiner::named ? handle_of(type.element().value())
                                                 : publish<MPI_Datatype>(type);
}

MPI_Group publish(std::shared_ptr<const Group> members, Reference<Session> session,
                  WorldNumber origin) {
  if (members->size() == 0) return MPI_GROUP_EMPTY;
  return publish<MPI_Group>(*make<UserGroup>(std::move(members), std::move(session), origin));
}

MPI_Datatype handle_of(Element element) {
#define TROUPE_HANDLE(name, mpi_name, ...) mpi_name,
  return std::array{TROUPE_ELEMENTS(TROUPE_HANDLE)}.at(static_cast<std::size_t>(element));
}

}  // namespace troupe::mpi
