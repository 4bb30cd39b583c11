// The state of one MPI call, which every entry point passes to its body.
#pragma once

#include <mpi.h>

#include <exception>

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
      span_ = process.engine.tracer->begin(name);
  }
  struct Untraced {};
  Call(const char* name, Process& process, Untraced /*tag*/) : process(process), name_(name) {}
  Call(const Call&) = delete;
  Call& operator=(const Call&) = delete;
  [[gnu::always_inline]] ~Call() {
    if (span_ != 0) [[unlikely]]
      process.engine.tracer->end(span_);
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
    collective_ = {&members, members.collective_count(), counts_as_blocking};
  }

  // These look up a handle, and make its object's error handler take the call's errors.
  UserCommunicator& communicator(MPI_Comm handle) {
    return raise_errors_on(to_communicator(handle));
  }
  UserCommunicator& intracommunicator(MPI_Comm handle);
  UserCommunicator& intercommunicator(MPI_Comm handle);
  Session& session(MPI_Session handle) { return raise_errors_on(to_session(handle)); }
  UserWindow& window(MPI_Win handle) {
    process.require_connected();
    return raise_errors_on(TROUPE_FIND(UserWindow, handle, MPI_WIN_NULL, window, "window"));
  }
  UserFile& file(MPI_File handle);
  template <typename Target>
  Target& raise_errors_on(Target& subject) {
    subject_ = subject;
    return subject;
  }

  // A type that is ready for communication.
  [[gnu::always_inline]] UserDatatype& datatype(MPI_Datatype handle) {
    const std::optional<Element> element = predefined_datatypes.find(number_of(handle));
    return element ? process.datatype(*element) : keep_committed(handle);
  }
  void keep(Object& object) { retained_.add(object); }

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
    Count bytes = 0;
    const bool overflows = __builtin_mul_overflow(count, type.size(), &bytes);
    if (count < 0 || overflows || address == MPI_IN_PLACE || (address == nullptr && bytes > 0))
        [[unlikely]] {
      check_odd_buffer(address, count, type, noun);
    }
    return type.view(address, static_cast<std::size_t>(count));
  }

  // The error code for an exception, which MPI_Error_string will turn into the whole message.
  int code_for(const std::exception_ptr& failure) const;
  // Passes an error to the handler, and returns its code if the handler returns.
  int raise(const std::exception_ptr& failure) noexcept;
  void raise(int code, const std::string& message);
  const char* name() const { return name_; }

  Process& process;

 private:
  [[gnu::cold]] Buffer located_buffer(const void* address, Count count, MPI_Datatype handle,
                                      const char* noun);
  Buffer locate_among_devices(Buffer view);
  UserDatatype& keep_committed(MPI_Datatype handle);
  static void check_odd_buffer(const void* address, Count count, const UserDatatype& datatype,
                               const char* noun);
  void give_up(int code, const std::string& reason);
  void record_refusal(const Error& error) const;
  std::string message_for(const Error& error) const;

  const char* name_;
  std::uint64_t span_ = 0;
  Form form_ = Form::blocking;
  bool has_device_buffer_ = false;
  MPI_Request* request_ = nullptr;
  device::Stream stream_ = nullptr;
  Reference<Subject> subject_;
  RetainedReferences retained_;
  struct {
    Communicator* members = nullptr;
    std::uint64_t earlier_count = 0;
    bool is_blocking = true;
  } collective_;
};

inline void Call::launch(const Reference<UserRequest>& request) {
  MPI_Request& handle = output(request_, "request");
  request->maker = process.engine.progress.caller;
  request->retained = std::move(retained_);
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
