#include "engine/routes.h"

#include "engine/engine.h"
#include "transport/shm/shm_transport.h"

namespace troupe {

void Routes::replace(Transport*& kept, Transport* transport) {
  if (kept != nullptr) engine_.progress.remove(*kept);
  kept = transport;
  if (kept != nullptr) engine_.progress.add(*kept, Progress::Polling::always);
}

void Routes::use_node_transport(shm::ShmTransport* node) {
  if (node == node_) return;
  engine_.messaging.rendezvous.use_node_transport(node);
  replace(node_, node);
}

void Routes::use_network_transport(NetworkTransport* network) {
  if (network == network_) return;
  engine_.messaging.rendezvous.use_network_transport(network);
  replace(network_, network);
}

void Routes::use_stream_transport(StreamTransport* stream, std::size_t most_staged_bytes) {
  if (stream == stream_) return;
  engine_.messaging.rendezvous.use_stream_transport(stream, most_staged_bytes);
  replace(stream_, stream);
}

// Both ends see the same two cards, and so choose alike.
Transport* Routes::choose_between_nodes(const Member& member) const {
  if (stream_ == nullptr) return network_;
  return network_ == nullptr || member.card().network_address.empty() ? stream_ : network_;
}

void Routes::choose(Member& member) {
  using enum Route::Distance;
  const Route::Distance distance = distance_to(member);
  // The network can reach this node too.
  member.distance = distance == node && node_ == nullptr ? network : distance;
  member.transport = member.distance == process ? &loopback_
                     : member.distance == node  ? node_
                                                : choose_between_nodes(member);
  member.link = member.transport->open(member.peer);
  member.eager_limit = member.transport->eager_limit();
  for (std::size_t budget = 0; budget < member.budgets.size(); ++budget)
    member.budgets[budget].credit = member.world->pools[budget].share;
  if (!engine_.explainer.enabled()) return;
  constexpr std::array whereabouts{"this process", "on this node", "on another node"};
  engine_.explainer.say_once(fmt::format("route: {}, because the peer is {}",
                                         member.transport->describe(member.peer),
                                         whereabouts.at(static_cast<std::size_t>(distance))));
}

std::string Routes::describe(Member& member) {
  member.world->require_open();
  return engine_.progress.guarded([&] { return open(member).transport->describe(member.peer); });
}

bool Routes::has_died(Member& member) {
  return engine_.progress.guarded([&] {
    if (member.is_cut_off) return true;
    // A dead peer shows only to those that send to it, so send a harmless grant of no credit.
    if (open(member).distance == Route::Distance::network)
      engine_.messaging.control.send(member, FlowControl::Credit());
    return member.transport->has_died(member.peer);
  });
}

bool Routes::flush() {
  const bool is_network_flushed = network_ == nullptr || network_->flush();
  return (stream_ == nullptr || stream_->flush()) && is_network_flushed;
}

void Routes::release(PeerId peer, bool is_graceful) {
  engine_.peers.stop_using(peer);
  if (engine_.peers.use_count(peer) > 0 || peer == this_process) return;
  for (Transport* transport : {node_, network_, stream_}) {
    if (transport != nullptr) transport->disconnect(peer, is_graceful);
  }
}

}  // namespace troupe
