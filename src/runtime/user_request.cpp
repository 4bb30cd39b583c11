#include "runtime/user_request.h"

#include "base/error.h"
#include "runtime/process.h"

namespace troupe {

std::exception_ptr receive_error_of(const ReceiveRequest& receive, const Datatype* type) {
  if (!receive.is_truncated()) {
    const TypeCode code = type->signature_in(receive.sent_bytes).code();
    if (!are_at_odds(code, receive.sent_type)) return nullptr;
    return std::make_exception_ptr(Error(
        ErrorClass::type,
        fmt::format(
            "rank {} sent {} with tag {}, but this rank receives it as {}; pass types that agree",
            receive.matched.source, describe_data(receive.sent_bytes, receive.sent_type),
            receive.matched.tag, describe_data(std::nullopt, code, type->element()))));
  }
  return std::make_exception_ptr(
      Error(ErrorClass::truncate,
            fmt::format("the message from rank {} with tag {} has {} bytes, but the receive buffer "
                        "holds {}; pass a larger count, or use MPI_Probe to learn the size",
                        receive.matched.source, receive.matched.tag, receive.sent_bytes,
                        receive.received_bytes())));
}

std::shared_ptr<SendBuffer::Copy> send_buffered(UserCommunicator& communicator,
                                                const Transfer& send) {
  if (send.peer == nobody) return nullptr;
  if (const Failure* failure = communicator.failure()) throw failure->error();
  if (const Failure* loss = communicator.partner(send.peer).loss) throw loss->error();
  SendBuffer* buffer = &communicator.send_buffer;
  if (!buffer->is_attached() && communicator.session) buffer = &communicator.session->send_buffer;
  if (!buffer->is_attached()) buffer = &Process::get().send_buffer;
  return buffer->send(
      communicator, send.peer, send.tag, send.buffer,
      send.type != nullptr ? send.type->signature_in(send.buffer.size()).code() : any_type);
}

void UserRequest::cancel() {
  fail(ErrorClass::request,
       "this request cannot be cancelled; only sends, receives and generalized requests can");
}

void Cancellable::cancel() {
  if (cancel_ || destination_ == nobody) return;
  cancel_ = std::make_unique<CancelRequest>();
  communicator()->engine().messaging.cancellation.start(
      *cancel_, communicator()->partner(destination_), sequence());
}

Outcome UserReceive::interruption() const {
  const Error error(
      ErrorClass::loss_pending,
      communicator()->unacknowledged_loss()->text +
          ". It may have been this receive's source; call MPIX_Comm_ack_failed and wait again");
  return {.failure = std::make_exception_ptr(error), .is_pending = true};
}

Outcome UserReceive::wait() {
  Engine& engine = communicator()->engine();
  engine.progress.block_until([&] { return is_done() || is_interrupted(); },
                              [&](Dependencies& dependencies) { list_dependencies(dependencies); });
  if (is_done()) return outcome();
  engine.messaging.cancel(request_);
  throw communicator()->unacknowledged_loss()->error();
}

UserSendReceive::UserSendReceive(UserCommunicator& communicator, const Transfer& send,
                                 const Transfer& receive)
    : UserReceive(communicator, receive), send_(send) {
  if (send.buffer != receive.buffer) return;
  copy_ = Scratch(communicator.engine().pool(), send.buffer.size());
  send.buffer.read(0, copy_.bytes());
  send_.buffer = copy_.bytes();
}

}  // namespace troupe
