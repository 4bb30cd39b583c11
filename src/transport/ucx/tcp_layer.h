// Makes and accepts the TCP connections of one UCX worker, which then moves the data over them.
//
// Left alone, UCX takes one address of each interface, tries once to connect, and parses whatever
// any caller sends. It has no setting for any of that, so tcp_hooks.h sends those calls here.
//
//  - In place of an interface's address UCX gets an *alias*, a random address in 127.0.0.0/8. So it
//    tells peers apart even if their hosts have equal addresses, and takes each for reachable.
//  - When it connects to an alias, a tcp::Connector finds an address of that peer that answers.
//  - A connection opens with a *handshake*: the listener's secret, then the caller's own `Contact`.
//    UCX never sees a connection that lacks it. The handshake has no answer, so connecting does not
//    need the peer to be in MPI.
#pragma once

#include <chrono>
#include <map>
#include <mutex>
#include <optional>
#include <set>
#include <vector>

#include "topology/network.h"
#include "transport/tcp/connector.h"

namespace troupe::ucx {

// What UCX knows a listener by. Both are in the host's byte order.
struct Alias {
  std::uint32_t address = 0;
  std::uint32_t port = 0;

  auto operator<=>(const Alias&) const = default;
};

// All that a peer needs to connect to a worker.
struct Contact {
  std::uint64_t secret = 0;
  std::vector<Interface> interfaces;       // Every listener accepts at each of these.
  std::map<Alias, std::string> listeners;  // With the interface that UCX has opened each for.

  // In order of preference.
  std::vector<tcp::Address> addresses_of(Alias listener) const;
  auto fields() { return std::tie(secret, interfaces, listeners); }
};

// UCX calls it from a thread of its own too, so any thread may.
class TcpLayer {
 public:
  // Zero for no limit.
  explicit TcpLayer(std::chrono::seconds silence_limit);

  // Call it before UCX opens its listeners.
  void set_interfaces(std::vector<Interface> interfaces);
  // Call it once UCX has started, to forget the listeners that UCX has closed again.
  void keep_listeners(const std::function<bool(Alias)>& is_open);
  const Contact& contact() const { return contact_; }

  void add_peer(const Contact& peer);
  // For finding out, without blocking, that UCX will be able to connect.
  tcp::Connector probe(const Contact& peer) const;
  // The interfaces of this host that the connections with the peer use.
  std::set<std::string> interfaces_to(const Contact& peer) const;
  // Breaks the connections whose data has gone unacknowledged for longer than the silence limit,
  // which the kernel would do only after 15 minutes. UCX then reports their peers.
  void break_stalled_connections();

  // For the hooks:

  // Returns a descriptor that the caller owns; or -1, with errno set. The port may be 0.
  int listen(const std::string& interface, Alias alias);
  bool owns_listener(int listener) const;
  bool knows(Alias destination) const;
  // Puts a connection to the destination in place of UCX's unconnected socket. Blocks until then.
  bool connect(int socket, Alias destination);
  // Reads the handshake of a connection that has just been accepted.
  bool admit(int socket);
  // Over verbs UCX may hear of a peer, and connect back, before it has accepted that peer's
  // connection. These admit the waiting connections ahead of it, and later hand each over.
  void admit_waiting();
  std::optional<int> take_admitted(int listener);

 private:
  struct Destination {
    std::shared_ptr<const Contact> peer;
    // The latest connection to it.
    int socket = -1;
    std::uint64_t inode = 0;
    std::string host;
  };

  std::chrono::seconds time_to_connect() const { return tcp::longest_outage(silence_limit_); }
  void add_connection(int socket, const Contact& peer);

  std::chrono::seconds silence_limit_;
  Contact contact_;
  mutable std::mutex mutex_;  // Guards the rest.
  std::map<int, Alias> listeners_;
  std::multimap<int, Descriptor> admitted_;  // By listener.
  std::map<Alias, Destination> destinations_;
  std::map<int, std::uint64_t> inodes_;  // Of the connections. UCX closes them without telling us.
  std::map<std::uint64_t, std::set<std::string>> local_hosts_;  // By the peer's secret.
};

}  // namespace troupe::ucx
