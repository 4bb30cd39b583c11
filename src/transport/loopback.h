#pragma once

#include <limits>
#include <vector>

#include "transport/transport.h"

namespace troupe {

// Carries what a process sends to itself.
class Loopback final : public Transport {
 public:
  explicit Loopback(Listener& listener) : listener_(listener) {}

  std::string describe(PeerId /*peer*/) override { return "a local copy"; }
  // So that sending to oneself before receiving works, for as much as the engine will hold.
  std::size_t eager_limit() const override { return std::numeric_limits<std::size_t>::max(); }

  void send(PeerId self, Outgoing& outgoing) override {
    if (outgoing.is_offer) {
      return listener_.on_offer(self, outgoing.header, reinterpret_cast<Ticket>(&outgoing));
    }
    std::vector<std::byte> storage;
    listener_.on_message(self, outgoing.header, packed(outgoing.payload, storage));
    listener_.on_sent(outgoing);
  }

  void fetch(PeerId /*self*/, Incoming& incoming) override {
    Outgoing& outgoing = *reinterpret_cast<Outgoing*>(incoming.ticket);
    std::vector<std::byte> storage;
    const Buffer wanted = outgoing.payload.slice(0, incoming.destination.buffer.size());
    if (incoming.destination.kernel == nullptr) {
      copy(wanted, incoming.destination.buffer);
    } else {
      incoming.destination.write(0, packed(wanted, storage));
    }
    listener_.on_fetched(incoming);
    listener_.on_sent(outgoing);
  }

  void forget(PeerId /*self*/) override {}
  bool poll() override { return false; }
  Sleep prepare_to_sleep() override { return Sleep::until_woken; }
  int descriptor() const override { return -1; }

 private:
  static std::span<const std::byte> packed(const Buffer& buffer, std::vector<std::byte>& storage) {
    if (buffer.is_host_contiguous()) return buffer.bytes();
    storage.resize(buffer.size());
    buffer.read(0, storage);
    return storage;
  }

  Listener& listener_;
};

}  // namespace troupe
