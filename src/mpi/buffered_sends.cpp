// Buffered sends, and the buffers of the process, of communicators and of sessions.
#include "mpi/entry.h"
#include "mpi/transfers.h"

namespace troupe::mpi {
namespace {

void send(Call& call, const void* data, Count count, MPI_Datatype type, int destination, int tag,
          MPI_Comm comm) {
  UserCommunicator& communicator = call.communicator(comm);
  send_buffered(communicator, check_send(call, data, count, type, destination, tag, communicator));
}

template <Form form>
void request_send(Call& call, const void* data, Count count, MPI_Datatype type, int destination,
                  int tag, MPI_Comm comm, MPI_Request* handle) {
  UserCommunicator& communicator = call.communicator(comm);
  call.take_form(form, handle);
  call.launch(make<UserBufferedSend>(
      communicator, check_send(call, data, count, type, destination, tag, communicator)));
}

void attach_buffer(Call& /*call*/, SendBuffer& buffer, void* address, Count size) {
  if (address == MPI_BUFFER_AUTOMATIC) return buffer.attach({address, std::nullopt});
  buffer.attach({address, to_size(size)});
}

template <typename Integer>
void detach_buffer(Call& call, SendBuffer& buffer, void* address_result, Integer* size_result) {
  void*& address = output(static_cast<void**>(address_result), "address");
  Integer& size = output(size_result, "size");
  const SendBuffer::Attachment attachment = buffer.detach(call.process.engine);
  address = attachment.size ? attachment.address : MPI_BUFFER_AUTOMATIC;
  size = or_undefined<Integer>(attachment.size.value_or(0));
  buffer.check_for_losses();
}

void flush_buffer(Call& call, SendBuffer& buffer) {
  buffer.flush(call.process.engine);
  buffer.check_for_losses();
}

class Flush final : public UserRequest {
 public:
  explicit Flush(SendBuffer::Copies copies) : copies_(std::move(copies)) {}
  bool is_done() const override {
    return std::ranges::all_of(copies_, [](const auto& copy) { return copy->request.is_done; });
  }
  void list_dependencies(Dependencies& dependencies) override {
    for (const auto& copy : copies_) add_unless_done(dependencies, copy->request);
  }
  Outcome outcome() override {
    for (const auto& copy : copies_) {
      if (copy->request.has_failed)
        return {.failure = std::make_exception_ptr(copy->failure().error())};
    }
    return {};
  }

 private:
  SendBuffer::Copies copies_;
};

void start_flush(Call& call, const SendBuffer& buffer, MPI_Request* handle) {
  call.take_form(Form::nonblocking, handle);
  call.launch(make<Flush>(buffer.copies()));
}

}  // namespace

// Each makes a body from one that takes the buffer.
#define TROUPE_OF_PROCESS(body) \
  [](Call& own, auto... rest) { body(own, own.process.send_buffer, rest...); }
#define TROUPE_OF(subject, body) \
  [](Call& own, auto handle, auto... rest) { body(own, own.subject(handle).send_buffer, rest...); }

TROUPE_ENTRY_AND_LARGE(MPI_Bsend, 6, send);
TROUPE_ENTRY_AND_LARGE(MPI_Ibsend, 7, request_send<Form::nonblocking>);
TROUPE_ENTRY_AND_LARGE(MPI_Bsend_init, 7, request_send<Form::persistent>);
TROUPE_ENTRY_AND_LARGE(MPI_Buffer_attach, 2, TROUPE_OF_PROCESS(attach_buffer));
TROUPE_ENTRY_AND_LARGE(MPI_Buffer_detach, 2, TROUPE_OF_PROCESS(detach_buffer));
TROUPE_ENTRY(MPI_Buffer_flush, 0, TROUPE_OF_PROCESS(flush_buffer));
TROUPE_ENTRY(MPI_Buffer_iflush, 1, TROUPE_OF_PROCESS(start_flush));
TROUPE_ENTRY_AND_LARGE(MPI_Comm_attach_buffer, 3, TROUPE_OF(communicator, attach_buffer));
TROUPE_ENTRY_AND_LARGE(MPI_Comm_detach_buffer, 3, TROUPE_OF(communicator, detach_buffer));
TROUPE_ENTRY(MPI_Comm_flush_buffer, 1, TROUPE_OF(communicator, flush_buffer));
TROUPE_ENTRY(MPI_Comm_iflush_buffer, 2, TROUPE_OF(communicator, start_flush));
TROUPE_ENTRY_AND_LARGE(MPI_Session_attach_buffer, 3, TROUPE_OF(session, attach_buffer));
TROUPE_ENTRY_AND_LARGE(MPI_Session_detach_buffer, 3, TROUPE_OF(session, detach_buffer));
TROUPE_ENTRY(MPI_Session_flush_buffer, 1, TROUPE_OF(session, flush_buffer));
TROUPE_ENTRY(MPI_Session_iflush_buffer, 2, TROUPE_OF(session, start_flush));

}  // namespace troupe::mpi
