// Local copy: a message from this process to itself goes straight from one buffer to the other.
#include <vector>

#include "rendezvous/protocols.h"

namespace troupe::rendezvous {
namespace {

class LocalCopy final : public Protocol {
 public:
  LocalCopy(Owner& owner, Sends& sends) : Protocol(ProtocolId::local_copy, owner, sends) {}

  bool get(const Route& /*route*/, Incoming& incoming) override {
    Outgoing& outgoing = *sends_.take(incoming.request.send).outgoing;
    const Destination& destination = incoming.destination;
    const Buffer wanted = outgoing.payload.slice(0, destination.buffer.size());
    if (destination.kernel == nullptr) {
      copy(wanted, destination.buffer);
    } else {
      std::vector<std::byte> packed(wanted.is_host_contiguous() ? 0 : wanted.size());
      if (!packed.empty()) wanted.read(0, packed);
      destination.write(0, wanted.is_host_contiguous() ? wanted.bytes() : packed);
    }
    owner_.on_receive_ended(incoming);
    owner_.on_send_ended(outgoing);
    return true;
  }
};

}  // namespace

std::unique_ptr<Protocol> make_local_copy(Owner& owner, Sends& sends) {
  return std::make_unique<LocalCopy>(owner, sends);
}

}  // namespace troupe::rendezvous
