// Frames from a member of a world, as a transport hands them to the engine. The input is a series
// of them: a Lead, a Header's bytes, and the payload. Nothing in them may make the engine throw.
#include <array>
#include <cstddef>
#include <cstring>

#include "base/archive.h"
#include "diagnosis/diagnosis.h"
#include "fuzz/targets.h"
#include "support/worlds.h"

namespace troupe::fuzz {
namespace {

constexpr int member_count = 3;

struct Lead {
  std::uint8_t sender_and_way;
  std::uint8_t payload_bytes;
};

// The other members, who take whatever is sent and bring whatever is asked for.
struct Others final : NetworkTransport {
  explicit Others(Listener& listener) : listener(listener) {}

  std::string describe(PeerId /*peer*/) override { return "nothing"; }
  std::size_t eager_limit() const override { return 256; }
  void send(const Route& /*route*/, Outgoing& outgoing) override { listener.on_sent(outgoing); }
  void post(const Route& /*route*/, const Header& /*header*/,
            std::span<const std::byte> /*payload*/) override {}
  void expose(const Route& route, Outgoing& outgoing) override { send(route, outgoing); }
  void get(const Route& /*route*/, Get& get) override { get_listener->on_got(get); }
  void decline(Key /*key*/) override {}
  void withdraw(const Route& /*route*/) override {}
  void disconnect(PeerId /*peer*/, bool /*is_graceful*/) override {}

  Listener& listener;
};

void decode_wire_headers(std::string_view bytes) {
  std::array<ReceiveRequest, 4> receives;
  std::vector<std::vector<std::byte>> rooms{receives.size(), std::vector<std::byte>(16)};
  const std::vector<std::byte> sent(1000);
  SendRequest send;
  Engine engine;
  const Diagnosis diagnosis(engine);
  Others others(engine.messaging);
  engine.messaging.routes.use_network_transport(&others);

  // The world's number and its context are zero, which is what a mutation most often leaves.
  std::array<Card, member_count> cards;
  for (std::uint64_t identity = 0; Card & card : cards) card.identity = identity++;
  const Communicator joined = testing::join(*engine.worlds.form(true), cards, 4096);
  const Communicator world(joined.world(), joined.shared_group(), 0);
  const auto receive = [&](std::size_t index, int source, int tag) {
    world.start_receive(receives.at(index), source, tag, std::span(rooms.at(index)));
  };
  receive(0, 1, 0);
  receive(1, any, 1);
  // Which waits for the receiver to ask for it.
  send.must_be_stoppable = true;
  world.start_send(send, 1, 0, std::span(sent));

  Header header;
  for (Lead lead{}; archive::read(bytes, lead) && bytes.size() >= sizeof header;) {
    std::memcpy(static_cast<void*>(&header), bytes.data(), sizeof header);
    bytes.remove_prefix(sizeof header);
    const PeerId sender = world.group().peer(1 + lead.sender_and_way % (member_count - 1));
    if (lead.sender_and_way >= 128) {
      others.get_listener->on_exposed(sender, header, 1);
    } else {
      // A copy, so that reading past it is caught. The transports vouch for the size.
      const auto given = std::as_bytes(std::span(bytes.substr(0, lead.payload_bytes)));
      const std::vector<std::byte> payload(given.begin(), given.end());
      bytes.remove_prefix(payload.size());
      header.bytes = payload.size();
      engine.messaging.on_message(sender, header, payload);
    }
    engine.progress.advance();
  }

  receive(2, any, any);
  receive(3, 1, 0);
  if (const Failure* failure = world.failure()) require(!name_of(failure->error_class).empty());
  testing::close_world(world);
}

// Each kind of frame, with each code and each kind of payload.
std::vector<std::string> seeds_of_wire_headers() {
  const std::array payloads{to_bytes(Failure{ErrorClass::peer_lost, "it has died", 2}),
                            to_bytes(rendezvous::Request{.bytes = 16}),
                            to_bytes(rendezvous::Handle{1})};
  std::vector<std::string> all;
  for (char kind = 0; kind <= static_cast<char>(Header::Kind::control); ++kind) {
    for (char code = 0; code < 8; ++code) {
      std::string header(sizeof(Header), '\0');
      header[offsetof(Header, kind)] = kind;
      header[offsetof(Header, code)] = code;
      all.push_back(to_bytes(Lead{128, 0}) + header);
      for (const std::string& payload : payloads)
        all.push_back(to_bytes(Lead{0, static_cast<std::uint8_t>(payload.size())}) + header +
                      payload);
    }
  }
  return all;
}

}  // namespace

const Target wire_headers{decode_wire_headers, seeds_of_wire_headers};

}  // namespace troupe::fuzz
