// Cancelling a send. Only the receiver knows whether the message has been matched, so the sender
// asks it to drop the message. A receiver that is outside MPI is woken; see
// transport/wake_socket.h.
#pragma once

#include <unordered_map>

#include "engine/control.h"
#include "engine/request.h"

namespace troupe {

class Cancellation final : public ProgressSource {
 public:
  Cancellation(Engine& engine, ControlMessages& control);

  // The send must be waited for too, whatever the answer.
  void start(CancelRequest& cancel, Member& receiver, std::optional<std::uint32_t> sequence);
  // Fails a send or a receive that is in a deadlock.
  void call_off(Request& request);
  // For a member that has been cut off.
  void forget(const Member& member);

  void tick(Time now) override;
  bool is_idle() const override { return true; }

 private:
  struct Cancel {
    static constexpr ControlKind kind = ControlKind::cancel;
    enum Action : std::uint8_t {
      drop,
      too_early,  // The message has yet to arrive, so ask again.
      dropped,
      not_dropped,
    };
    friend constexpr Action last_of(Action /*any*/) { return not_dropped; }

    Action action = drop;
    std::uint32_t sequence = 0;
    std::uint64_t number = 0;  // In `unanswered_`, or zero if it needs no answer.

    auto fields() { return std::tie(action, sequence, number); }
  };

  bool on_cancel(Member& member, Cancel cancel);

  Engine& engine_;
  ControlMessages& control_;
  std::unordered_map<std::uint64_t, CancelRequest*> unanswered_;
  std::uint64_t count_ = 0;
};

}  // namespace troupe
