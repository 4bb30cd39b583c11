#pragma once

#include <functional>
#include <map>

#include "peers/peers.h"
#include "transport/shm/handshake.h"
#include "transport/socket_set.h"

namespace troupe::shm {

// The process's one listener for shared memory, and the callers whose handshake has yet to come.
class Acceptor {
 public:
  using Accept = std::function<void(PeerId peer, Descriptor connection, const SharedFiles& files)>;

  Acceptor(Peers& peers, SocketSet& sockets);
  Acceptor(const Acceptor&) = delete;
  Acceptor& operator=(const Acceptor&) = delete;
  ~Acceptor();

  void listen_in_folder();
  // While it is paused, callers wait in the kernel.
  void set_paused(bool is_paused);
  // For a socket that is ready. Returns false if it is not one of ours.
  bool attend(int socket, const Accept& accept);

 private:
  void read_handshake_of(std::uint64_t name, const Accept& accept);

  Peers& peers_;
  SocketSet& sockets_;
  Descriptor listener_;
  bool is_paused_ = true;
  std::map<std::uint64_t, Descriptor> callers_;  // By the name that each claims.
};

}  // namespace troupe::shm
