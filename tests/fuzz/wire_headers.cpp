// Frames from a member of a world, as a transport hands them to the engine. The input is a series
// of them: a Lead, a Header's bytes, and the payload. Nothing in them may make the engine throw.
#include <array>
#include <cstddef>
#include <cstring>

#include "base/archive.h"
#include "engine/engine.h"
#include "fuzz/targets.h"

namespace troupe::fuzz {
namespace {

constexpr int member_count = 3;

struct Lead {
  std::uint8_t sender_and_way;
  std::uint8_t payload_bytes;
};

// The other members, who take whatever is sent and bring whatever is fetched.
struct Others final : Transport {
  explicit Others(Listener& listener) : listener(listener) {}

  std::string describe(PeerId /*peer*/) override { return "nothing"; }
  std::size_t eager_limit() const override { return 256; }
  void send(PeerId /*peer*/, Outgoing& outgoing) override {
    if (!outgoing.is_offer) listener.on_sent(outgoing);
  }
  void fetch(PeerId /*peer*/, Incoming& incoming) override { listener.on_fetched(incoming); }
  void forget(PeerId /*peer*/) override {}
  bool poll() override { return false; }
  Sleep prepare_to_sleep() override { return Sleep::not_now; }
  int descriptor() const override { return -1; }

  Listener& listener;
};

struct Member final : Directory, Courier {
  const Card& card_of(PeerId /*peer*/) override { return card; }
  std::uint64_t own_name() override { return 0; }
  std::optional<PeerId> peer_named(std::uint64_t name) override { return name; }

  void send(PeerId /*peer*/, SendRequest& request, Context /*meeting*/) override {
    engine.messaging.finish(request, false);
  }
  void fetch(PeerId /*peer*/, ReceiveRequest& receive, Context /*meeting*/) override {
    engine.messaging.finish(receive, false);
  }
  void explain_fetch(PeerId /*peer*/, const Envelope& /*envelope*/) const override {}
  void abandon(WorldId /*world*/, const Failure& /*failure*/) noexcept override {}

  void receive(std::size_t index, const Envelope& pattern) {
    receives.at(index).destination = {std::span(rooms.at(index))};
    engine.messaging.start_receive(receives.at(index), 1, pattern);
  }

  Card card;
  std::array<ReceiveRequest, 4> receives;
  std::vector<std::vector<std::byte>> rooms{receives.size(), std::vector<std::byte>(16)};
  SendRequest offer;
  Engine engine;
};

void decode_wire_headers(std::string_view bytes) {
  Member self;
  Engine& engine = self.engine;
  engine.connect({.directory = &self,
                  .peer_count = member_count,
                  .within_node = std::make_unique<Others>(engine),
                  .courier = &self,
                  .unexpected_limit = 4096});
  self.receive(0, {0, 1, 0});
  self.receive(1, {0, any, 1});
  engine.messaging.start_send(self.offer, 1, {}, {}, SendMode::synchronous);

  Header header;
  for (Lead lead{}; archive::read(bytes, lead) && bytes.size() >= sizeof header;) {
    std::memcpy(static_cast<void*>(&header), bytes.data(), sizeof header);
    bytes.remove_prefix(sizeof header);
    const PeerId sender = 1 + lead.sender_and_way % (member_count - 1);
    if (lead.sender_and_way >= 128) {
      engine.on_offer(sender, header, 1);
    } else {
      // A copy, so that reading past it is caught. The transports vouch for the size.
      const auto given = std::as_bytes(std::span(bytes.substr(0, lead.payload_bytes)));
      const std::vector<std::byte> payload(given.begin(), given.end());
      bytes.remove_prefix(payload.size());
      header.bytes = payload.size();
      engine.on_message(sender, header, payload);
    }
    engine.progress.advance();
  }

  self.receive(2, {0, any, any});
  self.receive(3, {0, 1, 0});
  if (const Failure* failure = engine.failure_of(0, 0))
    require(!name_of(failure->error_class).empty());
  engine.disconnect(0, {});
}

// One of each kind.
std::vector<std::string> seeds_of_wire_headers() {
  const std::string payload = to_bytes(Failure{ErrorClass::peer_lost, "it has died", 2});
  const std::string lead = to_bytes(Lead{0, static_cast<std::uint8_t>(payload.size())});
  std::vector<std::string> all{to_bytes(Lead{128, 0}) + std::string(sizeof(Header), '\0')};
  for (char kind = 0; kind < 16; ++kind) {
    std::string header(sizeof(Header), '\0');
    header[offsetof(Header, kind)] = kind;
    all.push_back(lead + header + payload);
    all.push_back(to_bytes(Lead{128, 0}) + header);
  }
  return all;
}

}  // namespace

const Target wire_headers{decode_wire_headers, seeds_of_wire_headers};

}  // namespace troupe::fuzz
