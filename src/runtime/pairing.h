// Partitioned sends and receives pair up for good, in the order in which they were made.
//
// As it is made, a send sends a number that is its alone, and a receive receives one. Ordinary
// matching pairs them, and the number names their context. So nothing is kept for a tag.
#pragma once

#include <functional>
#include <optional>

#include "runtime/user_request.h"

namespace troupe {

// It outlives a partitioned request that is freed too soon, or later ones would pair wrongly.
class Pairing final : public UserRequest {
 public:
  Pairing(UserCommunicator& communicator, const Transfer& transfer, bool sends);

  bool is_done() const override { return task_.is_done(); }
  void list_needs(Needs& needs) override { add_unless_done(needs, receive_); }
  Outcome outcome() override { return {.failure = communicator()->failure_of(receive_)}; }
  Pool& pool() const { return communicator()->engine().pool(); }

  // A send has it at once. A receive has it once it is done, unless it has failed.
  std::optional<Communicator> channel;
  std::function<void()> on_channel;  // For a receive that has been started without it.

 private:
  static Task exchange_number(Pairing& self, int peer, int tag, bool sends);
  void open_channel();

  std::uint64_t number_ = 0;
  SendRequest send_;
  ReceiveRequest receive_;
  Task task_;
};

}  // namespace troupe
