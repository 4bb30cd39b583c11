// The interface between the engine and the ways of moving bytes to a peer.
#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <span>
#include <string>

#include "bootstrap/card.h"
#include "data/destination.h"

namespace troupe {

namespace shm {
struct Cell;
class RingReader;
class RingWriter;
}  // namespace shm

// A process numbers the worlds that it is in from zero, and never uses a number twice.
using WorldId = std::uint32_t;
// A member of one of those worlds. A process that is in two of them is two peers.
using PeerId = std::uint64_t;

constexpr PeerId peer_in(WorldId world, int rank) {
  return PeerId{world} << 32 | static_cast<std::uint32_t>(rank);
}
constexpr WorldId world_of(PeerId peer) { return static_cast<WorldId>(peer >> 32); }
constexpr int rank_of(PeerId peer) { return static_cast<int>(peer); }
constexpr std::size_t index_of(PeerId peer) { return static_cast<std::uint32_t>(peer); }

// The members of one world.
class Directory {
 public:
  virtual ~Directory() = default;
  // Fetches the card on first need. The reference stays valid.
  virtual const Card& card_of(PeerId peer) = 0;
  // The same as the card's, but perhaps known without fetching it.
  virtual std::uint64_t node_of(PeerId peer) { return card_of(peer).place.node; }
  // The node that all members take the peer to be on. Containers may divide it into several, which
  // only the members on that host can tell.
  virtual std::uint64_t agreed_node_of(PeerId peer) { return node_of(peer); }
  // What this process calls itself on the wire, and who a name from the wire is.
  virtual std::uint64_t own_name() = 0;
  virtual std::optional<PeerId> peer_named(std::uint64_t name) = 0;
};

// What a message is matched by. Transports carry it and do not look inside.
struct Envelope {
  std::uint64_t context = 0;
  std::int32_t source = 0;
  std::int32_t tag = 0;

  bool operator==(const Envelope&) const = default;
};

struct Header {
  Envelope envelope;
  std::uint64_t bytes = 0;     // Of the payload.
  std::uint32_t sequence = 0;  // Counts the messages to one peer, since they may overtake.
  // The engine's:
  std::uint32_t kind = 0;  // Under 256.
  std::uint64_t signature = 0;
};

// The owner of an Outgoing or an Incoming keeps it still until the listener is told of it.
struct Outgoing {
  Header header;
  Buffer payload;
  // Unless it is zero, payloads with the same edition are the same bytes.
  std::uint64_t edition = 0;
  bool is_offer = false;
  // For the transport's use:
  bool is_lent = false;
  Outgoing* next = nullptr;
  std::size_t moved = 0;
};

// The transport's name for an offer that has arrived.
using Ticket = std::uint64_t;

struct Incoming {
  Destination destination;  // No larger than the offer. If smaller, the rest is dropped.
  Ticket ticket = 0;
  // For the transport's use:
  Incoming* next = nullptr;
  std::size_t moved = 0;
};

// Hears from the transports. It may call `send` and `fetch` from these, but not `poll` or `forget`.
class Listener {
 public:
  // Returns whether that completed the last receive. If so the transport should stop for now: the
  // next message is cheaper to handle once its own receive has been posted.
  virtual bool on_message(PeerId peer, const Header& header,
                          std::span<const std::byte> payload) = 0;
  virtual void on_offer(PeerId peer, const Header& header, Ticket ticket) = 0;
  virtual void on_sent(Outgoing& outgoing) = 0;
  virtual void on_fetched(Incoming& incoming) = 0;
  // The peer, or if that is this process any peer, cannot be reached. Its transfers stay as they
  // are, until the listener calls `forget`.
  virtual void on_lost(PeerId peer, std::string reason) = 0;

 protected:
  ~Listener() = default;
};

// A message is sent in one of two ways. An eager one takes its payload along, and counts as sent
// once its buffer can be reused. An offer is the header alone; it counts as sent once the receiver
// has fetched the payload. Messages may arrive in any order. A transport serves one world, and
// throws if it cannot go on at all.
class Transport {
 public:
  enum class Sleep : std::uint8_t { not_now, briefly, until_woken };

  virtual ~Transport() = default;

  // What carries the data, such as "shared memory".
  virtual std::string describe(PeerId peer) = 0;
  virtual std::size_t eager_limit() const = 0;
  // True only if that is certain, and can be told without sending anything.
  virtual bool has_died(PeerId /*peer*/) { return false; }

  virtual void send(PeerId peer, Outgoing& outgoing) = 0;
  // A third way: an offer whose payload the transport keeps, so that it is sent on return. Returns
  // false, having done nothing, if it cannot or another way is quicker.
  virtual bool send_parcel(PeerId /*peer*/, const Outgoing& /*outgoing*/) { return false; }
  virtual void fetch(PeerId peer, Incoming& incoming) = 0;
  // Drops every transfer with the peer, and touches none of them again.
  virtual void forget(PeerId peer) = 0;

  // For an owner that cannot call `forget`: no peer will touch a buffer of ours again.
  virtual void bar_peers() noexcept {}

  // For engine/at_once.h. Each is null until it is made, and lasts until the peer is forgotten.
  struct Rings {
    shm::RingReader* from = nullptr;
    shm::RingWriter* to = nullptr;
  };
  virtual Rings rings_with(PeerId /*peer*/) { return {}; }

  // Moves what can be moved, and returns whether anything was.
  virtual bool poll() = 0;
  // The same for work that costs a system call to look for, and so is looked for less often.
  virtual bool poll_rare_work() { return false; }

  // For the end of a job. Call it, and poll, until it says that closing would cut nothing short.
  virtual bool flush() { return true; }

  // If the answer is `until_woken`, anything for `poll` or `poll_rare_work` to do will make
  // `descriptor` readable, until `stop_sleeping`.
  virtual Sleep prepare_to_sleep() = 0;
  virtual void stop_sleeping() {}
  virtual int descriptor() const = 0;
};

}  // namespace troupe
