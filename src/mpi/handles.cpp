#include "mpi/handles.h"

#include <algorithm>
#include <atomic>

#include "mpi/entry.h"

namespace troupe::mpi {
namespace {

std::atomic<bool> has_named_errors_return = false;

// What a handle means in the other ABI, given that ABI's numbers in the order of their meanings.
template <typename Meaning>
std::optional<Meaning> meaning_among(std::span<const std::uintptr_t> numbers,
                                     std::uintptr_t number) {
  number = without_sign_extension(number);
  if (number >= lowest_made_handle) return std::nullopt;
  const auto found = std::ranges::find(numbers, number);
  if (found == numbers.end()) return std::nullopt;
  return static_cast<Meaning>(found - numbers.begin());
}

}  // namespace

const HandleNumbers other_abi = numbers_of_other_abi();

#define TROUPE_DATATYPE(name, mpi_name, ...) {number_of(mpi_name), Element::name},
const Predefined<Element> predefined_datatypes{TROUPE_ELEMENTS(TROUPE_DATATYPE)};

#define TROUPE_OPERATION(name, mpi_name) {number_of(mpi_name), ReduceOp::name},
const Predefined<ReduceOp> predefined_operations{TROUPE_OPERATIONS(TROUPE_OPERATION)};

std::optional<ReduceOp> to_operation_of_other_abi(std::uintptr_t number) {
  return meaning_among<ReduceOp>(other_abi.operations, number);
}

std::uint32_t own_number(Object::Kind kind, std::uint32_t number) {
  if (number >= lowest_made_handle) return number;
  const auto narrow = [](auto handle) { return static_cast<std::uint32_t>(number_of(handle)); };
#define TROUPE_OWN_NUMBER(its_kind, name) \
  if (kind == Object::Kind::its_kind && number == other_abi.of_##name) return narrow(name);
  TROUPE_NAMED_HANDLES(TROUPE_OWN_NUMBER)
  if (kind == Object::Kind::datatype) {
    if (const auto element = meaning_among<Element>(other_abi.datatypes, number))
      return narrow(handle_of(*element));
  } else if (kind == Object::Kind::operation) {
#define TROUPE_OPERATION_HANDLE(name, mpi_name) mpi_name,
    const std::array operations{TROUPE_OPERATIONS(TROUPE_OPERATION_HANDLE)};
    if (const auto operation = to_operation_of_other_abi(number))
      return narrow(operations.at(static_cast<std::size_t>(*operation)));
  }
  return number;
}

void refuse_handle(ErrorClass error_class, std::string_view noun, std::uintptr_t number,
                   std::string_view null_name, bool is_null) {
  if (is_null) fail(error_class, "the {0} is {1}, but must be a real {0}", noun, null_name);
  fail(error_class, "{:#x} is not a valid {}; it has been freed, or was never made", number, noun);
}

UserDatatype& to_datatype(MPI_Datatype handle) {
  if (const auto element = predefined_datatypes.find(number_of(handle)))
    return Process::get().datatype(*element);
  if (const auto element = meaning_among<Element>(other_abi.datatypes, number_of(handle)))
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
      std::make_shared<const Group>(std::vector<PeerId>(), 0), Reference<Session>()));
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

MPI_Group publish(std::shared_ptr<const Group> members, Reference<Session> session) {
  if (members->size() == 0) return MPI_GROUP_EMPTY;
  return publish<MPI_Group>(*make<UserGroup>(std::move(members), std::move(session)));
}

MPI_Datatype handle_of(Element element) {
#define TROUPE_HANDLE(name, mpi_name, ...) mpi_name,
  return std::array{TROUPE_ELEMENTS(TROUPE_HANDLE)}.at(static_cast<std::size_t>(element));
}

// Every handle fits an int as it is.
#define TROUPE_CONVERSIONS(prefix, Handle, kind)                             \
  TROUPE_DEFINE(prefix##_toint, int)(Handle handle) {                        \
    return static_cast<int>(number_of(handle));                              \
  }                                                                          \
  TROUPE_DEFINE(prefix##_fromint, Handle)(int number) {                      \
    return handle_from<Handle>(                                              \
        own_number(Object::Kind::kind, static_cast<std::uint32_t>(number))); \
  }                                                                          \
  static_assert(true)

TROUPE_CONVERSIONS(MPI_Comm, MPI_Comm, communicator);
TROUPE_CONVERSIONS(MPI_Errhandler, MPI_Errhandler, error_handler);
TROUPE_CONVERSIONS(MPI_File, MPI_File, file);
TROUPE_CONVERSIONS(MPI_Group, MPI_Group, group);
TROUPE_CONVERSIONS(MPI_Info, MPI_Info, info);
TROUPE_CONVERSIONS(MPI_Message, MPI_Message, message);
TROUPE_CONVERSIONS(MPI_Op, MPI_Op, operation);
TROUPE_CONVERSIONS(MPI_Request, MPI_Request, request);
TROUPE_CONVERSIONS(MPI_Session, MPI_Session, session);
TROUPE_CONVERSIONS(MPI_Type, MPI_Datatype, datatype);
TROUPE_CONVERSIONS(MPI_Win, MPI_Win, window);

}  // namespace troupe::mpi
