#include "bootstrap/bootstrap.h"

#include <unistd.h>

#include <csignal>

#include "base/log.h"

namespace troupe {

void Bootstrap::end_with_launcher() const {
  log_line(fmt::format("rank {}: its launcher has gone, so it ends too", rank()));
  kill(getpid(), SIGKILL);
  _exit(1);  // The first process of a container cannot kill itself.
}

}  // namespace troupe
