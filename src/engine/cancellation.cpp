#include "engine/cancellation.h"

#include <set>

#include "engine/engine.h"
#include "transport/wake_socket.h"

namespace troupe {

Cancellation::Cancellation(Engine& engine, ControlMessages& control)
    : engine_(engine), control_(control) {
  control.subscribe<Cancel>(
      [this](Member& member, Cancel cancel) { return on_cancel(member, cancel); });
  engine.progress.add(*this, Progress::Polling::on_request);
}

void Cancellation::start(CancelRequest& cancel, Member& receiver,
                         std::optional<std::uint32_t> sequence) {
  engine_.progress.guarded([&] {
    if (receiver.world->failure || receiver.loss != nullptr || !sequence)
      return engine_.messaging.finish(cancel, true);
    engine_.messaging.track(cancel, receiver);
    unanswered_[++count_] = &cancel;
    control_.send(receiver, Cancel{Cancel::drop, *sequence, count_});
  });
}

bool Cancellation::on_cancel(Member& member, Cancel cancel) {
  if (cancel.action == Cancel::too_early) {
    cancel.action = Cancel::drop;
  } else if (cancel.action != Cancel::drop) {
    const auto found = unanswered_.find(cancel.number);
    if (found == unanswered_.end() || found->second->member != &member) return false;
    CancelRequest& request = *unanswered_.extract(found).mapped();
    request.succeeded = cancel.action == Cancel::dropped;
    engine_.messaging.finish(request, false);
    return true;
  } else if (static_cast<std::int32_t>(cancel.sequence - member.messages_matched) >= 0) {
    cancel.action = Cancel::too_early;
  } else {
    const bool has_dropped = engine_.messaging.drop_if_unmatched(member, cancel.sequence);
    cancel.action = has_dropped ? Cancel::dropped : Cancel::not_dropped;
    if (cancel.number == 0) return true;
  }
  control_.send(member, cancel);
  return true;
}

void Cancellation::call_off(Request& request) {
  if (request.is_done) return;
  if (request.is_send) {
    request.has_failed = true;
    control_.send(*request.member,
                  Cancel{Cancel::drop, static_cast<SendRequest&>(request).header.sequence});
  } else {
    engine_.messaging.fail_if_unmatched(static_cast<ReceiveRequest&>(request));
  }
}

void Cancellation::forget(const Member& member) {
  std::erase_if(unanswered_, [&](const auto& entry) {
    const bool is_theirs = entry.second->member == &member;
    if (is_theirs) engine_.messaging.finish(*entry.second, true);
    return is_theirs;
  });
}

// A wait for such a send must return whatever its receiver does. One that has been matched has to
// finish, which takes the receiver too.
void Cancellation::tick(Time /*now*/) {
  std::set<const Member*> receivers;
  for (const Request* request : engine_.messaging.requests_under_way()) {
    if (request->is_cancelling && !request->member->is_cut_off) receivers.insert(request->member);
  }
  for (const Member* receiver : receivers) WakeSocket::wake(receiver->card());
}

}  // namespace troupe
