// The interface to the ways of moving bytes to a peer. A transport carries messages of bounded
// size. Larger payloads are the business of the protocols in src/rendezvous/.
#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <string>

#include "base/progress_source.h"
#include "data/buffer.h"
#include "peers/peers.h"

namespace troupe {

namespace shm {
struct Link;
}

// What a message is matched by. Transports carry it and do not look inside.
struct Envelope {
  std::uint64_t context = 0;
  std::int32_t source = 0;
  std::int32_t tag = 0;

  bool operator==(const Envelope&) const = default;
};

struct Header {
  enum class Kind : std::uint8_t {
    eager,               // A message, with its payload.
    request,             // A rendezvous request: a message whose payload moves once it is matched.
    uncredited_request,  // One that would have been eager, had its sender had credit.
    step,                // From one end of a rendezvous protocol to the other.
    control,             // A control message; see engine/control.h.
  };

  bool is_request() const { return kind == Kind::request || kind == Kind::uncredited_request; }

  Envelope envelope;
  std::uint64_t bytes = 0;      // Of the payload.
  std::uint64_t signature = 0;  // See engine/signature.h.
  std::uint32_t sequence = 0;   // Counts the messages to one member, since they may overtake.
  WorldNumber world = 0;        // The receiver's number for it.
  Kind kind = Kind::eager;
  std::uint8_t code = 0;  // Which protocol, or which control message.
};

class Transport;

// The way to one peer, for the traffic of one world.
struct Route {
  enum class Distance : std::uint8_t { process, node, network };

  bool operator==(const Route& other) const {
    return peer == other.peer && own_world == other.own_world;
  }

  PeerId peer = 0;
  WorldNumber own_world = 0;
  WorldNumber their_world = 0;
  Distance distance = Distance::process;
  Transport* transport = nullptr;
};

// Its owner must not move or destroy it until the listener is told that it has ended.
struct Outgoing {
  Header header;
  Buffer payload;
  // UCX lets go of a buffer only when its connection closes, so it must be given copies.
  bool must_be_stoppable = false;
  Outgoing* next = nullptr;  // For the transport's use.
};

// Messages may arrive in any order. A process has one transport of each kind, which throws if it
// cannot go on at all.
class Transport : public ProgressSource {
 public:
  // It may send from these, but not poll, withdraw or disconnect.
  class Listener {
   public:
    // Returns whether the transport should stop reading for now, as other work has come up.
    virtual bool on_message(PeerId peer, const Header& header,
                            std::span<const std::byte> payload) = 0;
    // Its buffer can be reused.
    virtual void on_sent(Outgoing& outgoing) = 0;
    // The peer cannot be reached. Its transfers stay as they are until they are withdrawn.
    virtual void on_lost(PeerId peer, std::string reason) = 0;
    // This process lacks the resources to connect to that peer, or with none to accept a caller.
    virtual void on_exhausted(std::optional<PeerId> peer, std::string reason) = 0;

   protected:
    ~Listener() = default;
  };

  // What carries the data, such as "shared memory".
  virtual std::string describe(PeerId peer) = 0;
  // Of a payload.
  virtual std::size_t eager_limit() const = 0;
  // True only if that is certain, and can be told without sending anything.
  virtual bool has_died(PeerId /*peer*/) { return false; }

  // Before a route's first use. Shared memory returns the link for engine/inline.h, which lasts
  // while the peer is in use.
  virtual shm::Link* open(PeerId /*peer*/) { return nullptr; }
  virtual void send(const Route& route, Outgoing& outgoing) = 0;
  // The same for a few bytes that need not outlast the call. The listener is not told.
  virtual void post(const Route& route, const Header& header,
                    std::span<const std::byte> payload) = 0;
  // Gives up the route's sends. Each is reported as sent once its buffer is free, which is at once
  // if it `must_be_stoppable`, and at the latest on `disconnect`.
  virtual void withdraw(const Route& route) = 0;
  // For a peer that no world uses. If it is graceful, the peer still gets what has been sent.
  // Either way a later send connects again.
  virtual void disconnect(PeerId peer, bool is_graceful) = 0;
  // Call it, and poll, until it says that destroying the transport would cut nothing short.
  virtual bool flush() { return true; }

  // Diagnosis counts the messages in flight, wherever they are.
  bool is_idle() const final { return true; }
};

// A transport that can move a payload of any size straight between two buffers, as RDMA does.
class NetworkTransport : public Transport {
 public:
  // Names a payload that a peer has exposed.
  using Key = std::uint64_t;

  // Its owner must not move or destroy it until the listener is told that it has ended.
  struct Get {
    Key key = 0;
    std::span<std::byte> into;  // Of the payload's size.
  };

  class GetListener {
   public:
    // The key must be given to `get` or to `decline`.
    virtual void on_exposed(PeerId peer, const Header& header, Key key) = 0;
    virtual void on_got(Get& get) = 0;

   protected:
    ~GetListener() = default;
  };

  // Sends the header alone. The payload, which is in contiguous host memory and not empty, counts
  // as sent once the peer has got it or declined it.
  virtual void expose(const Route& route, Outgoing& outgoing) = 0;
  // Withdrawing the route ends it as it does a send that is not stoppable.
  virtual void get(const Route& route, Get& get) = 0;
  virtual void decline(Key key) = 0;

  GetListener* get_listener = nullptr;
};

// A transport that is a stream of bytes to each peer, as TCP is. Its messages arrive in order, and
// it can let go of any buffer at once.
class StreamTransport : public Transport {
 public:
  // Takes a *bulk* payload, which may be of any size, as it arrives.
  class BulkListener {
   public:
    // Where its bytes from `offset` on are to go, until the next call of anything else. If there
    // is no room, the rest of the payload is dropped.
    virtual std::span<std::byte> room_for(PeerId peer, const Header& header,
                                          std::size_t offset) = 0;
    // That many have been put at the start of the room.
    virtual void on_filled(PeerId peer, const Header& header, std::size_t count) = 0;

   protected:
    ~BulkListener() = default;
  };

  // As `send`. The payload is in contiguous host memory, and is not empty.
  virtual void send_bulk(const Route& route, Outgoing& outgoing) = 0;
  // As `post`, for a message that `send_bulk` follows at once. The two leave together.
  virtual void post_before_bulk(const Route& route, const Header& header,
                                std::span<const std::byte> payload) = 0;

  BulkListener* bulk_listener = nullptr;
};

}  // namespace troupe
