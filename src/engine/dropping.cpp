// The part of Messaging that gets rid of messages and requests which can no longer succeed.
#include <algorithm>
#include <set>

#include "engine/engine.h"

namespace troupe {

// Requests may be gone by now.
Messaging::~Messaging() {
  std::vector<Message*> messages = flow_control.matched_messages();
  std::ranges::copy(unexpected_messages(), std::back_inserter(messages));
  for (const auto& early : out_of_order_) messages.push_back(early.second);
  for (Message* message : messages) {
    message->~Message();
    engine_.pool().release(message, sizeof(Message));
  }
}

ReceiveRequest& Messaging::new_drain() {
  // Sweeping only once the list has doubled keeps the cost of each constant.
  if (drains_.size() > 2 * drains_after_sweep_) {
    drains_.remove_if([](const ReceiveRequest& drain) { return drain.is_done; });
    drains_after_sweep_ = drains_.size();
  }
  return drains_.emplace_back();
}

// Receives it into nothing, which returns its credit or releases its sender.
void Messaging::drop(Message& message) {
  message.member->is_cut_off ? destroy(message) : deliver(new_drain(), message);
}

void Messaging::destroy(Message& message) {
  if (message.header.kind == Header::Kind::uncredited_request)
    flow_control.stop_awaiting_room(message);
  message.~Message();
  engine_.pool().release(&message, sizeof(Message));
}

bool Messaging::drop_if_unmatched(const Member& member, std::uint32_t sequence) {
  Message* message = matcher_.find_message(member, sequence);
  if (message == nullptr) return false;
  matcher_.remove(*message);
  drop(*message);
  return true;
}

void Messaging::fail_if_unmatched(ReceiveRequest& receive) {
  if (matcher_.withdraw(receive)) finish(receive, true);
}

void Messaging::sweep_out_failures(const World& world) {
  for (ReceiveRequest* receive : posted_receives()) {
    const Envelope& pattern = receive->link.key;
    if (receive->member->world == &world &&
        (world.failure_of(pattern.context) != nullptr ||
         (pattern.source != any &&
          engine_.faults.fails_receives(*receive->member, pattern.context))))
      fail_if_unmatched(*receive);
  }
  const auto may_drop = [&](const Message& message) {
    return message.member->world == &world &&
           world.failure_of(message.header.envelope.context) != nullptr &&
           engine_.faults.revocations.may_drop(message);
  };
  for (Message* message : unexpected_messages()) {
    if (!may_drop(*message)) continue;
    matcher_.remove(*message);
    drop(*message);
  }
  // The program still holds these, and their receives will fail.
  for (Message* message : claimed_) {
    if (message->payload != Message::Payload::with_sender || !may_drop(*message)) continue;
    flow_control.stop_awaiting_room(*message);
    message->payload = Message::Payload::lost;
    ReceiveRequest& drain = new_drain();
    drain.request = message->request();
    get_payload(drain, *message->member, message->header);
  }
  engine_.progress.lock().wake_sleepers();
}

// The send of a buffered message has succeeded, so the message must outlast its sender as an eager
// one does. Any other request is given up.
void Messaging::salvage(Message& message) {
  if (message.payload != Message::Payload::with_sender) return;
  const rendezvous::Request request = message.request();
  message.payload = Message::Payload::lost;
  if (!rendezvous::Rendezvous::is_buffered(message.header) || message.member->world->failure)
    return rendezvous.discard(message.member->peer, message.header, request);
  message.bytes = Scratch(engine_.pool(), message.header.bytes);
  ReceiveRequest& receive = new_drain();
  receive.destination = {message.bytes.bytes()};
  receive.request = request;
  get_payload(receive, *message.member, message.header);
  if (receive.is_done) message.payload = Message::Payload::here;
}

void Messaging::cut_off(std::span<Member* const> members, bool is_graceful) {
  std::set<const Member*> leaving(members.begin(), members.end());
  std::erase_if(leaving, [](const Member* member) { return member->is_cut_off; });
  const auto is_theirs = [&](const Message* message) { return leaving.contains(message->member); };
  std::vector<Message*> messages = unexpected_messages();
  messages.insert(messages.end(), claimed_.begin(), claimed_.end());
  for (const auto& early : out_of_order_) messages.push_back(early.second);
  for (Message* message : messages) {
    if (is_theirs(message)) salvage(*message);
  }

  // Mark them all first, so that nothing more is sent to any of them.
  for (Member* member : members) {
    member->is_cut_off = true;
    member->link = nullptr;
  }
  for (Member* member : members) {
    if (!leaving.contains(member) || member->transport == nullptr) continue;
    rendezvous.withdraw(*member);
    cancellation.forget(*member);
    flow_control.forget(*member);
  }
  for (Message* message : unexpected_messages()) {
    if (!is_theirs(message) || message->payload != Message::Payload::lost) continue;
    matcher_.remove(*message);
    destroy(*message);
  }
  std::erase_if(out_of_order_, [&](const auto& early) {
    const bool is_dropped = is_theirs(early.second);
    if (is_dropped) destroy(*early.second);
    return is_dropped;
  });
  for (const Member* member : members) {
    if (leaving.contains(member)) routes.release(member->peer, is_graceful);
  }
  engine_.progress.lock().wake_sleepers();
}

void Messaging::drop_early_arrivals(World& world) {
  // Releasing a peer may poll, and so add to them.
  while (!world.early_arrivals.empty()) {
    for (const World::EarlyArrival& each : std::exchange(world.early_arrivals, {})) {
      if (each.header.is_request())
        rendezvous.discard(each.peer, each.header,
                           *rendezvous::from_payload<rendezvous::Request>(each.bytes));
      routes.release(each.peer, true);
    }
  }
}

}  // namespace troupe
