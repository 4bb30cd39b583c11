#include "mpi/handles.h"

#include "mpi/entry.h"

namespace troupe::mpi {

#define TROUPE_DATATYPE(name, mpi_name, ...) {number_of(mpi_name), Element::name},
const Predefined<Element> predefined_datatypes{TROUPE_ELEMENTS(TROUPE_DATATYPE)};

#define TROUPE_OPERATION(name, mpi_name) {number_of(mpi_name), Operation::name},
const Predefined<Operation> predefined_operations{TROUPE_OPERATIONS(TROUPE_OPERATION)};

void refuse_handle(ErrorClass error_class, std::string_view noun, std::uintptr_t number,
                   std::string_view null_name, bool is_null) {
  if (is_null) fail(error_class, "the {0} is {1}, but must be a real {0}", noun, null_name);
  fail(error_class, "{:#x} is not a valid {}; it has been freed, or was never made", number, noun);
}

UserDatatype& to_datatype(MPI_Datatype handle) {
  if (const auto element = predefined_datatypes.find(number_of(handle)))
    return Process::get().datatype(*element);
  return TROUPE_FIND(UserDatatype, handle, MPI_DATATYPE_NULL, type, "datatype");
}

UserOperation& to_user_operation(MPI_Op handle) {
  if (handle == MPI_REPLACE || handle == MPI_NO_OP) {
    fail(ErrorClass::operation, "{} is only for one-sided accumulation; use one such as MPI_SUM",
         handle == MPI_REPLACE ? "MPI_REPLACE" : "MPI_NO_OP");
  }
  return TROUPE_FIND(UserOperation, handle, MPI_OP_NULL, operation, "operation");
}

UserGroup& to_group(MPI_Group handle) {
  static const auto* const empty = new Reference(make<UserGroup>(
      std::make_shared<const Group>(std::vector<PeerId>(), 0), Reference<Session>()));
  return handle == MPI_GROUP_EMPTY ? **empty
                                   : TROUPE_FIND(UserGroup, handle, MPI_GROUP_NULL, group, "group");
}

Session& to_session(MPI_Session handle) {
  return TROUPE_FIND(Session, handle, MPI_SESSION_NULL, session, "session");
}

Info& to_info(MPI_Info handle) {
  if (handle == MPI_INFO_ENV) return Process::get().environment_info();
  return TROUPE_FIND(Info, handle, MPI_INFO_NULL, info, "info object");
}

const Hints& to_hints(MPI_Info handle) {
  static const auto* const none = new Hints;
  return handle == MPI_INFO_NULL ? *none : to_info(handle);
}

ErrorHandler& to_error_handler(MPI_Errhandler handle) {
  using enum ErrorHandler::Action;
  if (handle == MPI_ERRORS_ARE_FATAL) return Process::get().error_handler(end_job);
  if (handle == MPI_ERRORS_ABORT) return Process::get().error_handler(abort);
  if (handle == MPI_ERRORS_RETURN) return Process::get().error_handler(return_code);
  return TROUPE_FIND(ErrorHandler, handle, MPI_ERRHANDLER_NULL, error_handler, "error handler");
}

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

MPI_Group publish(std::shared_ptr<const Group> members, Reference<Session> session) {
  if (members->size() == 0) return MPI_GROUP_EMPTY;
  return publish<MPI_Group>(*make<UserGroup>(std::move(members), std::move(session)));
}

MPI_Datatype handle_of(Element element) {
#define TROUPE_HANDLE(name, mpi_name, ...) mpi_name,
  return std::array{TROUPE_ELEMENTS(TROUPE_HANDLE)}.at(static_cast<std::size_t>(element));
}

// Every handle fits an int as it is.
#define TROUPE_CONVERSIONS(prefix, Handle)                          \
  TROUPE_DEFINE(prefix##_toint, int)(Handle handle) {               \
    return static_cast<int>(number_of(handle));                     \
  }                                                                 \
  TROUPE_DEFINE(prefix##_fromint, Handle)(int number) {             \
    return handle_from<Handle>(static_cast<std::uint32_t>(number)); \
  }                                                                 \
  static_assert(true)

TROUPE_CONVERSIONS(MPI_Comm, MPI_Comm);
TROUPE_CONVERSIONS(MPI_Errhandler, MPI_Errhandler);
TROUPE_CONVERSIONS(MPI_File, MPI_File);
TROUPE_CONVERSIONS(MPI_Group, MPI_Group);
TROUPE_CONVERSIONS(MPI_Info, MPI_Info);
TROUPE_CONVERSIONS(MPI_Message, MPI_Message);
TROUPE_CONVERSIONS(MPI_Op, MPI_Op);
TROUPE_CONVERSIONS(MPI_Request, MPI_Request);
TROUPE_CONVERSIONS(MPI_Session, MPI_Session);
TROUPE_CONVERSIONS(MPI_Type, MPI_Datatype);
TROUPE_CONVERSIONS(MPI_Win, MPI_Win);

}  // namespace troupe::mpi
