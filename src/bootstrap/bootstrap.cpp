#include "bootstrap/bootstrap.h"

#include <unistd.h>

#include <csignal>

#include "base/log.h"

namespace troupe {

LauncherAnswer Bootstrap::refuse(const LauncherRequest& request, std::string_view reason) {
  using enum LauncherRequest::Kind;
  if (request.kind == attach || request.kind == detach) return {};  // It need not know.
  if (request.kind == spawn) {
    return {ErrorClass::spawn,
            fmt::format("this job's launcher cannot spawn: {}; start the job with Troupe's mpirun, "
                        "which works inside a batch job's allocation too",
                        reason)};
  }
  return {request.kind == look_up ? ErrorClass::name : ErrorClass::service,
          fmt::format("this job's launcher keeps no names: {}; set TROUPE_NAME_FOLDER to a folder "
                      "that all ranks share, or start the job with Troupe's mpirun",
                      reason)};
}

void Bootstrap::end_with_launcher() const {
  log_line(fmt::format("rank {}: its launcher has gone, so it ends too", rank()));
  kill(getpid(), SIGKILL);
  _exit(1);  // The first process of a container cannot kill itself.
}

}  // namespace troupe
