#include "mpi/call.h"

#include <mpi-ext.h>

#include <chrono>
#include <thread>

#include "mpi/error_codes.h"

namespace troupe::mpi {
namespace {

bool is_about_handle(int code) {
  using enum ErrorClass;
  constexpr std::array classes{communicator, error_handler, file,    group, info,
                               operation,    request,       session, type,  window};
  return std::ranges::count(classes, to_error_code(code).error_class) > 0;
}

}  // namespace

void Call::begin_span() { extras().span = process.engine.tracer->begin(name_); }

void Call::end_extras() noexcept {
  if (extras_->span != 0) process.engine.tracer->end(extras_->span);
  std::destroy_at(extras_);
}

UserCommunicator& Call::intracommunicator(MPI_Comm handle) {
  UserCommunicator& found = communicator(handle);
  if (found.is_inter())
    fail(ErrorClass::communicator,
         "the communicator is an intercommunicator, but must not be; MPI_Intercomm_merge makes an "
         "ordinary one");
  return found;
}

UserCommunicator& Call::intercommunicator(MPI_Comm handle) {
  UserCommunicator& found = communicator(handle);
  if (!found.is_inter())
    fail(ErrorClass::communicator,
         "the communicator has one group, but must be an intercommunicator");
  return found;
}

UserFile& Call::file(MPI_File handle) {
  process.require_connected();
  raise_errors_on(*process.no_file);
  return raise_errors_on(TROUPE_FIND(UserFile, handle, MPI_FILE_NULL, file, "file"));
}

void Call::free_subject(Subject& subject, const std::exception_ptr& failure) {
  process.handles.release(subject);
  if (failure) std::rethrow_exception(failure);
  if (process.bridges.empty()) return;
  subject_ = {};
  process.jobs.note_release();
}

UserWindow& Call::refuse_window(MPI_Win handle) {
  refuse_handle(UserWindow::own_kind, number_of(handle), number_of(MPI_WIN_NULL), "MPI_WIN_NULL",
                ErrorClass::window, "window");
}

Buffer Call::located_buffer(const void* address, Count count, MPI_Datatype handle,
                            const char* noun) {
  return locate_among_devices(unlocated_buffer(address, count, handle, noun));
}

Buffer Call::locate_among_devices(Buffer view) {
  view = process.devices.locate(view);
  has_device_buffer_ |= view.device_memory() != nullptr;
  return view;
}

UserDatatype& Call::keep_committed(MPI_Datatype handle) {
  UserDatatype& type = to_datatype(handle);
  if (!type.is_committed)
    fail(ErrorClass::type, "the datatype has not been committed; call MPI_Type_commit first");
  if (!type.is_permanent) keep(type);
  return type;
}

void Call::check_odd_buffer(const void* address, Count count, const UserDatatype& datatype,
                            const char* noun) {
  if (count < 0)
    fail(ErrorClass::count, "the count of the {} is {}, but must be 0 or more", noun, count);
  const std::size_t most =
      std::numeric_limits<Count>::max() / std::max<std::size_t>(datatype.size(), 1);
  if (static_cast<std::size_t>(count) > most) {
    fail(ErrorClass::count, "the count of the {} is {}, but with this type must be at most {}",
         noun, count, most);
  }
  if (address == MPI_IN_PLACE) {
    fail(ErrorClass::buffer, "the {} is MPI_IN_PLACE, but here it must be real memory", noun);
  }
  if (datatype.true_bounds().lower != 0) return;  // It is MPI_BOTTOM, and the type has addresses.
  fail(ErrorClass::buffer, "the {} is null, but must have room for its count of {}", noun, count);
}

std::string Call::message_for(const Error& error) const {
  const std::string_view text = error.what();
  const bool names_call = text.starts_with(fmt::format("{} on ", name_));
  return fmt::format("{}{}{} ({})", process.rank_prefix(),
                     names_call ? "" : fmt::format("{}: ", name_), text,
                     name_of(error.error_class()));
}

int Call::code_for(const std::exception_ptr& failure) const {
  const Error error = as_error(failure);
  if (auto* communicator = dynamic_cast<UserCommunicator*>(subject_.get()))
    communicator->has_raised_mismatch |= error.error_class() == ErrorClass::not_same;
  return new_error_code(error.error_class(), message_for(error));
}

// Enters a collective whose arguments were refused in the collective history. The mismatch checker
// of any rank that did make the call finds the entry, and revokes the communicator.
void Call::record_refusal(const Error& error) const {
  Communicator* members = collective_members_;
  if (members == nullptr || members->record() == nullptr ||
      members->collective_count() != earlier_collective_count_)
    return;
  const auto tag =
      static_cast<std::int32_t>(members->number_next_collective(counts_as_blocking_) & 0x7fffffff);
  members->record()->history.end_runs();
  members->record()->history.enter(tag, refusal_signature, name_, [&] {
    return CollectiveHistory::Entry{
        .call = name_,
        .data = fmt::format("{}: {:.1000}", name_of(error.error_class()), error.what())};
  });
  process.engine.progress.request_tick();
}

// NOLINTNEXTLINE(bugprone-exception-escape): only a code that is not ours has no class.
int Call::raise(const std::exception_ptr& failure) noexcept {
  record_refusal(as_error(failure));
  const int code = code_for(failure);
  try {
    raise(code, message_for(as_error(failure)));
  } catch (...) {
    give_up(code, fmt::format("had an exception leave the error handler of {}", name_));
  }
  return code;
}

void Call::raise(int code, const std::string& message) {
  using enum ErrorHandler::Action;
  Subject* subject = subject_ ? subject_.get() : process.default_error_target;
  const Reference<ErrorHandler> handler = [&] {
    const ThreadSafeState::Access held;  // Another thread may be replacing it.
    return subject ? subject->error_handler : process.error_handler(end_job);
  }();
  if (handler->action == return_code) {
    if (subject == process.world.get()) process.log_mpi_world_refusal();
    // Code that uses the other ABI chose MPI_ERRORS_RETURN, as mpi4py does. This caller may not
    // check its return codes, so print the error.
    if (!has_asked_for_codes() && is_about_handle(code)) log_line(message);
    return;
  }
  if (handler->action == call_back) return handler->callback(*subject, to_error_code(code));

  // If the cause is on another rank, wait a moment. The launcher, or the rank that found a
  // mismatch, has the better message and should be the one to end the job.
  const Communicator* communicator = subject ? subject->communicator() : nullptr;
  const bool was_found_elsewhere =
      class_of_code(code) == MPI_ERR_NOT_SAME && communicator != nullptr &&
      communicator->size() > 0 &&
      Revocations::was_found_by_another(communicator->world(), communicator->context());
  if ((was_found_elsewhere || class_of_code(code) == MPIX_ERR_PROC_FAILED) && !process.is_actor())
    std::this_thread::sleep_for(std::chrono::milliseconds(500));
  // A deadlock's report has been printed, though perhaps by a job with a launcher of its own.
  const std::string& report = process.engine.progress.latest_deadlock.text;
  const bool is_deadlock = !report.empty() && message.find(report) != std::string::npos;
  if (!is_deadlock) log_line(message);
  give_up(code, process.is_actor() ? fmt::format("had a fatal error: {}", message)
                                   : fmt::format("ended the job after {} in {}",
                                                 is_deadlock ? "a deadlock" : "an error", name_));
}

void Call::give_up(int code, const std::string& reason) {
  if (!process.is_actor()) process.abort(class_of_code(code), reason);
  const Communicator* communicator = subject_ ? subject_->communicator() : nullptr;
  // A member that only reports another's failure is not lost itself.
  if (communicator == nullptr || communicator->size() == 0 || communicator->failure() == nullptr)
    process.fail_world(communicator, reason);
}

}  // namespace troupe::mpi
