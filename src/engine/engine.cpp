// The engine's protocol: from a started request to a completed one.
#include "engine/engine.h"

#include <fmt/core.h>

#include "engine/context.h"

namespace troupe {
namespace {

// The values of Header::kind. All but the first two are *notices* between engines, which have no
// payload or sequence, and keep their contents in the envelope's context, source and tag.
enum Kind : std::uint8_t {
  message_kind,
  announcement_kind,  // Of a message for the couriers. It has an Announcement for its payload.
  credit_kind,        // An amount, nothing, and a budget.
  cancel_kind,        // The asker's CancelRequest, and the message's sequence number.
  overtook_kind,      // The same, sent back because the message has not arrived yet.
  cancelled_kind,     // The CancelRequest, nothing, and whether the message was dropped.
};

// An early message costs its record too, so a flood of empty ones is bounded as well.
constexpr std::size_t cost_of(std::size_t payload_bytes) { return payload_bytes + sizeof(Message); }

constexpr std::size_t budget_of(const Envelope& envelope) {
  return is_for_collectives(envelope.context) ? 1 : 0;
}

}  // namespace

void Engine::connect(Network network) {
  network_ = std::move(network);
  peers_.resize(network_.peer_count);
  const std::size_t allowance = network_.unexpected_limit / network_.peer_count;
  allowances_ = {allowance, allowance / 4};
  for (Transport* transport : {network_.within_node.get(), network_.between_nodes.get()}) {
    if (transport != nullptr) polled_.push_back(transport);
  }
}

void Engine::disconnect() {
  polled_.clear();
  network_ = {};
  for (Message* message : matcher_.held_messages()) {
    matcher_.release(*message);
    discard(*message);
  }
  for (const auto& overtaker : std::exchange(overtakers_, {})) discard(*overtaker.second);
}

inline Engine::Peer& Engine::route_to(PeerId peer) {
  if (peers_[peer].transport == nullptr) [[unlikely]]
    choose_route(peer);
  return peers_[peer];
}

void Engine::choose_route(PeerId peer) {
  Transport* transport = &loopback_;
  std::string_view whereabouts = "this process";
  if (peer != network_.self) {
    const bool is_near = node_of(peer) == node_of(network_.self);
    transport = (is_near ? network_.within_node : network_.between_nodes).get();
    whereabouts = is_near ? "on this node" : "on another node";
  }
  peers_[peer] = {.transport = transport,
                  .eager_limit = transport->eager_limit(),
                  .budgets = {Budget{allowances_[0]}, Budget{allowances_[1]}}};
  if (!explainer_.enabled()) return;
  explainer_.say_once(
      fmt::format("route: {}, because the peer is {}", transport->describe(peer), whereabouts));
}

std::string Engine::describe_route(PeerId peer) {
  return guarded([&] { return route_to(peer).transport->describe(peer); });
}

void Engine::start_send(SendRequest& send, PeerId peer, Envelope envelope, const Buffer& payload,
                        SendMode mode) {
  guarded([&] {
    if (payload.size() >= Courier::large_bytes && payload.foreign_memory() != nullptr &&
        peer != network_.self) [[unlikely]] {
      return announce(send, peer, envelope, payload);
    }
    Peer& route = route_to(peer);
    std::size_t& credit = route.budgets[budget_of(envelope)].credit;
    const std::size_t cost = cost_of(payload.size());
    const bool suits_eager = mode == SendMode::standard && payload.size() <= route.eager_limit;
    // A rank that only sends may not have looked for returned credit in a long time.
    if (suits_eager && credit < cost) route.transport->poll();

    send.is_done = false;
    send.is_offer = !suits_eager || credit < cost;
    if (!send.is_offer) credit -= cost;
    send.header = {envelope, payload.size(), route.messages_sent++, message_kind};
    send.payload = payload;
    route.transport->send(peer, send);
  });
}

void Engine::announce(SendRequest& send, PeerId peer, const Envelope& envelope,
                      const Buffer& payload) {
  Peer& route = route_to(peer);
  send.is_done = false;
  send.header = {envelope, payload.size(), route.messages_sent++, message_kind};
  send.payload = payload;

  const Context meeting = derive_context(card_of(network_.self).identity, ++announcement_count_);
  Notice& notice = notices_.emplace_back();
  notice.announcement = {payload.size(), meeting};
  notice.header = {envelope, sizeof(Announcement), send.header.sequence, announcement_kind};
  notice.payload = {&notice.announcement, sizeof(Announcement)};
  route.transport->send(peer, notice);
  network_.courier->send(peer, send, meeting);
}

void Engine::start_receive(ReceiveRequest& receive, Envelope pattern) {
  guarded([&] {
    receive.is_done = false;
    Message* message = matcher_.find_message(pattern);
    if (message == nullptr) return matcher_.post(receive, pattern);
    matcher_.release(*message);
    deliver(receive, *message);
  });
}

inline void Engine::complete(Request& request) {
  request.is_done = true;
  Join* join = request.join;
  if (join != nullptr && --join->pending == 0 && join->task) ready_tasks_.push(*join);
}

inline void Engine::deliver(ReceiveRequest& receive, PeerId peer, const Header& header,
                            std::span<const std::byte> payload, std::optional<Ticket> offer) {
  receive.matched = header.envelope;
  receive.sent_bytes = header.bytes;
  Buffer& buffer = receive.destination.buffer;
  buffer = buffer.slice(0, std::min<std::size_t>(buffer.size(), header.bytes));
  if (offer) {
    receive.ticket = *offer;
    if (header.kind == announcement_kind) return network_.courier->fetch(peer, receive, *offer);
    if (buffer.foreign_memory() != nullptr && buffer.size() >= Courier::large_bytes) [[unlikely]]
      network_.courier->explain_fetch(peer, header.envelope);
    return peers_[peer].transport->fetch(peer, receive);
  }
  receive.destination.write(0, payload.first(buffer.size()));
  complete(receive);

  const std::size_t budget = budget_of(header.envelope);
  std::size_t& owed = peers_[peer].budgets[budget].owed;
  owed += cost_of(payload.size());
  if (owed >= allowances_[budget] / 4) return_credit(peer, budget);
}

void Engine::deliver(ReceiveRequest& receive, Message& message) {
  deliver(receive, message.peer, message.header, message.payload.bytes(), message.offer);
  discard(message);
}

void Engine::discard(Message& message) {
  message.~Message();
  pool_.release(&message, sizeof(Message));
}

void Engine::return_credit(PeerId peer, std::size_t budget) {
  const std::size_t amount = std::exchange(peers_[peer].budgets[budget].owed, 0);
  notify(peer, credit_kind, {.context = amount, .tag = static_cast<std::int32_t>(budget)});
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
      matcher_.hold(*message);
    } else {
      overtakers_[{peer, header.sequence}] = message;
    }
  }
  if (!overtakers_.empty()) admit_overtakers(peer);
  return receive != nullptr;
}

void Engine::admit_overtakers(PeerId peer) {
  std::uint32_t& turn = peers_[peer].messages_matched;
  while (const auto overtaker = overtakers_.extract({peer, turn})) {
    ++turn;
    Message& message = *overtaker.mapped();
    if (ReceiveRequest* receive = matcher_.take_receive(message.header.envelope)) {
      deliver(*receive, message);
    } else {
      matcher_.hold(message);
    }
  }
}

bool Engine::on_message(PeerId peer, const Header& header, std::span<const std::byte> payload) {
  if (header.kind == message_kind) return arrive(peer, header, payload, std::nullopt);
  if (header.kind == announcement_kind) {
    Announcement announcement{};
    std::memcpy(&announcement, payload.data(), sizeof announcement);
    on_offer(peer, {header.envelope, announcement.bytes, header.sequence, header.kind},
             announcement.meeting);
  } else {
    on_notice(peer, header);
  }
  return false;
}

void Engine::on_offer(PeerId peer, const Header& header, Ticket ticket) {
  arrive(peer, header, {}, ticket);
}

void Engine::on_sent(Outgoing& outgoing) {
  if (outgoing.header.kind == message_kind) return complete(static_cast<SendRequest&>(outgoing));
  notices_.remove_if([&](const Outgoing& notice) { return &notice == &outgoing; });
}

Message* Engine::claim(const Envelope& pattern) {
  Message* message = matcher_.find_message(pattern);
  if (message != nullptr) matcher_.release(*message);
  return message;
}

void Engine::start_receive(ReceiveRequest& receive, Message& claimed) {
  guarded([&] { deliver(receive, claimed); });
}

bool Engine::cancel(ReceiveRequest& receive) {
  const bool was_waiting = guarded([&] { return matcher_.withdraw(receive); });
  if (was_waiting) complete(receive);
  return was_waiting;
}

void Engine::start_cancel(CancelRequest& cancel, PeerId peer, const SendRequest& send) {
  const Envelope contents{reinterpret_cast<std::uintptr_t>(&cancel),
                          static_cast<std::int32_t>(send.header.sequence)};
  guarded([&] { notify(peer, cancel_kind, contents); });
}

void Engine::notify(PeerId peer, std::uint32_t kind, const Envelope& contents) {
  route_to(peer).transport->send(
      peer, notices_.emplace_back(Notice{{.header = {.envelope = contents, .kind = kind}}}));
}

bool Engine::has_died(PeerId peer) {
  return guarded([&] {
    Transport* transport = route_to(peer).transport;
    if (transport == network_.between_nodes.get()) notify(peer, credit_kind, {});
    return transport->has_died(peer);
  });
}

void Engine::on_notice(PeerId peer, const Header& header) {
  const Envelope& contents = header.envelope;
  if (header.kind == credit_kind) {
    route_to(peer).budgets.at(static_cast<std::size_t>(contents.tag)).credit += contents.context;
  } else if (header.kind == cancel_kind) {
    const auto sequence = static_cast<std::uint32_t>(contents.source);
    const bool has_arrived =
        static_cast<std::int32_t>(sequence - route_to(peer).messages_matched) < 0;
    if (!has_arrived) return notify(peer, overtook_kind, contents);
    notify(peer, cancelled_kind,
           {.context = contents.context, .tag = drop_if_unmatched(peer, sequence)});
  } else if (header.kind == overtook_kind) {
    notify(peer, cancel_kind, contents);
  } else {
    auto& cancel = *reinterpret_cast<CancelRequest*>(contents.context);
    cancel.succeeded = contents.tag != 0;
    complete(cancel);
  }
}

// Receives it into nothing, which returns its credit or releases its sender.
bool Engine::drop_if_unmatched(PeerId peer, std::uint32_t sequence) {
  drains_.remove_if([](const ReceiveRequest& drain) { return drain.is_done; });
  for (Message* message : matcher_.held_messages()) {
    if (message->peer != peer || message->header.sequence != sequence) continue;
    matcher_.release(*message);
    deliver(drains_.emplace_back(), *message);
    return true;
  }
  return false;
}

void Engine::on_fetched(Incoming& incoming) { complete(static_cast<ReceiveRequest&>(incoming)); }

}  // namespace troupe
