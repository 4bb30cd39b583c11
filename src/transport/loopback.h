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

  void send(const Route& route, Outgoing& outgoing) override {
    const Buffer& payload = outgoing.payload;
    std::vector<std::byte> packed(payload.is_host_contiguous() ? 0 : payload.size());
    if (!packed.empty()) payload.read(0, packed);
    post(route, outgoing.header, payload.is_host_contiguous() ? payload.bytes() : packed);
    listener_.on_sent(outgoing);
  }

  void post(const Route& /*route*/, const Header& header,
            std::span<const std::byte> payload) override {
    listener_.on_message(this_process, header, payload);
  }

  void withdraw(const Route& /*route*/) override {}
  void disconnect(PeerId /*peer*/, bool /*is_graceful*/) override {}

 private:
  Listener& listener_;
};

}  // namespace troupe
