// What a rendezvous protocol is written against.
//
// A sender sends a *request* in place of its payload, and the engine matches that like any message.
// The receiver's protocol then *gets* the payload, by *steps* that it exchanges with the sender's.
#pragma once

#include <cstring>
#include <memory>

#include "base/handle_map.h"
#include "data/destination.h"
#include "rendezvous/choose.h"

namespace troupe::rendezvous {

using Handle = std::uint64_t;

// A header's code has the protocol that the sender has chosen, and above that the sender's Side.
inline constexpr unsigned protocol_bits = 4;
inline ProtocolId proposal_in(const Header& header) {
  return static_cast<ProtocolId>(header.code % (1U << protocol_bits));
}

// The payload of a request.
struct Request {
  std::uint64_t bytes = 0;
  Handle send = 0;        // In the sender's `Sends`, unless the protocol has begun unasked.
  std::uint64_t key = 0;  // Where the payload is, in terms that the protocol understands.
};

// A receive that has matched a request. Its owner must not move or destroy it until it has ended.
struct Incoming {
  Destination destination;  // No larger than the payload. If smaller, the rest is dropped.
  Request request;
  bool must_be_stoppable = false;  // As in Outgoing.
};

// The engine, as the protocols see it. A transfer that has been withdrawn is reported as ended too,
// and the engine knows that it has failed.
class Owner {
 public:
  // The header's `bytes` are the message's.
  virtual void on_request(PeerId peer, const Header& header, const Request& request) = 0;
  virtual void on_send_ended(Outgoing& outgoing) = 0;
  virtual void on_receive_ended(Incoming& incoming) = 0;

 protected:
  ~Owner() = default;
};

// The sends that have made a request. A protocol takes one out once the receiver has answered.
class Offer;
struct Send {
  Route route;
  Outgoing* outgoing = nullptr;
  std::shared_ptr<Offer> offer;  // It must not outlast the send; see offer.h.
};
using Sends = HandleMap<Send>;

// A message between the two ends of a protocol. It is packed into a Header, which leaves the
// payload free for data.
struct Step {
  static Step from(const Header& header) {
    return {header.envelope.tag, header.envelope.context, header.signature};
  }
  Header header(ProtocolId protocol, const Route& route, std::size_t payload_bytes = 0) const {
    return {.envelope = {.context = handle, .tag = kind},
            .bytes = payload_bytes,
            .signature = number,
            .world = route.their_world,
            .kind = Header::Kind::step,
            .code = static_cast<std::uint8_t>(protocol)};
  }

  std::int32_t kind = 0;  // The protocol's own.
  Handle handle = 0;      // Of the transfer, at the end that the step goes to.
  std::uint64_t number = 0;
};

template <typename Value>
std::span<const std::byte> as_payload(const Value& value) {
  return std::as_bytes(std::span(&value, 1));
}

template <typename Value>
std::optional<Value> from_payload(std::span<const std::byte> payload) {
  if (payload.size() != sizeof(Value)) return std::nullopt;
  Value value;
  std::memcpy(&value, payload.data(), sizeof value);
  return value;
}

class Protocol {
 public:
  Protocol(ProtocolId id, Owner& owner, Sends& sends) : id(id), owner_(owner), sends_(sends) {}
  virtual ~Protocol() = default;

  // At the sender. By default it posts a request, and waits in `Sends`. Returns false, having done
  // nothing, if it has no room just now.
  virtual bool start(const Route& route, Outgoing& outgoing);
  // At the receiver, as the request arrives. Returns false if it makes no sense.
  virtual bool on_request(PeerId peer, Header header, std::span<const std::byte> payload);
  // Returns false, having done nothing, if it cannot reach the send buffer after all.
  virtual bool get(const Route& route, Incoming& incoming) = 0;
  // For a request that will never be matched, and whose sender will not be told.
  virtual void discard(PeerId /*peer*/, const Request& /*request*/) {}

  // For a large payload that goes to a device by another protocol, as its source is not on one.
  virtual void explain_absence(const Route& /*route*/, const Envelope& /*envelope*/) const {}

  // A step may come after its transfer has been withdrawn. Returns as Transport::Listener does.
  virtual bool on_step(PeerId /*peer*/, const Step& /*step*/,
                       std::span<const std::byte> /*payload*/) {
    return false;
  }
  // For what the protocol has given to Transport::send.
  virtual void on_sent(Outgoing& /*outgoing*/) {}
  // Ends the route's transfers, each as soon as nothing will touch its buffer again. The peer must
  // not go on to succeed with wrong data, but need not be told: it will hear of the failure.
  virtual void withdraw(const Route& /*route*/) {}

  const ProtocolId id;

 protected:
  void post_request(const Route& route, const Outgoing& outgoing, const Request& request) const;
  void post_step(const Route& route, const Step& step,
                 std::span<const std::byte> payload = {}) const {
    route.transport->post(route, step.header(id, route, payload.size()), payload);
  }
  // Null if that peer has no such send, or no longer.
  Send* find_send(PeerId peer, Handle handle) const {
    Send* send = sends_.find(handle);
    return send != nullptr && send->route.peer == peer ? send : nullptr;
  }

  Owner& owner_;
  Sends& sends_;
};

}  // namespace troupe::rendezvous
