// The engine's protocol: from a started request to a completed one.
#include "engine/engine.h"

#include <fmt/core.h>

#include "base/archive.h"
#include "engine/at_once.h"
#include "engine/context.h"
#include "topology/caches.h"

namespace troupe {

[[gnu::noinline]] void Engine::choose_route(PeerId peer) {
  WorldState& world = world_with(peer);
  Transport* transport = &loopback_;
  std::string_view whereabouts = "this process";
  if (peer != world.self) {
    const bool is_near = node_of(peer) == node_of(world.self);
    transport = (is_near ? world.within_node : world.between_nodes).get();
    whereabouts = is_near ? "on this node" : "on another node";
  }
  Peer& route = world.peers[index_of(peer)];
  route.transport = transport;
  route.eager_limit = transport->eager_limit();
  route.budgets = {Budget{world.pools[0].share}, Budget{world.pools[1].share}};
  if (!explainer_.enabled()) return;
  explainer_.say_once(
      fmt::format("route: {}, because the peer is {}", transport->describe(peer), whereabouts));
}

std::string Engine::describe_route(PeerId peer) {
  directory_of(peer);  // Its world must be open.
  return guarded([&] { return route_to(peer).transport->describe(peer); });
}

Tracer::Route Engine::kind_of_route(PeerId peer) const {
  const PeerId self = self_in(world_of(peer));
  if (peer == self) return Tracer::local;
  return node_of(peer) == node_of(self) ? Tracer::shared_memory : Tracer::network;
}

[[gnu::cold, gnu::noinline]] void Engine::trace(PeerId peer, std::uint64_t bytes, bool has_waited) {
  tracer->note_transfer(peer, kind_of_route(peer), bytes);
  if (has_waited) tracer->note_wait(peer);
}

inline void Engine::complete(Request& request) {
  request.is_done = true;
  untrack(request);
  Join* join = request.join;
  if (join != nullptr && --join->pending == 0 && join->task) ready_tasks_.push(*join);
}

void Engine::finish(Request& request, bool has_failed) {
  request.has_failed |= has_failed;
  if (has_failed && count_of_harms_ > 0) ++count_of_harms_;
  if (has_failed && request.join != nullptr) request.join->has_failed = true;
  complete(request);
}

[[gnu::flatten]] void Engine::start_send(SendRequest& send, PeerId peer, Envelope envelope,
                                         const Buffer& payload, SendMode mode) {
  send.is_done = send.has_failed = false;
  if (mode == SendMode::standard && payload.is_plain() &&
      can_send_at_once(peer, envelope.context, payload.size())) {
    send.header.sequence = send_at_once(peer, envelope, send.signature, payload.bytes());
    return complete(send);
  }
  guarded([&] {
    const WorldState& world = world_with(peer);
    if (world.is_troubled) [[unlikely]] {
      apply_deferred_loss(peer, envelope.context);
      if (refuses(send, peer, envelope.context)) return;
      if (loss_of(peer) != nullptr) return finish(send, true);
    }
    if (tracer) [[unlikely]]
      trace(peer, payload.size(), false);
    if (payload.size() >= Courier::large_bytes && payload.foreign_memory() != nullptr &&
        peer != world.self) [[unlikely]] {
      return announce(send, peer, envelope, payload);
    }
    Peer& route = route_to(peer);
    const std::size_t budget = budget_of(envelope.context);
    std::size_t& credit = route.budgets[budget].credit;
    const std::size_t cost = cost_of(std::min(payload.size(), route.eager_limit));
    // A rank that only sends may not have looked for returned credit in a long time.
    if (mode == SendMode::standard && credit < cost) route.transport->poll();
    const bool may_be_buffered = mode == SendMode::standard && (budget != 0 || !world.is_strict);

    send.header = {envelope, payload.size(), route.messages_sent++, message_kind, send.signature};
    send.payload = payload;
    if (may_be_buffered && payload.size() > small_bytes && world.pools[budget].limit >= cost) {
      send.header.kind = parcel_kind;  // Which waits in our own memory, and so costs no credit.
      if (route.transport->send_parcel(peer, send)) return complete(send);
      send.header.kind = message_kind;
    }
    const bool is_eager = may_be_buffered && payload.size() <= route.eager_limit;
    send.is_offer = !is_eager || credit < cost;
    if (!send.is_offer) credit -= cost;
    if (send.is_offer && is_eager) send.header.kind = uncredited_kind;
    route.transport->send(peer, send);
    track(send, peer);
  });
}

[[gnu::noinline]] void Engine::announce(SendRequest& send, PeerId peer, const Envelope& envelope,
                                        const Buffer& payload) {
  const WorldState& world = world_with(peer);
  send.header = {envelope, payload.size(), route_to(peer).messages_sent++, message_kind};
  send.payload = payload;
  send.peer = peer;
  const Context meeting = derive_context(card_of(world.self).identity, ++announcement_count_);
  notify(peer, announcement_kind, envelope,
         to_bytes(Announcement{payload.size(), meeting, send.signature}), send.header.sequence);
  world.courier->send(peer, send, meeting);
}

void Engine::start_receive(ReceiveRequest& receive, PeerId peer, Envelope pattern) {
  guarded([&] {
    receive.is_done = receive.has_failed = false;
    receive.peer = peer;
    if (world_with(peer).is_troubled) [[unlikely]] {
      if (probe(pattern) == nullptr)
        apply_deferred_loss(peer, pattern.context, pattern.source == any);
      if (refuses(receive, peer, pattern.context)) return;
      if (pattern.source != any && loss_of(peer) != nullptr && probe(pattern) == nullptr)
        return finish(receive, true);
    }
    Message* message = matcher_.find_message(pattern);
    if (message == nullptr) return matcher_.post(receive, pattern);
    matcher_.release(*message);
    deliver(receive, *message);
  });
}

inline void Engine::deliver(ReceiveRequest& receive, PeerId peer, const Header& header,
                            std::span<const std::byte> payload, std::optional<Ticket> offer) {
  if (receive.signature != header.signature && receive.signature != 0 &&
      are_at_odds(receive.signature, header.signature, header.bytes)) [[unlikely]]
    return dispute(receive, peer, header, payload, offer);
  if (tracer) [[unlikely]]
    trace(peer, header.bytes, true);
  WorldState& world = world_with(peer);
  receive.matched = header.envelope;
  receive.sent_bytes = header.bytes;
  receive.sent_type = type_in(header.signature);
  Buffer& buffer = receive.destination.buffer;
  buffer = buffer.slice(0, std::min<std::size_t>(buffer.size(), header.bytes));
  if (offer) {
    receive.ticket = *offer;
    receive.destination.is_vast |= outgrows_the_cache(buffer.size());
    if (header.kind == announcement_kind) return world.courier->fetch(peer, receive, *offer);
    if (buffer.foreign_memory() != nullptr && buffer.size() >= Courier::large_bytes) [[unlikely]]
      world.courier->explain_fetch(peer, header.envelope);
    receive.signature = 0;  // There is nothing left to audit.
    if (header.kind == uncredited_kind) lend_credit(peer, budget_of(header.envelope.context));
    track(receive, peer);
    return world.peers[index_of(peer)].transport->fetch(peer, receive);
  }
  receive.destination.write(0, payload.first(buffer.size()));
  complete(receive);
  owe_credit(world, peer, header);
}

void Engine::deliver(ReceiveRequest& receive, Message& message) {
  if (message.is_arriving) [[unlikely]] {
    prefetches_.at(&message).successor = &receive;
    return track(receive, message.peer);
  }
  deliver(receive, message.peer, message.header, message.payload.bytes(), message.offer);
  discard(message);
}

// The receive goes on waiting, so that its task passes nothing wrong on, until the auditor has
// heard the other side and revoked the communicator.
[[gnu::cold]] void Engine::dispute(ReceiveRequest& receive, PeerId peer, const Header& header,
                                   std::span<const std::byte> payload,
                                   std::optional<Ticket> offer) {
  matcher_.post(receive, header.envelope);
  auditor_.dispute(peer, header);
  deliver(new_drain(), peer, header, payload, offer);
  apply_deferred_loss(peer, header.envelope.context);  // A lost rank cannot be heard.
}

ReceiveRequest& Engine::new_drain() {
  // Sweeping only once the list has doubled keeps the cost of each constant.
  if (drains_.size() > 2 * drains_after_sweep_) {
    drains_.remove_if([](const ReceiveRequest& drain) { return drain.is_done; });
    drains_after_sweep_ = drains_.size();
  }
  return drains_.emplace_back();
}

// Receives it into nothing, which returns its credit or releases its sender.
void Engine::drop(Message& message) {
  if (world_with(message.peer).peers[index_of(message.peer)].is_lost) return discard(message);
  deliver(new_drain(), message);
}

void Engine::release_sender_of(Message& offer) {
  if (offer.is_arriving) return;
  uncredited_.erase(turn_of(offer));
  deliver(new_drain(), offer.peer, offer.header, {}, std::exchange(offer.offer, {}));
}

void Engine::hold(Message& message) {
  if (failure_of(world_of(message.peer), message.header.envelope.context) != nullptr &&
      may_drop(message)) [[unlikely]]
    return drop(message);
  matcher_.hold(message);
  if (message.header.kind == uncredited_kind && awaits_fetch(message)) await_room(message);
}

void Engine::discard(Message& message) {
  if (message.header.kind == uncredited_kind) uncredited_.erase(turn_of(message));
  message.~Message();
  pool_.release(&message, sizeof(Message));
}

[[gnu::always_inline]] inline bool Engine::arrive(PeerId peer, const Header& header,
                                                  std::span<const std::byte> payload,
                                                  std::optional<Ticket> offer) {
  Peer& route = route_to(peer);
  const bool is_in_turn = header.sequence == route.messages_matched;
  ReceiveRequest* receive = is_in_turn ? matcher_.take_receive(header.envelope) : nullptr;
  if (is_in_turn) ++route.messages_matched;

  if (receive != nullptr) {
    deliver(*receive, peer, header, payload, offer);
  } else {
    auto* message = new (pool_.allocate(sizeof(Message))) Message{
        .peer = peer, .header = header, .offer = offer, .payload = Scratch(pool_, payload.size())};
    copy_bytes(message->payload.bytes().data(), payload.data(), payload.size());
    if (is_in_turn) {
      hold(*message);
    } else if (!overtakers_.try_emplace({peer, header.sequence}, message).second) {
      log_refusal(fmt::format("a frame from rank {}", rank_of(peer)), "it has come twice");
      discard(*message);
    }
  }
  if (!overtakers_.empty()) admit_overtakers(peer);
  return receive != nullptr && !matcher_.has_receives();
}

void Engine::admit_overtakers(PeerId peer) {
  std::uint32_t& turn = route_to(peer).messages_matched;
  while (const auto overtaker = overtakers_.extract({peer, turn})) {
    ++turn;
    Message& message = *overtaker.mapped();
    if (ReceiveRequest* receive = matcher_.take_receive(message.header.envelope)) {
      deliver(*receive, message);
    } else {
      hold(message);
    }
  }
}

bool Engine::on_message(PeerId peer, const Header& header, std::span<const std::byte> payload) {
  if (header.kind == message_kind) return arrive(peer, header, payload, std::nullopt);
  if (!on_notice(peer, header, {reinterpret_cast<const char*>(payload.data()), payload.size()}))
    log_refusal(fmt::format("a frame from rank {}", rank_of(peer)), "it makes no sense");
  return false;
}

void Engine::on_offer(PeerId peer, const Header& header, Ticket ticket) {
  arrive(peer, header, {}, ticket);
}

void Engine::on_sent(Outgoing& outgoing) {
  if (!is_message(outgoing.header))
    return void(notices_.erase(static_cast<Notice&>(outgoing).place));
  auto& send = static_cast<SendRequest&>(outgoing);
  if (send.later == nullptr) return complete(send);
  if (tracer) tracer->note_wait(send.peer);
  // If its communicator has failed meanwhile, the receiver may have dropped it.
  finish(send, failure_of(world_of(send.peer), send.header.envelope.context) != nullptr);
}

Message* Engine::claim(const Envelope& pattern) {
  Message* message = matcher_.find_message(pattern);
  if (message == nullptr) return nullptr;
  matcher_.release(*message);
  if (message->offer) claimed_offers_.insert(message);
  return message;
}

void Engine::start_receive(ReceiveRequest& receive, Message& claimed) {
  guarded([&] {
    claimed_offers_.erase(&claimed);
    const WorldState& world = world_with(claimed.peer);
    if (!refuses(receive, claimed.peer, claimed.header.envelope.context)) {
      if (!claimed.offer || loss_of(claimed.peer) == nullptr) return deliver(receive, claimed);
      finish(receive, true);
    }
    uncredited_.erase(turn_of(claimed));
    world.peers.empty() || (claimed.offer && loss_of(claimed.peer) != nullptr) ? discard(claimed)
                                                                               : hold(claimed);
  });
}

bool Engine::cancel(ReceiveRequest& receive) {
  const bool was_waiting = guarded([&] { return matcher_.withdraw(receive); });
  if (was_waiting) complete(receive);
  return was_waiting;
}

void Engine::on_fetched(Incoming& incoming) {
  auto& receive = static_cast<ReceiveRequest&>(incoming);
  complete(receive);
  if (receive.is_prefetch) [[unlikely]]
    finish_prefetch(*static_cast<Prefetch&>(receive).message);
}

}  // namespace troupe
