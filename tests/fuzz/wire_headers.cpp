// Frames from a member of a world, as a transport hands them to the engine. The input is a series
// of them: a Lead, a Header's bytes, and the payload. Or it is the bytes of a TCP connection.
// Nothing in them may make the engine throw.
#include <array>
#include <cstddef>
#include <cstring>

#include "base/archive.h"
#include "diagnosis/diagnosis.h"
#include "fuzz/targets.h"
#include "support/worlds.h"
#include "transport/tcp/frame_reader.h"

namespace troupe::fuzz {
namespace {

constexpr int member_count = 3;

struct Lead {
  std::uint8_t sender_and_way;
  std::uint8_t payload_bytes;
};

// The other members, who take whatever is sent and bring whatever is asked for.
template <typename Kind>
struct Others : Kind {
  explicit Others(Transport::Listener& listener) : listener(listener) {}

  std::string describe(PeerId /*peer*/) override { return "nothing"; }
  std::size_t eager_limit() const override { return 256; }
  void send(const Route& /*route*/, Outgoing& outgoing) override { listener.on_sent(outgoing); }
  void post(const Route& /*route*/, const Header& /*header*/,
            std::span<const std::byte> /*payload*/) override {}
  void withdraw(const Route& /*route*/) override {}
  void disconnect(PeerId /*peer*/, bool /*is_graceful*/) override {}

  Transport::Listener& listener;
};

struct OthersOnNetwork final : Others<NetworkTransport> {
  explicit OthersOnNetwork(Engine& engine) : Others(engine.messaging) {
    engine.messaging.routes.use_network_transport(this);
  }
  void expose(const Route& route, Outgoing& outgoing) override { send(route, outgoing); }
  void get(const Route& /*route*/, Get& get) override { get_listener->on_got(get); }
  void decline(Key /*key*/) override {}
};

struct OthersOnStream final : Others<StreamTransport> {
  explicit OthersOnStream(Engine& engine) : Others(engine.messaging) {
    engine.messaging.routes.use_stream_transport(this, 64);
  }
  void send_bulk(const Route& route, Outgoing& outgoing) override { send(route, outgoing); }
  void post_before_bulk(const Route& /*route*/, const Header& /*header*/,
                        std::span<const std::byte> /*payload*/) override {}
};

// Calls feed(world, others) while a send and some receives are under way.
template <typename OthersOfKind>
void with_requests_under_way(const auto& feed) {
  std::array<ReceiveRequest, 4> receives;
  std::vector<std::vector<std::byte>> rooms{receives.size(), std::vector<std::byte>(16)};
  const std::vector<std::byte> sent(1000);
  SendRequest send;
  Engine engine;
  const Diagnosis diagnosis(engine);
  OthersOfKind others(engine);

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

  feed(world, others);
  receive(2, any, any);
  receive(3, 1, 0);
  if (const Failure* failure = world.failure()) require(!name_of(failure->error_class).empty());
  testing::close_world(world);
}

void decode_wire_headers(std::string_view bytes) {
  with_requests_under_way<OthersOnNetwork>([&](const Communicator& world, auto& others) {
    Engine& engine = world.engine();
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
  });
}

// The first byte says how many bytes each read brings.
void decode_tcp_frames(std::string_view bytes) {
  std::uint8_t read_size = 0;
  if (!archive::read(bytes, read_size)) return;
  with_requests_under_way<OthersOnStream>([&](const Communicator& world, auto& others) {
    Engine& engine = world.engine();
    tcp::FrameReader reader(world.group().peer(1), engine.pool(), engine.messaging,
                            *others.bulk_listener);
    while (!bytes.empty()) {
      const auto given = std::as_bytes(std::span(bytes.substr(0, read_size + 1U)));
      bytes.remove_prefix(given.size());
      reader.take(std::vector(given.begin(), given.end()));
      engine.progress.advance();
    }
  });
}

// A request with its lead, for a receive that is posted and for one that is not; and an answer.
std::vector<std::string> seeds_of_tcp_frames() {
  constexpr auto streaming = rendezvous::ProtocolId::streaming;
  constexpr unsigned from_direct_memory = 2 << rendezvous::protocol_bits;
  const auto frame = [](Header header, const std::string& payload, tcp::FrameKind kind = {}) {
    header.bytes = payload.size();
    return to_bytes(tcp::FrameHeader{header, kind}) + payload;
  };
  const std::string answer =
      frame(rendezvous::Step{1, rendezvous::Handle{1} << 32}.header(streaming, {}),
            to_bytes(std::array<std::uint64_t, 2>{0, 1000}));
  std::vector<std::string> all;
  for (const int tag : {0, 5}) {
    const Header request{.envelope = {0, 1, tag},
                         .kind = Header::Kind::request,
                         .code = from_direct_memory | static_cast<unsigned>(streaming)};
    all.push_back("\7" + frame(request, to_bytes(rendezvous::Request{24, 3, 24})) +
                  frame(rendezvous::Step{0, 3}.header(streaming, {}), std::string(24, 'x'),
                        tcp::FrameKind::bulk) +
                  answer + frame({}, "", tcp::FrameKind::goodbye));
  }
  return all;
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
const Target tcp_frames{decode_tcp_frames, seeds_of_tcp_frames};

}  // namespace troupe::fuzz
