// Matching for partitioned communication. An MPI_Psend_init and an MPI_Precv_init are matched once,
// in the order in which they were called.
//
// The send's side sends a unique number when it is made, and the receive's side receives one.
// Ordinary matching pairs the two, and the number gives a context for the pair's data. So no state
// is kept for each tag.
#pragma once

#include <functional>
#include <optional>

#include "runtime/user_request.h"

namespace troupe {

// The exchange of that number. It outlives a partitioned request that is freed early, or later
// requests would be matched wrongly.
class Pairing final : public UserRequest {
 public:
  Pairing(UserCommunicator& communicator, const Transfer& transfer, bool sends);

  bool is_done() const override { return task_.is_done(); }
  void list_dependencies(Dependencies& dependencies) override {
    add_unless_done(dependencies, receive_);
  }
  Outcome outcome() override { return {.failure = communicator()->failure_of(receive_)}; }
  Pool& pool() const { return communicator()->engine().pool(); }

  // The pair's own communicator. A send has it from the start, and a receive once the exchange has
  // succeeded.
  std::optional<Communicator> channel;
  // Called when `channel` is set, if the receive was started before that.
  std::function<void()> on_channel;

 private:
  static Task exchange_number(Pairing& self, int peer, int tag, bool sends);
  void open_channel();

  std::uint64_t number_ = 0;
  SendRequest send_;
  ReceiveRequest receive_;
  Task task_;
};

}  // namespace troupe
