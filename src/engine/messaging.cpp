#include "engine/messaging.h"

#include <algorithm>

#include "engine/inline.h"
#include "topology/caches.h"

namespace troupe {
namespace {

void refuse_frame(const Member& sender, std::string_view why) {
  log_refusal(fmt::format("a frame from rank {}", sender.rank), why);
}

}  // namespace

Messaging::Messaging(Engine& engine)
    : engine_(engine), rendezvous(*this, engine.pool(), engine.explainer) {
  under_way_.earlier = under_way_.later = &under_way_;
  engine.progress.add(*this, Progress::Polling::on_request);
}

[[gnu::cold, gnu::noinline]] void Messaging::trace(const Member& member, std::uint64_t bytes,
                                                   bool has_waited) const {
  engine_.tracer->note_transfer(member, bytes);
  if (has_waited) engine_.tracer->note_wait(member);
}

inline void Messaging::complete(Request& request) {
  request.is_done = true;
  untrack(request);
  Join* join = request.join;
  if (join != nullptr && --join->pending == 0 && join->task) engine_.progress.make_ready(*join);
}

void Messaging::finish(Request& request, bool has_failed) {
  request.has_failed |= has_failed;
  if (has_failed) engine_.faults.note_failed_request();
  if (has_failed && request.join != nullptr) request.join->has_failed = true;
  complete(request);
}

bool Messaging::fail_if_context_has_failed(Request& request, const Member& member,
                                           Context context) {
  const bool has_failed = member.world->failure_of(context) != nullptr;
  if (has_failed) finish(request, true);
  return has_failed;
}

// Only closing a connection stops a zero-copy transfer, and other worlds may need the connection by
// then. The launched world is exempt, as it closes only when the job ends.
bool Messaging::must_be_stoppable(const Member& member) {
  return member.own_world != launched_world;
}

[[gnu::flatten]] void Messaging::start_send(SendRequest& send, Member& to, Envelope envelope,
                                            const Buffer& payload, SendMode mode) {
  send.is_done = send.has_failed = false;
  send.member = &to;
  if (mode == SendMode::standard && payload.is_host_contiguous() &&
      can_send_inline(to, envelope.context, payload.size())) {
    send.header.sequence = send_inline(to, envelope, send.signature, payload.bytes());
    return complete(send);
  }
  engine_.progress.guarded([&] {
    if (to.world->has_failures) [[unlikely]] {
      engine_.faults.apply_deferred_loss(to, envelope.context);
      if (fail_if_context_has_failed(send, to, envelope.context)) return;
      if (to.loss != nullptr) return finish(send, true);
    }
    routes.open(to);
    if (engine_.tracer) [[unlikely]]
      trace(to, payload.size(), false);
    send.header = {envelope, payload.size(), send.signature, 0, to.their_world};
    send.payload = payload;
    send.must_be_stoppable |= must_be_stoppable(to);
    send_otherwise(send, to, mode);
  });
}

inline void Messaging::send_otherwise(SendRequest& send, Member& to, SendMode mode) {
  Header& header = send.header;
  const World& world = *to.world;
  const std::size_t budget = FlowControl::budget_of(header.envelope.context);
  std::size_t& credit = to.budgets[budget].credit;
  const std::size_t cost = FlowControl::cost_of(std::min(header.bytes, to.eager_limit));
  // A rank that only sends may not have looked for returned credit in a long time.
  if (mode == SendMode::standard && credit < cost) to.transport->poll();
  header.sequence = to.messages_sent++;

  const bool may_be_buffered =
      mode == SendMode::standard && (budget != 0 || !world.options.is_strict);
  header.kind = Header::Kind::request;
  if (may_be_buffered && header.bytes > small_bytes && world.pools[budget].limit >= cost &&
      rendezvous.send_buffered(to, send))
    return complete(send);

  const bool is_eager = may_be_buffered && header.bytes <= to.eager_limit;
  if (is_eager && credit >= cost) {
    credit -= cost;
    header.kind = Header::Kind::eager;
    to.transport->send(to, send);
  } else {
    if (is_eager) header.kind = Header::Kind::uncredited_request;
    rendezvous.send(to, send);
  }
  track(send, to);
}

void Messaging::on_sent(Outgoing& outgoing) {
  outgoing.header.kind == Header::Kind::eager ? on_send_ended(outgoing)
                                              : rendezvous.on_sent(outgoing);
}

void Messaging::on_send_ended(Outgoing& outgoing) {
  auto& send = static_cast<SendRequest&>(outgoing);
  if (send.later == nullptr) return complete(send);
  const Member& to = *send.member;
  if (engine_.tracer) engine_.tracer->note_wait(to);
  // If its communicator has failed meanwhile, the receiver may have dropped it.
  finish(send, to.is_cut_off || to.world->failure_of(send.header.envelope.context) != nullptr);
}

void Messaging::start_receive(ReceiveRequest& receive, Member& from, Envelope pattern) {
  engine_.progress.guarded([&] {
    receive.is_done = receive.has_failed = false;
    receive.member = &from;
    if (from.world->has_failures) [[unlikely]] {
      if (probe(pattern) == nullptr)
        engine_.faults.apply_deferred_loss(from, pattern.context, pattern.source == any);
      if (fail_if_context_has_failed(receive, from, pattern.context)) return;
      if (pattern.source != any && engine_.faults.fails_receives(from, pattern.context) &&
          probe(pattern) == nullptr)
        return finish(receive, true);
    }
    Message* message = matcher_.find_message(pattern);
    if (message == nullptr) return matcher_.post(receive, pattern);
    matcher_.remove(*message);
    deliver(receive, *message);
  });
}

inline void Messaging::deliver(ReceiveRequest& receive, Member& from, const Arrival& arrival) {
  const Header& header = arrival.header;
  if (receive.signature != header.signature && receive.signature != 0 &&
      are_at_odds(receive.signature, header.signature, header.bytes)) [[unlikely]]
    return dispute(receive, from, arrival);
  if (engine_.tracer) [[unlikely]]
    trace(from, header.bytes, true);
  receive.matched = header.envelope;
  receive.sent_bytes = header.bytes;
  receive.sent_type = type_in(header.signature);
  Buffer& buffer = receive.destination.buffer;
  buffer = buffer.slice(0, std::min<std::size_t>(buffer.size(), header.bytes));

  if (arrival.is_request) {
    std::memcpy(&receive.request, arrival.bytes.data(), sizeof receive.request);
    receive.destination.is_non_temporal |= outgrows_the_cache(buffer.size());
    receive.signature = 0;  // There is nothing left to check.
    if (header.kind == Header::Kind::uncredited_request)
      flow_control.lend(from, FlowControl::budget_of(header.envelope.context));
    return get_payload(receive, from, header);
  }
  receive.destination.write(0, arrival.bytes.first(buffer.size()));
  complete(receive);
  flow_control.owe(from, header);
}

// The engine's own receives must not outlast their world, and so are always stoppable.
void Messaging::get_payload(ReceiveRequest& receive, Member& from, const Header& header) {
  receive.must_be_stoppable = receive.is_prefetch || must_be_stoppable(from);
  track(receive, from);
  rendezvous.get(from, header, receive);
}

void Messaging::on_receive_ended(rendezvous::Incoming& incoming) {
  auto& receive = static_cast<ReceiveRequest&>(incoming);
  receive.member->is_cut_off ? finish(receive, true) : complete(receive);
  if (receive.is_prefetch) [[unlikely]]
    flow_control.end_prefetch(receive);
}

void Messaging::deliver(ReceiveRequest& receive, Message& message) {
  using enum Message::Payload;
  if (message.payload == arriving) [[unlikely]] {
    flow_control.deliver_after_prefetch(message, receive);
    return track(receive, *message.member);
  }
  if (message.payload == lost) [[unlikely]] {
    receive.member = message.member;
    finish(receive, true);
  } else {
    deliver(receive, *message.member,
            {message.header, message.bytes.bytes(), message.payload == with_sender});
  }
  destroy(message);
}

void Messaging::deliver_prefetched(ReceiveRequest& receive, Message& message) {
  untrack(receive);  // It may yet be posted again, if it disputes the message.
  deliver(receive, message);
}

// The receive goes on waiting, so that its task passes nothing wrong on, until the mismatch checker
// has heard the other side and revoked the communicator.
[[gnu::cold]] void Messaging::dispute(ReceiveRequest& receive, Member& from,
                                      const Arrival& arrival) {
  matcher_.post(receive, arrival.header.envelope);
  on_mismatch(from, arrival.header);
  deliver(new_drain(), from, arrival);
  // If the sender is lost, the mismatch checker will get no answer from it.
  engine_.faults.apply_deferred_loss(from, arrival.header.envelope.context);
}

void Messaging::queue_unexpected(Message& message) {
  if (message.member->world->failure_of(message.header.envelope.context) != nullptr &&
      engine_.faults.revocations.may_drop(message)) [[unlikely]]
    return drop(message);
  matcher_.add(message);
  if (message.header.kind == Header::Kind::uncredited_request && holds_up_sender(message))
    flow_control.await_room(message);
}

// Returns whether that has completed the last receive. If so the transport should stop for now: the
// next message is cheaper to handle once its own receive has been posted.
[[gnu::always_inline]] inline bool Messaging::arrive(Member& from, const Arrival& arrival) {
  const Header& header = arrival.header;
  const bool is_in_turn = header.sequence == from.messages_matched;
  ReceiveRequest* receive = is_in_turn ? matcher_.take_receive(header.envelope) : nullptr;
  if (is_in_turn) ++from.messages_matched;

  if (receive != nullptr) {
    deliver(*receive, from, arrival);
  } else {
    Pool& pool = engine_.pool();
    auto* message = new (pool.allocate(sizeof(Message))) Message{
        .member = &from,
        .header = header,
        .bytes = Scratch(pool, arrival.bytes.size()),
        .payload = arrival.is_request ? Message::Payload::with_sender : Message::Payload::here};
    copy_bytes(message->bytes.bytes().data(), arrival.bytes.data(), arrival.bytes.size());
    if (is_in_turn) {
      queue_unexpected(*message);
    } else if (!out_of_order_.try_emplace({&from, header.sequence}, message).second) {
      refuse_frame(from, "it has come twice");
      destroy(*message);
    }
  }
  if (!out_of_order_.empty()) admit_out_of_order(from);
  return receive != nullptr && !matcher_.has_receives();
}

void Messaging::admit_out_of_order(Member& from) {
  while (const auto next = out_of_order_.extract({&from, from.messages_matched})) {
    ++from.messages_matched;
    Message& message = *next.mapped();
    if (ReceiveRequest* receive = matcher_.take_receive(message.header.envelope)) {
      deliver(*receive, message);
    } else {
      queue_unexpected(message);
    }
  }
}

// Null if it is not a member that we hear from, or not yet.
inline Member* Messaging::find_sender(PeerId peer, const Header& header) {
  const World* world = engine_.worlds.find(header.world);
  Member* member =
      world != nullptr && world->state == World::State::open ? world->find(peer) : nullptr;
  return member == nullptr || member->is_cut_off ? nullptr : &routes.open(*member);
}

bool Messaging::on_message(PeerId peer, const Header& header, std::span<const std::byte> payload) {
  if (header.kind == Header::Kind::step) return rendezvous.on_step(peer, header, payload);
  if (header.is_request()) {
    if (!rendezvous.on_request(peer, header, payload))
      log_refusal("a rendezvous request", "it makes no sense");
    return false;
  }
  Member* from = find_sender(peer, header);
  if (from == nullptr) [[unlikely]] {
    divert(peer, {header, payload, false});
  } else if (header.kind == Header::Kind::eager) [[likely]] {
    return arrive(*from, {header, payload, false});
  } else if (header.kind != Header::Kind::control || !control.dispatch(*from, header, payload)) {
    refuse_frame(*from, "it makes no sense");
  }
  return false;
}

void Messaging::on_request(PeerId peer, const Header& header, const rendezvous::Request& request) {
  const Arrival arrival{header, rendezvous::as_payload(request), true};
  Member* from = find_sender(peer, header);
  from != nullptr ? void(arrive(*from, arrival)) : divert(peer, arrival);
}

// Keeps it if its sender may yet turn out to be a member, and otherwise drops it.
[[gnu::cold]] void Messaging::divert(PeerId peer, const Arrival& arrival) {
  World* world = engine_.worlds.find(arrival.header.world);
  if (world != nullptr && (world->state == World::State::forming ||
                           (world->options.is_partial && world->find(peer) == nullptr))) {
    engine_.peers.use(peer);
    world->early_arrivals.push_back(
        {peer, arrival.header, {arrival.bytes.begin(), arrival.bytes.end()}});
  } else if (arrival.is_request) {
    rendezvous.discard(peer, arrival.header,
                       *rendezvous::from_payload<rendezvous::Request>(arrival.bytes));
  }
}

void Messaging::admit_early_arrivals(World& world) {
  engine_.progress.guarded([&] {
    for (const World::EarlyArrival& each : std::exchange(world.early_arrivals, {})) {
      if (each.header.is_request()) {
        on_request(each.peer, each.header,
                   *rendezvous::from_payload<rendezvous::Request>(each.bytes));
      } else {
        on_message(each.peer, each.header, each.bytes);
      }
      routes.release(each.peer, true);
    }
  });
}

void Messaging::on_lost(PeerId peer, std::string reason) {
  engine_.faults.on_unreachable(peer, std::move(reason));
}

void Messaging::on_exhausted(std::optional<PeerId> peer, std::string reason) {
  engine_.faults.on_exhausted(peer, reason);
}

Message* Messaging::claim(const Envelope& pattern) {
  Message* message = matcher_.find_message(pattern);
  if (message == nullptr) return nullptr;
  matcher_.remove(*message);
  if (message->payload != Message::Payload::here) claimed_.insert(message);
  return message;
}

void Messaging::start_receive(ReceiveRequest& receive, Message& claimed) {
  engine_.progress.guarded([&] {
    claimed_.erase(&claimed);
    receive.member = claimed.member;
    if (!fail_if_context_has_failed(receive, *claimed.member, claimed.header.envelope.context))
      return deliver(receive, claimed);
    flow_control.stop_awaiting_room(claimed);
    queue_unexpected(claimed);
  });
}

bool Messaging::cancel(ReceiveRequest& receive) {
  const bool was_waiting = engine_.progress.guarded([&] { return matcher_.withdraw(receive); });
  if (was_waiting) complete(receive);
  return was_waiting;
}

std::vector<Request*> Messaging::requests_under_way() const {
  std::vector<Request*> requests;
  for (Request* each = under_way_.later; each != &under_way_; each = each->later)
    requests.push_back(each);
  return requests;
}

// A receive that has been matched will end with no further word from the sender's program.
bool Messaging::is_idle() const {
  return std::ranges::all_of(requests_under_way(), &Request::is_send);
}

}  // namespace troupe
