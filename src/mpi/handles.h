// Between this ABI's handles and the objects of the core.
//
// An object that the program has made has one number in both ABIs. A predefined one has two, and a
// front accepts either, so that handles can pass between libraries that use different fronts.
#pragma once

#include <mpi.h>

#include <array>
#include <cstdint>
#include <optional>
#include <string_view>
#include <type_traits>

#include "data/kernels.h"
#include "mpi/abi/handle_numbers.h"
#include "runtime/process.h"
#include "runtime/thread_safe_state.h"

namespace troupe::mpi {

// A handle is a pointer in one ABI and an int in another.
template <typename Handle>
std::uintptr_t number_of(Handle handle) {
  if constexpr (std::is_pointer_v<Handle>) {
    return reinterpret_cast<std::uintptr_t>(handle);
  } else {
    return static_cast<std::uint32_t>(handle);
  }
}

template <typename Handle>
Handle handle_from(std::uint32_t number) {
  if constexpr (std::is_pointer_v<Handle>) {
    return reinterpret_cast<Handle>(std::uintptr_t{number});
  } else {
    return static_cast<Handle>(number);
  }
}

[[gnu::visibility("hidden")]] extern const HandleNumbers other_abi;

// Whether a handle is the predefined one of that name, in either ABI.
#define TROUPE_IS(handle, name) is_either(handle, name, other_abi.of_##name)
template <typename Handle>
bool is_either(Handle handle, std::type_identity_t<Handle> own, std::uint32_t other_number) {
  return handle == own || number_of(handle) == other_number;
}

// The number in this ABI of a handle from either.
std::uint32_t own_number(Object::Kind kind, std::uint32_t number);

// Finds a predefined handle by its low byte, which in both ABIs tells nearly all of them apart.
template <typename Meaning>
class Predefined {
 public:
  Predefined(std::initializer_list<std::pair<std::uintptr_t, Meaning>> handles) {
    for (const auto& [number, meaning] : handles) {
      auto position = static_cast<std::uint8_t>(number);
      while (entries_[position].meaning) ++position;
      entries_[position] = {number, meaning};
    }
  }

  std::optional<Meaning> find(std::uintptr_t number) const {
    auto position = static_cast<std::uint8_t>(number);
    while (entries_[position].meaning && entries_[position].number != number) ++position;
    return entries_[position].meaning;
  }

 private:
  struct Entry {
    std::uintptr_t number = 0;
    std::optional<Meaning> meaning;
  };
  std::array<Entry, 256> entries_{};
};

[[gnu::visibility("hidden")]] extern const Predefined<Element> predefined_datatypes;
[[gnu::visibility("hidden")]] extern const Predefined<ReduceOp> predefined_operations;

// Gives the program a handle to an object that is not predefined.
template <typename Handle>
Handle publish(Object& object) {
  return handle_from<Handle>(Process::get().handles.publish(object));
}
template <typename Handle>
Handle publish(ThreadSafeObject& object) {
  return handle_from<Handle>(ThreadSafeState::Access()->handles.publish(object));
}

[[noreturn]] void refuse_handle(ErrorClass error_class, std::string_view noun,
                                std::uintptr_t number, std::string_view null_name, bool is_null);

// The object behind a handle that is not predefined. Throws if there is none.
#define TROUPE_FIND(Target, handle, null, error_class, noun)               \
  find_object<Target>(                                                     \
      number_of(handle),                                                   \
      [](std::uintptr_t number) {                                          \
        return number == number_of(null) || number == other_abi.of_##null; \
      },                                                                   \
      #null, ErrorClass::error_class, noun)

template <typename Target>
Target& find_object(std::uintptr_t number, auto is_null, std::string_view null_name,
                    ErrorClass error_class, std::string_view noun) {
  Target* object = nullptr;
  if constexpr (std::is_base_of_v<ThreadSafeObject, Target>) {
    object = ThreadSafeState::Access()->handles.find<Target>(number);
  } else {
    object = Process::get().handles.find<Target>(number);
  }
  if (object == nullptr) refuse_handle(error_class, noun, number, null_name, is_null(number));
  return *object;
}

inline UserCommunicator& to_communicator(MPI_Comm handle) {
  Process& process = Process::get();
  const bool may_be_predefined = number_of(handle) < lowest_made_handle;
  if (may_be_predefined &&
      (TROUPE_IS(handle, MPI_COMM_WORLD) || TROUPE_IS(handle, MPI_COMM_SELF))) {
    process.require_running();
    return TROUPE_IS(handle, MPI_COMM_WORLD) ? *process.world : *process.self;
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
std::optional<ReduceOp> to_operation_of_other_abi(std::uintptr_t number);
// None if the handle is not a predefined reduction.
inline std::optional<ReduceOp> to_predefined_operation(MPI_Op handle) {
  const std::optional<ReduceOp> operation = predefined_operations.find(number_of(handle));
  return operation ? operation : to_operation_of_other_abi(number_of(handle));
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
MPI_Group publish(std::shared_ptr<const Group> members, Reference<Session> session);
inline MPI_Session publish(Session& session) { return publish<MPI_Session>(session); }
inline MPI_Win publish(UserWindow& window) { return publish<MPI_Win>(window); }
inline MPI_File publish(UserFile& file) {
  return file.open ? publish<MPI_File>(file) : MPI_FILE_NULL;
}
inline MPI_Info publish(Hints hints) { return publish<MPI_Info>(*make<Info>(std::move(hints))); }

MPI_Datatype handle_of(Element element);

// Runs the program's function(handle) without the engine's lock. The handle is valid meanwhile,
// even if the program has freed its own.
template <typename Target>
auto call_back_with(Target& object, auto function) {
  struct Loan {
    ~Loan() {
      if (object && Process::get().handles.find<Target>(number) != nullptr)
        Process::get().handles.release(*object);
    }
    Reference<Target> object;
    std::uintptr_t number;
  };
  const auto handle = publish(object);
  // A thread-safe call that fails comes here with MPI_COMM_WORLD, perhaps beside another thread.
  const Loan loan{number_of(handle) < lowest_made_handle ? Reference<Target>() : object,
                  number_of(handle)};
  const EngineLock::Released released(Process::get().engine.lock());
  return function(handle);
}

}  // namespace troupe::mpi
