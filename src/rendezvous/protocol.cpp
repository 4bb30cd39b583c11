#include "rendezvous/protocol.h"

namespace troupe::rendezvous {

bool Protocol::start(const Route& route, Outgoing& outgoing) {
  post_request(route, outgoing, {outgoing.payload.size(), sends_.add({route, &outgoing})});
  return true;
}

void Protocol::post_request(const Route& route, const Outgoing& outgoing,
                            const Request& request) const {
  Header header = outgoing.header;
  header.bytes = sizeof request;
  route.transport->post(route, header, as_payload(request));
}

bool Protocol::on_request(PeerId peer, Header header, std::span<const std::byte> payload) {
  const std::optional<Request> request = from_payload<Request>(payload);
  if (!request) return false;
  header.bytes = request->bytes;
  owner_.on_request(peer, header, *request);
  return true;
}

}  // namespace troupe::rendezvous
