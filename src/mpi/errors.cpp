// Error handlers, classes and strings.
#include "mpi/entry.h"
#include "mpi/error_codes.h"
#include "mpi/fortran.h"
#include "mpi/subjects.h"

namespace troupe::mpi {
namespace {

template <typename Target, Language language = Language::c>
void create_handler(Call& /*call*/, auto* function, MPI_Errhandler* handle) {
  if (function == nullptr) fail(ErrorClass::argument, "the function is null, but must not be");
  MPI_Errhandler& result = output(handle, "error handler");
  const auto handler = make<ErrorHandler>(ErrorHandler::Action::call_back);
  handler->subject_kind = Target::own_kind;
  handler->callback = [function](Object& subject, ErrorCode error) {
    int code = value_of(error);
    call_back_with<language>(static_cast<Target&>(subject),
                             [&](auto own) { function(&own, &code); });
  };
  result = publish(*handler);
}

template <typename Target>
void set_handler(Call& call, auto handle, MPI_Errhandler handler) {
  Subject& subject = subject_of<Target>(call, handle);
  const ThreadSafeState::Access held;  // A thread-safe call that fails reads these.
  subject.error_handler = to_error_handler_for(Target::own_kind, handler);
  if (&subject == call.process.self.get())
    call.process.default_error_target = call.process.self.get();
}

template <typename Target>
void get_handler(Call& call, auto handle, MPI_Errhandler* handler) {
  const Subject& subject = subject_of<Target>(call, handle);
  MPI_Errhandler& result = output(handler, "error handler");
  result = publish(*subject.error_handler);
}

template <typename Target>
void call_handler(Call& call, auto handle, int code) {
  subject_of<Target>(call, handle);
  call.raise(code,
             fmt::format("{}{}: {}", call.process.rank_prefix(), call.name(), text_of_code(code)));
}

void free_handler(Call& /*call*/, MPI_Errhandler* handle) {
  ErrorHandler& handler = to_error_handler(output(handle, "error handler"));
  if (handler.callback) ThreadSafeState::Access()->handles.release(handler);
  *handle = MPI_ERRHANDLER_NULL;
}

void error_class(Call& /*call*/, int code, int* result) {
  output(result, "class") = class_of_code(code);
}

void error_string(Call& /*call*/, int code, char* text, int* length) {
  output(length, "length") = write_string(text_of_code(code), text, MPI_MAX_ERROR_STRING);
}

// With no class given, it makes one.
int add_error(std::optional<ErrorCode> error_class) {
  const ThreadSafeState::Access state;
  AddedErrors& added = state->added_errors;
  const int distance = added.empty() ? 1 : added.rbegin()->first + 1;
  added[distance].error_class = error_class.value_or(ErrorCode{std::nullopt, distance});
  return MPI_ERR_LASTCODE + distance;
}

void add_class(Call& /*call*/, int* result) { output(result, "class") = add_error(std::nullopt); }

void add_code(Call& /*call*/, int error_class, int* result) {
  if (class_of_code(error_class) != error_class)
    fail(ErrorClass::argument, "{} is an error code, but must be a class", error_class);
  output(result, "code") = add_error(to_error_code(error_class));
}

AddedError& to_added(int code) {
  class_of_code(code);
  if (code <= MPI_ERR_LASTCODE)
    fail(ErrorClass::argument, "error {} is predefined, but must be one that the program added",
         code);
  return ThreadSafeState::Access()->added_errors.at(code - MPI_ERR_LASTCODE);
}

void add_string(Call& /*call*/, int code, const char* string) {
  const std::string_view text = to_text(string, "string");
  if (text.size() >= MPI_MAX_ERROR_STRING) {
    fail(ErrorClass::argument, "the string has {} characters, but must have under {}", text.size(),
         MPI_MAX_ERROR_STRING);
  }
  to_added(code).text = text;
}

void remove_string(Call& /*call*/, int code) { to_added(code).text.clear(); }

template <bool is_class>
void remove_error(Call& /*call*/, int code) {
  const AddedError& error = to_added(code);
  if ((value_of(error.error_class) == code) != is_class) {
    fail(ErrorClass::argument, "{} is an error {}; use MPI_Remove_error_{}", code,
         is_class ? "code" : "class", is_class ? "code" : "class");
  }
  const ThreadSafeState::Access state;
  AddedErrors& added = state->added_errors;
  const auto members = std::ranges::count(
      added, code, [](const auto& entry) { return value_of(entry.second.error_class); });
  if (!error.text.empty() || members > 1) {
    fail(ErrorClass::argument, "error {} still has {}; remove that first", code,
         members > 1 ? "a code" : "a string");
  }
  added.erase(code - MPI_ERR_LASTCODE);
}

}  // namespace

TROUPE_THREAD_SAFE_ENTRY(MPI_Comm_create_errhandler, 2, create_handler<UserCommunicator>);
TROUPE_ENTRY(MPI_Comm_set_errhandler, 2, set_handler<UserCommunicator>);
TROUPE_ENTRY(MPI_Comm_get_errhandler, 2, get_handler<UserCommunicator>);
TROUPE_ENTRY(MPI_Comm_call_errhandler, 2, call_handler<UserCommunicator>);
TROUPE_THREAD_SAFE_ENTRY(MPI_Session_create_errhandler, 2, create_handler<Session>);
TROUPE_ENTRY(MPI_Session_set_errhandler, 2, set_handler<Session>);
TROUPE_ENTRY(MPI_Session_get_errhandler, 2, get_handler<Session>);
TROUPE_ENTRY(MPI_Session_call_errhandler, 2, call_handler<Session>);
TROUPE_THREAD_SAFE_ENTRY(MPI_Win_create_errhandler, 2, create_handler<UserWindow>);
TROUPE_ENTRY(MPI_Win_set_errhandler, 2, set_handler<UserWindow>);
TROUPE_ENTRY(MPI_Win_get_errhandler, 2, get_handler<UserWindow>);
TROUPE_ENTRY(MPI_Win_call_errhandler, 2, call_handler<UserWindow>);
TROUPE_THREAD_SAFE_ENTRY(MPI_File_create_errhandler, 2, create_handler<UserFile>);
TROUPE_ENTRY(MPI_File_set_errhandler, 2, set_handler<UserFile>);
TROUPE_ENTRY(MPI_File_get_errhandler, 2, get_handler<UserFile>);
TROUPE_ENTRY(MPI_File_call_errhandler, 2, call_handler<UserFile>);
TROUPE_THREAD_SAFE_ENTRY(MPI_Errhandler_free, 1, free_handler);
TROUPE_THREAD_SAFE_ENTRY(MPI_Error_class, 2, error_class);
TROUPE_THREAD_SAFE_ENTRY(MPI_Error_string, 3, error_string);
TROUPE_THREAD_SAFE_ENTRY(MPI_Add_error_class, 1, add_class);
TROUPE_THREAD_SAFE_ENTRY(MPI_Add_error_code, 2, add_code);
TROUPE_THREAD_SAFE_ENTRY(MPI_Add_error_string, 2, add_string);
TROUPE_THREAD_SAFE_ENTRY(MPI_Remove_error_class, 1, remove_error<true>);
TROUPE_THREAD_SAFE_ENTRY(MPI_Remove_error_code, 1, remove_error<false>);
TROUPE_THREAD_SAFE_ENTRY(MPI_Remove_error_string, 1, remove_string);

#define TROUPE_FORTRAN_ERROR_HANDLER(name, Target)                                           \
  extern "C" int troupe_fortran_##name(FortranFunction* function, MPI_Errhandler* handle) {  \
    using Function = void(int*, int*);                                                       \
    return enter_thread_safe("MPI_" #name, [&](Call& call) {                                 \
      create_handler<Target, Language::fortran>(call, reinterpret_cast<Function*>(function), \
                                                handle);                                     \
    });                                                                                      \
  }                                                                                          \
  static_assert(true)
TROUPE_FORTRAN_ERROR_HANDLER(Comm_create_errhandler, UserCommunicator);
TROUPE_FORTRAN_ERROR_HANDLER(File_create_errhandler, UserFile);
TROUPE_FORTRAN_ERROR_HANDLER(Session_create_errhandler, Session);
TROUPE_FORTRAN_ERROR_HANDLER(Win_create_errhandler, UserWindow);

}  // namespace troupe::mpi
