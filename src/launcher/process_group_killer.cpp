#include "launcher/process_group_killer.h"

#include <fcntl.h>
#include <sys/socket.h>
#include <unistd.h>

#include <csignal>

#include "base/error.h"

namespace troupe::launcher {

// A socket in asynchronous mode signals its owner when its peer is closed. We hold both ends, so
// whichever the kernel closes first sets off the other.
ProcessGroupKiller::ProcessGroupKiller() {
  std::array<int, 2> ends{};
  check_system_call(socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends.data()),
                    "create a socket");
  ends_ = {Descriptor(ends[0]), Descriptor(ends[1])};
  for (const int end : ends) {
    fcntl(end, F_SETOWN, -getpgrp());
    fcntl(end, F_SETSIG, SIGKILL);
    fcntl(end, F_SETFL, O_ASYNC);
  }
}

ProcessGroupKiller::~ProcessGroupKiller() {
  for (const Descriptor& end : ends_) fcntl(end.get(), F_SETFL, 0);
}

}  // namespace troupe::launcher
