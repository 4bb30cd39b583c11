#pragma once

#include <functional>
#include <list>

#include "peers/peers.h"
#include "transport/socket_set.h"
#include "transport/tcp/frames.h"
#include "transport/tcp/options.h"

namespace troupe::tcp {

// A connection from a peer that has shown this process's secret.
struct Call {
  PeerId peer = 0;
  Hello hello;
  PrivateDescriptor socket;
};

// The TCP transport's listening socket. It lets in peers, and turns anyone else away.
class Acceptor {
 public:
  using Admit = std::function<void(Call)>;

  Acceptor(Peers& peers, SocketSet& sockets, const Options& options, Admit admit);

  std::uint16_t port() const;
  // For a socket of the set that is readable. Returns whether it is one of its own.
  bool attend(int socket);
  void accept_waiting();

 private:
  void hear(PrivateDescriptor socket);

  Peers& peers_;
  SocketSet& sockets_;
  Admit admit_;
  PrivateDescriptor listener_;
  std::list<PrivateDescriptor> silent_;  // Oldest first.
};

}  // namespace troupe::tcp
