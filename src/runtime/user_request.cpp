#include "runtime/user_request.h"

#include "base/error.h"
#include "runtime/process.h"

namespace troupe {

std::exception_ptr truncation_of(const ReceiveRequest& receive) {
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
  SendBuffer* buffer = &communicator.send_buffer;
  if (!buffer->is_attached() && communicator.session) buffer = &communicator.session->send_buffer;
  if (!buffer->is_attached()) buffer = &Process::get().send_buffer;
  return buffer->send(communicator, send.peer, send.tag, send.buffer);
}

void UserRequest::cancel() {
  fail(ErrorClass::request,
       "this request cannot be cancelled; only sends, receives and generalized requests can");
}

void Cancellable::cancel() {
  if (cancel_ || send_.peer == nobody) return;
  communicator()->engine().start_cancel(cancel_.emplace(),
                                        communicator()->partners().peer(send_.peer), request());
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
