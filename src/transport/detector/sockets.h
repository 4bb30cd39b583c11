// A failure detector's listeners and connections. They carry frames, and know nothing of worlds.
#pragma once

#include <map>
#include <string>
#include <vector>

#include "base/system.h"
#include "topology/network.h"
#include "transport/detector/frames.h"
#include "transport/socket_set.h"
#include "transport/tcp/connector.h"

namespace troupe::detector {

// From a card's `detector_addresses`.
std::vector<tcp::Address> addresses_in(const Card& card);

class Sockets {
 public:
  using Id = std::uint64_t;  // Of a connection. Never used twice.
  // As the reason for an end: the other side had too many silent callers. Try again.
  static constexpr int turned_away = EAGAIN;

  class Listener {
   public:
    // Returns false if it makes no sense.
    virtual bool on_frame(Id connection, const Frame& frame) = 0;
    // With an error number, or zero if the other side has closed it.
    virtual void on_end(Id connection, int error_number, bool was_connected) = 0;

   protected:
    ~Listener() = default;
  };

  // Starts listening on this host. Past `silence_limit`, unless it is zero, a connection ends.
  Sockets(Listener& listener, const Card& own_card, std::chrono::seconds silence_limit);
  Sockets(const Sockets&) = delete;
  Sockets& operator=(const Sockets&) = delete;
  ~Sockets();

  // For processes on this host, through the socket folder if `is_file`.
  void listen_locally(const Card& own_card, bool is_file);
  // For those on other hosts. Returns the addresses for the card.
  std::vector<std::string> listen_on(const std::vector<Interface>& interfaces);

  // It does not wait, and frames may be sent at once. Between hosts it outlasts that `outage`.
  Id connect(const Card& card, bool is_on_this_host, std::chrono::seconds outage);
  void send(Id connection, const Frame& frame);
  bool is_connecting(Id connection) const { return connecting_.contains(connection); }
  // The listener is not told.
  void close(Id connection);

  // Readable when `poll` has something to do, unless it `has_timed_work`.
  int descriptor() const { return set_.descriptor(); }
  bool has_timed_work() const { return !connecting_.empty() || !refused_.empty(); }
  void poll();

 private:
  struct Connection {
    std::optional<PrivateDescriptor> socket;
    bool is_stranger = false;  // It has called us, and has yet to show the secret.
    int write_error = 0;
    std::string received;
    std::string unsent;
  };

  void listen(PrivateDescriptor socket);
  void attach(Id id, PrivateDescriptor socket);
  void accept_from(int listener);
  void advance_connectors();
  void attend(Id id);
  // Returns why the connection has ended, as `on_end` takes it, if it has.
  std::optional<int> read_frames(Id id);
  bool hear(Id id, std::string_view bytes);
  static void flush(Connection& connection);

  Listener& listener_;
  std::chrono::seconds silence_limit_;
  std::uint64_t secret_;
  SocketSet set_;
  std::map<int, PrivateDescriptor> listeners_;  // By descriptor.
  std::map<Id, Connection> connections_;
  std::map<int, Id> ids_;  // By descriptor.
  std::map<Id, tcp::Connector> connecting_;
  std::map<Id, int> refused_;  // Local connections that failed at once, with why.
  Id connection_count_ = 0;
};

}  // namespace troupe::detector
