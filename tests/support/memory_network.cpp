#include "support/memory_network.h"

#include "base/error.h"

namespace troupe::testing {
namespace {

std::vector<std::byte> packed_copy(const Buffer& buffer) {
  std::vector<std::byte> bytes(buffer.size());
  buffer.read(0, bytes);
  return bytes;
}

}  // namespace

void MemoryNetwork::post(Host to, Host partner, std::function<void()> run) {
  const std::scoped_lock lock(mutex);
  Mailbox& mailbox = mailboxes[to];
  if (mailbox.is_dead) return;
  if (mailbox.is_stalled)
    return mailbox.after_stall.push_back([this, to, partner, run] { post(to, partner, run); });
  mailbox.deliveries.push_back({partner, std::move(run)});
  ++in_flight;
  if (has_threads) mailbox.doorbell.ring();
}

MemoryNetwork::Delivery MemoryNetwork::take(Host owner) {
  const std::scoped_lock lock(mutex);
  if (mailboxes[owner].is_broken) fail(ErrorClass::peer_lost, "the test broke this transport");
  std::vector<Delivery>& waiting = mailboxes[owner].deliveries;
  if (waiting.empty() || random() % 4 == 0) return {};
  std::swap(waiting[random() % waiting.size()], waiting.back());
  Delivery delivery = std::move(waiting.back());
  waiting.pop_back();
  --in_flight;
  return delivery;
}

MemoryTransport::MemoryTransport(MemoryNetwork& network, Engine& engine, const Place& place)
    : network_(network),
      engine_(engine),
      listener_(engine.messaging),
      self_(network.mailboxes.size()) {
  MemoryNetwork::Mailbox& mailbox = network.mailboxes.emplace_back();
  mailbox.transport = this;
  mailbox.node = place.node;
  engine.peers.own_card() = {.identity = self_ + 1, .place = place};
  engine.messaging.routes.use_network_transport(this);
}

void MemoryTransport::report_loss(Host host) {
  if (const std::optional<PeerId> peer = engine_.peers.find(host + 1))
    listener_.on_lost(*peer, "it was killed");
}

shm::Link* MemoryTransport::open(PeerId peer) {
  hosts_[peer] = engine_.peers.card_of(peer).identity - 1;
  return nullptr;
}

NetworkTransport::Key MemoryTransport::begin(const Transfer& transfer) {
  transfers_.emplace(++key_count_, transfer);
  most_transfers_ = std::max(most_transfers_, transfers_.size());
  return key_count_;
}

void MemoryTransport::end(Key key) {
  const auto ended = transfers_.extract(key);
  if (!ended) return;
  const Transfer& transfer = ended.mapped();
  transfer.get != nullptr ? get_listener->on_got(*transfer.get)
                          : listener_.on_sent(*transfer.outgoing);
}

void MemoryTransport::end_all(const std::function<bool(const Transfer&)>& is_chosen) {
  for (const auto& [key, transfer] : std::map(transfers_)) {
    if (is_chosen(transfer)) end(key);
  }
}

void MemoryTransport::schedule(PeerId peer, const Header& header, std::size_t bytes,
                               std::function<void()> depart) {
  MemoryNetwork::Mailbox& mailbox = network_.mailboxes[hosts_.at(peer)];
  const std::uint64_t from = network_.mailboxes[self_].node;
  const bool is_message = header.kind == Header::Kind::eager || header.is_request();
  if (is_message && from != mailbox.node) ++network_.messages_between_nodes;
  if (mailbox.is_stalled) return mailbox.after_stall.push_back(std::move(depart));
  if (network_.holds_messages && is_message) return network_.held.push_back(std::move(depart));
  if (!network_.meter || from == mailbox.node || !is_message) return depart();
  for (auto* link : {&network_.meter->outward[from], &network_.meter->inward[mailbox.node]}) {
    ++link->messages;
    link->bytes += bytes;
  }
  network_.meter->by_rank[{self_, false}] += bytes;
  network_.meter->by_rank[{hosts_.at(peer), true}] += bytes;
  network_.meter->next_round.push_back(std::move(depart));
}

void MemoryTransport::visit(PeerId peer,
                            const std::function<void(MemoryTransport&, PeerId)>& work) {
  const Host host = hosts_.at(peer);
  network_.post(host, self_,
                [&there = *network_.mailboxes[host].transport, work, self = self_,
                 name = engine_.peers.own_name_for(peer)] {
                  const std::optional<PeerId> sender = there.engine_.peers.find_or_admit(name);
                  if (!sender) return;
                  there.hosts_[*sender] = self;
                  work(there, *sender);
                });
}

void MemoryTransport::deliver(PeerId peer, const Header& header, const Bytes& payload) {
  visit(peer, [=](MemoryTransport& there, PeerId sender) {
    there.listener_.on_message(sender, header, payload);
  });
}

void MemoryTransport::send(const Route& route, Outgoing& outgoing) {
  if (outgoing.payload.size() > largest_payload) throw std::logic_error("too large to be eager");
  const Key key = begin({route, &outgoing, nullptr, outgoing.must_be_stoppable});
  const auto depart = [this, key, peer = route.peer, &outgoing] {
    if (!transfers_.contains(key)) return;
    deliver(peer, outgoing.header, packed_copy(outgoing.payload));
    end(key);
  };
  const bool is_late = key % 2 == 0;
  schedule(route.peer, outgoing.header, outgoing.payload.size(),
           [=, this, host = hosts_.at(route.peer)] {
             is_late ? network_.post(self_, host, depart) : depart();
           });
}

void MemoryTransport::post(const Route& route, const Header& header,
                           std::span<const std::byte> payload) {
  const auto request = rendezvous::from_payload<rendezvous::Request>(payload);
  schedule(route.peer, header, header.is_request() && request ? request->bytes : payload.size(),
           [this, peer = route.peer, header, bytes = packed_copy(payload)] {
             deliver(peer, header, bytes);
           });
}

void MemoryTransport::expose(const Route& route, Outgoing& outgoing) {
  const auto arrive = [key = begin({route, &outgoing}), header = outgoing.header](
                          MemoryTransport& there, PeerId sender) {
    there.exposures_[++there.key_count_] = {sender, key};
    there.get_listener->on_exposed(sender, header, there.key_count_);
  };
  schedule(route.peer, outgoing.header, outgoing.payload.size(),
           [this, peer = route.peer, arrive] { visit(peer, arrive); });
}

// If the sender has let go of the payload, the get lasts until it is stopped.
void MemoryTransport::get(const Route& route, Get& get) {
  const Key key = begin({route, nullptr, &get});
  const Key exposed = exposures_.at(get.key).second;
  exposures_.erase(get.key);
  visit(route.peer, [=, &get](MemoryTransport& sender, PeerId receiver) {
    if (!sender.transfers_.contains(exposed)) return;
    const Bytes bytes = packed_copy(sender.transfers_.at(exposed).outgoing->payload);
    sender.visit(receiver, [=, &get](MemoryTransport& self, PeerId /*sender*/) {
      if (!self.transfers_.contains(key)) return;
      if (get.into.size() != bytes.size()) throw std::logic_error("a get of the wrong size");
      std::ranges::copy(bytes, get.into.begin());
      self.end(key);
    });
    sender.end(exposed);
  });
}

void MemoryTransport::withdraw(const Route& route) {
  end_all([&](const Transfer& each) { return each.route == route && each.is_stoppable; });
}

void MemoryTransport::disconnect(PeerId peer, bool /*is_graceful*/) {
  end_all([&](const Transfer& each) { return each.route.peer == peer; });
}

bool MemoryTransport::poll() {
  const MemoryNetwork::Delivery delivery = network_.take(self_);
  if (delivery.run) delivery.run();
  return static_cast<bool>(delivery.run);
}

// To its sender, a payload that has been declined looks as if it had been got.
void MemoryTransport::tick(Time /*now*/) {
  for (const Key key : std::exchange(declined_, {})) {
    const auto [peer, exposed] = exposures_.at(key);
    exposures_.erase(key);
    visit(peer, [key = exposed](MemoryTransport& sender, PeerId /*receiver*/) { sender.end(key); });
  }
}

ProgressSource::Sleep MemoryTransport::prepare_to_sleep() {
  const std::scoped_lock lock(network_.mutex);
  network_.mailboxes[self_].doorbell.silence();
  return network_.mailboxes[self_].deliveries.empty() ? Sleep::until_woken : Sleep::not_now;
}

}  // namespace troupe::testing
