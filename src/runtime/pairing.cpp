#include "runtime/pairing.h"

namespace troupe {
namespace {

// Awaits one request, which must be started after this is made.
class Completion {
 public:
  explicit Completion(Request& request) { request.join = &join_; }
  bool await_ready() const { return join_.pending == 0; }
  void await_suspend(std::coroutine_handle<> task) { join_.task = task; }
  void await_resume() const {}

 private:
  Join join_{.pending = 1};
};

}  // namespace

Pairing::Pairing(UserCommunicator& communicator, const Transfer& transfer, bool sends)
    : UserRequest(communicator) {
  is_active = true;
  if (sends) number_ = communicator.partitioned_send_count++;
  if (sends || transfer.peer == nobody) open_channel();
  if (transfer.peer != nobody) task_ = exchange_number(*this, transfer.peer, transfer.tag, sends);
  task_.rethrow_failure();
}

Task Pairing::exchange_number(Pairing& self, int peer, int tag, bool sends) {
  const Communicator& parent = *self.communicator();
  const Communicator setup(parent.world(), parent.shared_group(), for_pairing(parent.context()),
                           parent.remote_group());
  const Buffer number(&self.number_, sizeof self.number_);
  Completion completion(sends ? static_cast<Request&>(self.send_) : self.receive_);
  if (sends) {
    setup.start_send(self.send_, peer, tag, number);
  } else {
    setup.start_receive(self.receive_, peer, tag, number);
  }
  co_await completion;
  if (sends || self.receive_.has_failed) co_return;
  self.open_channel();
  if (self.on_channel) std::exchange(self.on_channel, nullptr)();
}

void Pairing::open_channel() {
  const UserCommunicator& parent = *communicator();
  channel
      .emplace(parent.world(), parent.shared_group(),
               derive_context(internal_context(parent.context(), InternalUse::partitions), number_),
               parent.remote_group())
      .open_record(parent.options_for_dependant());
}

}  // namespace troupe
