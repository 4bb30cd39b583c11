// Between this ABI's handles and the objects of the core. Every function here accepts the handles
// of the other ABIs too; see predefined_handles.h.
#pragma once

#include <mpi.h>

#include <cstdint>
#include <optional>
#include <type_traits>

#include "mpi/predefined_handles.h"
#include "runtime/process.h"
#include "runtime/thread_safe_state.h"

namespace troupe::mpi {

// Gives the program a handle to an object that is not predefined.
template <typename Handle>
Handle publish(Object& object) {
  return handle_from<Handle>(Process::get().handles.publish(object));
}
template <typename Handle>
Handle publish(ThreadSafeObject& object) {
  return handle_from<Handle>(ThreadSafeState::Access()->handles.publish(object));
}

[[noreturn, gnu::noinline]] void refuse_handle(Object::Kind kind, std::uintptr_t number,
                                               std::uintptr_t null, const char* null_name,
                                               ErrorClass error_class, const char* noun);

// The object behind a handle that is not predefined. Throws if there is none.
#define TROUPE_FIND(Target, handle, null, error_class, noun) \
  find_object<Target>(number_of(handle), number_of(null), #null, ErrorClass::error_class, noun)

template <typename Target>
Target& find_object(std::uintptr_t number, std::uintptr_t null, const char* null_name,
                    ErrorClass error_class, const char* noun) {
  Target* object = nullptr;
  if constexpr (std::is_base_of_v<ThreadSafeObject, Target>) {
    object = ThreadSafeState::Access()->handles.find<Target>(number);
  } else {
    object = Process::get().handles.find<Target>(number);
  }
  if (object == nullptr)
    refuse_handle(Target::own_kind, number, null, null_name, error_class, noun);
  return *object;
}

// Null unless the handle is MPI_COMM_WORLD or MPI_COMM_SELF, in any ABI.
UserCommunicator* find_predefined_communicator(MPI_Comm handle);

inline UserCommunicator& to_communicator(MPI_Comm handle) {
  Process& process = Process::get();
  if (handle == MPI_COMM_WORLD) {
    process.require_running();
    return *process.world;
  }
  if (!is_made_handle(number_of(handle))) [[unlikely]] {
    if (UserCommunicator* predefined = find_predefined_communicator(handle)) return *predefined;
  }
  process.require_connected();
  return TROUPE_FIND(UserCommunicator, handle, MPI_COMM_NULL, communicator, "communicator");
}

inline UserRequest& to_request(MPI_Request handle) {
  return TROUPE_FIND(UserRequest, handle, MPI_REQUEST_NULL, request, "request");
}

UserDatatype& to_datatype(MPI_Datatype handle);
ErrorHandler& to_error_handler(MPI_Errhandler handle);
// Whether code that uses this front has ever named MPI_ERRORS_RETURN.
bool has_asked_for_codes();
// None if the handle is not a predefined reduction.
inline std::optional<ReduceOp> to_predefined_operation(MPI_Op handle) {
  if (const std::optional<ReduceOp>& operation = predefined_operations.find(number_of(handle)))
      [[likely]]
    return operation;
  return predefined_operations.find(own_number(Object::Kind::operation, number_of(handle)));
}
UserOperation& to_user_operation(MPI_Op handle);
UserGroup& to_group(MPI_Group handle);
Session& to_session(MPI_Session handle);
Info& to_info(MPI_Info handle);
// Like to_info, but MPI_INFO_NULL has no hints.
const Hints& to_hints(MPI_Info handle);

// Each gives a handle that the program must free, unless the object is predefined.
MPI_Errhandler publish(ErrorHandler& handler);
MPI_Datatype publish(UserDatatype& type);
MPI_Comm publish(UserCommunicator& communicator);
MPI_Group publish(std::shared_ptr<const Group> members, Reference<Session> session,
                  WorldNumber origin);
inline MPI_Session publish(Session& session) { return publish<MPI_Session>(session); }
inline MPI_Win publish(UserWindow& window) { return publish<MPI_Win>(window); }
inline MPI_File publish(UserFile& file) {
  return file.open ? publish<MPI_File>(file) : MPI_FILE_NULL;
}
inline MPI_Info publish(Hints hints) { return publish<MPI_Info>(*make<Info>(std::move(hints))); }

MPI_Datatype handle_of(Element element);

// What a callback was written in. One in Fortran takes an integer in place of a handle.
enum class Language : std::uint8_t { c, fortran };

// Runs the program's function(handle) without the engine's lock. The handle is valid meanwhile,
// even if the program has freed its own.
template <Language language = Language::c, typename Target>
auto call_back_with(Target& object, auto function) {
  struct TemporaryHandle {
    ~TemporaryHandle() {
      if (object && Process::get().handles.find<Target>(number) != nullptr)
        Process::get().handles.release(*object);
    }
    Reference<Target> object;
    std::uintptr_t number;
  };
  const auto handle = publish(object);
  // A predefined object's count is left alone, because a thread-safe call that fails comes here
  // with MPI_COMM_WORLD while another thread may be using it.
  const TemporaryHandle temporary{is_made_handle(number_of(handle)) ? object : Reference<Target>(),
                                  number_of(handle)};
  const EngineLock::Released released(Process::get().engine.progress.lock());
  if constexpr (language == Language::fortran) {
    return function(to_fortran_integer(Target::own_kind, number_of(handle)));
  } else {
    return function(handle);
  }
}

}  // namespace troupe::mpi
