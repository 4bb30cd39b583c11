// The state of one MPI call, which every entry point passes to its body.
#pragma once

#include <mpi.h>

#include <exception>
#include <new>

#include "mpi/arguments.h"
#include "mpi/handles.h"
#include "runtime/process.h"

namespace troupe::mpi {

// Whether a call does its work, starts it, makes a request that MPI_Start starts, or puts it on a
// CUDA stream.
enum class Form : std::uint8_t { blocking, nonblocking, persistent, on_stream };

// One call of an MPI function: its name and form, whose handler takes its errors, and the objects
// that its arguments name.
class Call {
 public:
  Call(const char* name, Process& process) : process(process), name_(name) {
    if (process.engine.tracer) [[unlikely]]
      begin_span();
  }
  struct Untraced {};
  Call(const char* name, Process& process, Untraced /*tag*/) : process(process), name_(name) {}
  Call(const Call&) = delete;
  Call& operator=(const Call&) = delete;
  [[gnu::always_inline]] ~Call() {
    if (extras_ != nullptr) [[unlikely]]
      end_extras();
  }

  void take_form(Form form, MPI_Request* request) {
    form_ = form;
    request_ = request;
  }
  void take_stream(void* stream) {
    form_ = Form::on_stream;
    stream_ = static_cast<device::Stream>(stream);
  }
  std::optional<device::Stream> stream() const {
    return form_ == Form::on_stream ? std::optional(stream_) : std::nullopt;
  }
  void check_request() const {
    if (form_ == Form::nonblocking || form_ == Form::persistent) output(request_, "request");
  }
  bool is_blocking() const { return form_ == Form::blocking; }
  // Gives the program the request, which keeps the call's objects alive, and unless it is
  // persistent starts it.
  void launch(const Reference<UserRequest>& request);

  // A collective calls this before it checks its arguments. If this rank refuses them the call
  // still counts, so that the other ranks' call cannot match this rank's next one.
  void begin_collective(Communicator& members, bool counts_as_blocking) {
    collective_members_ = &members;
    earlier_collective_count_ = members.collective_count();
    counts_as_blocking_ = counts_as_blocking;
  }

  // These look up a handle, and make its object's error handler take the call's errors.
  UserCommunicator& communicator(MPI_Comm handle) {
    return raise_errors_on(to_communicator(handle));
  }
  UserCommunicator& intracommunicator(MPI_Comm handle);
  UserCommunicator& intercommunicator(MPI_Comm handle);
  Session& session(MPI_Session handle) { return raise_errors_on(to_session(handle)); }
  [[gnu::always_inline]] UserWindow& window(MPI_Win handle) {
    process.require_connected();
    auto* found = process.handles.find<UserWindow>(number_of(handle));
    return raise_errors_on(found != nullptr ? *found : refuse_window(handle));
  }
  UserFile& file(MPI_File handle);
  template <typename Target>
  Target& raise_errors_on(Target& subject) {
    subject_ = subject;
    return subject;
  }

  // Releases the handle of a communicator, window or file. Throws `failure` if there is one, and
  // otherwise the object may be gone.
  void free_subject(Subject& subject, const std::exception_ptr& failure = {});

  // A type that is ready for communication.
  [[gnu::always_inline]] UserDatatype& datatype(MPI_Datatype handle) {
    const std::optional<Element>& element = predefined_datatypes.find(number_of(handle));
    if (element) [[likely]]
      return process.datatype(*element);
    return keep_committed(handle);
  }
  void keep(Object& object) { extras().retained.add(object); }

  // A checked view of `count` items of `type` at `address`.
  [[gnu::always_inline]] Buffer buffer(const void* address, Count count, MPI_Datatype handle,
                                       const char* noun = "buffer") {
    if (process.devices.may_be_in_use()) [[unlikely]]
      return located_buffer(address, count, handle, noun);
    return unlocated_buffer(address, count, handle, noun);
  }
  // Marks a buffer that is in device memory. Every view of the program's memory must pass through
  // here before it is read or written.
  Buffer locate(const Buffer& view) {
    if (process.devices.may_be_in_use()) [[unlikely]]
      return locate_among_devices(view);
    return view;
  }
  bool has_device_buffer() const { return has_device_buffer_; }
  [[gnu::always_inline]] Buffer unlocated_buffer(const void* address, Count count,
                                                 MPI_Datatype handle, const char* noun) {
    if (count == 0 && TROUPE_IS(handle, MPI_DATATYPE_NULL)) return {};
    const UserDatatype& type = datatype(handle);
    check_buffer(address, count, type, noun);
    return type.view(address, static_cast<std::size_t>(count));
  }
  // Returns its size in bytes.
  [[gnu::always_inline]] static std::size_t check_buffer(const void* address, Count count,
                                                         const UserDatatype& type,
                                                         const char* noun) {
    Count bytes = 0;
    if (count < 0 || __builtin_mul_overflow(count, static_cast<Count>(type.size()), &bytes) ||
        address == MPI_IN_PLACE || (address == nullptr && bytes > 0)) [[unlikely]]
      check_odd_buffer(address, count, type, noun);
    return static_cast<std::size_t>(bytes);
  }

  // The error code for an exception, which MPI_Error_string will turn into the whole message.
  int code_for(const std::exception_ptr& failure) const;
  // Passes an error to the handler, and returns its code if the handler returns.
  [[gnu::noinline]] int raise(const std::exception_ptr& failure) noexcept;
  void raise(int code, const std::string& message);
  const char* name() const { return name_; }

  Process& process;

 private:
  // What few calls have. A call without them pays one store to begin, and one test to end.
  struct Extras {
    std::uint64_t span = 0;  // In the trace.
    RetainedReferences retained;
  };

  Extras& extras() {
    if (extras_ == nullptr) extras_ = new (room_for_extras_) Extras;
    return *extras_;
  }
  [[gnu::cold, gnu::noinline]] void begin_span();
  [[gnu::noinline]] void end_extras() noexcept;
  [[gnu::cold]] Buffer located_buffer(const void* address, Count count, MPI_Datatype handle,
                                      const char* noun);
  [[gnu::noinline]] Buffer locate_among_devices(Buffer view);
  [[gnu::noinline]] UserDatatype& keep_committed(MPI_Datatype handle);
  [[noreturn, gnu::noinline]] static UserWindow& refuse_window(MPI_Win handle);
  [[gnu::cold, gnu::noinline]] static void check_odd_buffer(const void* address, Count count,
                                                            const UserDatatype& datatype,
                                                            const char* noun);
  void give_up(int code, const std::string& reason);
  void record_refusal(const Error& error) const;
  std::string message_for(const Error& error) const;

  const char* name_;
  Form form_ = Form::blocking;
  bool has_device_buffer_ = false;
  Reference<Subject> subject_;
  Extras* extras_ = nullptr;
  Communicator* collective_members_ = nullptr;
  // The rest are set along with the form, the members or the extras.
  MPI_Request* request_;
  device::Stream stream_;
  std::uint64_t earlier_collective_count_;
  bool counts_as_blocking_;
  alignas(Extras) std::byte room_for_extras_[sizeof(Extras)];
};

inline void Call::launch(const Reference<UserRequest>& request) {
  MPI_Request& handle = output(request_, "request");
  request->maker = process.engine.progress.caller;
  if (extras_ != nullptr) request->retained = std::move(extras_->retained);
  request->is_persistent = form_ == Form::persistent;
  const auto published = publish<MPI_Request>(*request);
  try {
    if (!request->is_persistent) request->start();
  } catch (...) {
    process.handles.release(*request);
    throw;
  }
  request->is_active = !request->is_persistent;
  handle = published;
}

}  // namespace troupe::mpi
