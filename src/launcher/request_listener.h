// The Unix socket at which mpirun takes LauncherRequests from the processes of this host.
#pragma once

#include <map>
#include <vector>

#include "launcher/channel.h"
#include "transport/framed_socket.h"
#include "transport/socket_set.h"

namespace troupe::launcher {

class RequestListener {
 public:
  // At a new address.
  RequestListener();
  explicit RequestListener(Descriptor listener);

  const std::string& name() const { return name_; }
  // Readable when `take_messages` has something to do.
  int descriptor() const { return sockets_.descriptor(); }
  // Each is a `request` or a `withdrawal`.
  std::vector<AgentMessage> take_messages();
  void answer(int number, const std::string& bytes);

 private:
  struct Caller {
    FramedSocket socket;
    bool has_asked = false;
  };

  void watch_listener();
  void accept_callers();
  void hang_up(int number);

  std::string name_;
  Descriptor listener_;
  SocketSet sockets_;
  std::map<int, Caller> callers_;  // By number.
  int caller_count_ = 0;
};

}  // namespace troupe::launcher
