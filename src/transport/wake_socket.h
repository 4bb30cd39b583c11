// Waking a member that is outside MPI, where it polls no transport.
//
// The call is one datagram, to a Unix socket or by UDP to the addresses and port numbers
// of the member's failure detector. It may be lost, so the caller repeats it for as long as it has
// need.
#pragma once

#include <vector>

#include "base/system.h"
#include "bootstrap/card.h"

namespace troupe {

class WakeSocket {
 public:
  explicit WakeSocket(const Card& own_card);
  WakeSocket(const WakeSocket&) = delete;
  WakeSocket& operator=(const WakeSocket&) = delete;
  ~WakeSocket();

  static void wake(const Card& card);

  // Blocks until a member calls, or until `stop` rings, when it returns false.
  bool wait(const Doorbell& stop) const;

 private:
  std::uint64_t password_;
  std::vector<PrivateDescriptor> sockets_;
};

}  // namespace troupe
