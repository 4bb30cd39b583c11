#include "rendezvous/rendezvous.h"

#include "topology/caches.h"
#include "transport/shm/shm_transport.h"

namespace troupe::rendezvous {
namespace {

constexpr std::array side_flags{&Side::is_on_device, &Side::is_direct, &Side::is_exported,
                                &Side::must_be_stoppable};

unsigned to_bits(const Side& side) {
  unsigned bits = 0;
  for (std::size_t flag = 0; flag < side_flags.size(); ++flag)
    bits |= (side.*side_flags[flag] ? 1U : 0U) << flag;
  return bits;
}

Side side_from(unsigned bits) {
  Side side;
  for (std::size_t flag = 0; flag < side_flags.size(); ++flag)
    side.*side_flags[flag] = (bits >> flag & 1) != 0;
  return side;
}

}  // namespace

Rendezvous::Rendezvous(Owner& owner, Pool& pool, Explainer& explainer)
    : owner_(owner), pool_(pool), explainer_(explainer) {
  own(ProtocolId::local_copy, make_local_copy(owner_, sends_));
  own(ProtocolId::pipeline, make_pipeline(owner_, sends_));
}

void Rendezvous::own(ProtocolId id, std::unique_ptr<Protocol> protocol) {
  protocol_at(id) = protocol.get();
  owned_.at(static_cast<std::size_t>(id)) = std::move(protocol);
}

void Rendezvous::use_node_transport(shm::ShmTransport* node) {
  node_ = node;
  own(ProtocolId::buffered_eager, node ? make_buffered_eager(owner_, sends_, *node) : nullptr);
  own(ProtocolId::single_copy, node ? make_single_copy(owner_, sends_, *node) : nullptr);
  own(ProtocolId::two_copy, node ? make_two_copy(owner_, sends_, *node, timings_) : nullptr);
  own(ProtocolId::cross_memory,
      node ? make_cross_memory(owner_, sends_, *node, timings_, *protocol_at(ProtocolId::two_copy))
           : nullptr);
}

void Rendezvous::use_network_transport(NetworkTransport* network) {
  own(ProtocolId::zero_copy, network ? make_zero_copy(owner_, sends_, pool_, *network) : nullptr);
}

void Rendezvous::use_stream_transport(StreamTransport* stream, std::size_t most_staged_bytes) {
  stream_ = stream;
  own(ProtocolId::streaming,
      stream ? make_streaming(owner_, sends_, pool_, *stream, most_staged_bytes) : nullptr);
}

Situation Rendezvous::situation_of(const Route& route, const Outgoing& outgoing) const {
  const Buffer& payload = outgoing.payload;
  const bool is_exported = route.distance == Route::Distance::node &&
                           payload.is_host_contiguous() &&
                           node_->heap().offset_of(payload.bytes()) != shm::nowhere;
  return {.distance = route.distance,
          .bytes = payload.size(),
          .source = {payload.device_memory() != nullptr, payload.is_host_contiguous(), is_exported,
                     outgoing.must_be_stoppable},
          .is_over_stream = route.transport == stream_,
          .is_far = is_exported && is_far(route.peer, payload.size())};
}

bool Rendezvous::is_far(PeerId peer, std::size_t bytes) const {
  const shm::Link& link = node_->link_to(peer);
  return link.writer && link.writer->is_reader_far() && !outgrows_the_cache(bytes);
}

void Rendezvous::measure_distance(PeerId peer, std::size_t bytes) const {
  if (shm::Link& link = node_->link_to(peer); link.writer) link.writer->measure_distance(bytes);
}

bool Rendezvous::is_cross_memory_quicker(PeerId peer, std::size_t bytes) {
  if (!timings_.should_use_cross_memory(peer, bytes)) return false;
  measure_distance(peer, bytes);
  return !is_far(peer, bytes);
}

bool Rendezvous::start(const Route& route, Outgoing& outgoing, const Side& source,
                       ProtocolId protocol) {
  outgoing.header.code =
      static_cast<std::uint8_t>(to_bits(source) << protocol_bits | static_cast<unsigned>(protocol));
  const std::size_t bytes = outgoing.payload.size();
  if (!protocol_at(protocol)->start(route, outgoing)) return false;
  if (source.is_exported &&
      (protocol != ProtocolId::buffered_eager || bytes >= fewest_single_copy_bytes))
    measure_distance(route.peer, bytes);
  return true;
}

bool Rendezvous::send_buffered(const Route& route, Outgoing& outgoing) {
  Situation situation = situation_of(route, outgoing);
  situation.may_be_buffered = true;
  return choose(situation).protocol == ProtocolId::buffered_eager &&
         start(route, outgoing, situation.source, ProtocolId::buffered_eager);
}

void Rendezvous::send(const Route& route, Outgoing& outgoing) {
  Situation situation = situation_of(route, outgoing);
  situation.source.is_on_device &= protocol_at(ProtocolId::device) != nullptr;
  start(route, outgoing, situation.source, choose(situation).protocol);
}

void Rendezvous::get(const Route& route, const Header& header, Incoming& incoming) {
  const Destination& destination = incoming.destination;
  // Nothing can be exposed for a receive that wants no bytes.
  const Side own{.is_on_device = destination.buffer.device_memory() != nullptr,
                 .is_direct = destination.accepts_direct_copy() && !destination.buffer.empty(),
                 .must_be_stoppable = incoming.must_be_stoppable};
  Situation situation{route.distance, header.bytes, side_from(header.code >> protocol_bits),
                      false,          own,          is_buffered(header)};
  situation.source.is_on_device =
      proposal_in(header) == ProtocolId::device && protocol_at(ProtocolId::device) != nullptr;
  situation.is_over_stream = route.transport == stream_;
  situation.is_far = situation.source.is_exported && proposal_in(header) != ProtocolId::single_copy;
  situation.is_cross_memory_quicker =
      proposal_in(header) == ProtocolId::two_copy && !situation.is_far &&
      may_use_cross_memory(situation) &&
      is_cross_memory_quicker(route.peer, destination.buffer.size());
  Choice choice = choose(situation);
  if (!protocol_at(choice.protocol)->get(route, incoming)) {
    situation.source.is_exported = situation.is_cross_memory_quicker = false;
    choice = choose(situation);
    protocol_at(choice.protocol)->get(route, incoming);
  }
  if (!explainer_.enabled()) return;
  explain(choice);
  const Protocol* device = protocol_at(ProtocolId::device);
  if (own.is_on_device && header.bytes >= fewest_device_bytes && device != nullptr &&
      choice.protocol != ProtocolId::device)
    device->explain_absence(route, header.envelope);
}

void Rendezvous::explain(const Choice& choice) const {
  explainer_.say_once(
      fmt::format("protocol: {}, because {}", facts_of(choice.protocol).name, choice.reason));
}

bool Rendezvous::on_request(PeerId peer, const Header& header, std::span<const std::byte> payload) {
  Protocol* protocol = protocol_at(proposal_in(header));
  return protocol != nullptr && protocol->on_request(peer, header, payload);
}

bool Rendezvous::on_step(PeerId peer, const Header& header, std::span<const std::byte> payload) {
  Protocol* protocol = protocol_at(proposal_in(header));
  return protocol != nullptr && protocol->on_step(peer, Step::from(header), payload);
}

void Rendezvous::discard(PeerId peer, const Header& header, const Request& request) {
  if (Protocol* protocol = protocol_at(proposal_in(header))) protocol->discard(peer, request);
}

void Rendezvous::withdraw(const Route& route) {
  for (Protocol* protocol : protocols_) {
    if (protocol != nullptr) protocol->withdraw(route);
  }
  for (const Handle handle :
       sends_.handles_where([&](const Send& each) { return each.route == route; }))
    owner_.on_send_ended(*sends_.take(handle).outgoing);
  route.transport->withdraw(route);
}

}  // namespace troupe::rendezvous
