// mpirun: a head, which faces the user, and an agent, which runs the ranks.
#include <fcntl.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <csignal>

#include "base/error.h"
#include "base/log.h"
#include "base/settings.h"
#include "launcher/agent.h"
#include "launcher/head.h"
#include "launcher/options.h"
#include "launcher/processes.h"

namespace troupe::launcher {
namespace {

// If a standard stream is closed, the next descriptor that we open would take its place.
void fill_standard_streams() {
  for (int stream = STDIN_FILENO; stream <= STDERR_FILENO; ++stream) {
    if (fcntl(stream, F_GETFD) < 0) open("/dev/null", O_RDWR);
  }
}

int run(const Job& job) {
  read_settings(environ);  // A bad value is reported once, and not by every rank.
  fill_standard_streams();
  sigset_t blocked = interrupting_signals();
  for (const int signal : {SIGPIPE, SIGTTIN, SIGCHLD}) sigaddset(&blocked, signal);
  sigprocmask(SIG_BLOCK, &blocked, nullptr);
  adopt_orphans();

  std::array<int, 2> ends{};
  check_system_call(socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends.data()),
                    "create a socket pair");
  const pid_t agent = check_system_call(fork(), "start the agent");
  if (agent == 0) {
    close(ends[0]);
    prctl(PR_SET_NAME, "troupe-agent");  // So that `pkill -9 mpirun` leaves it to clean up.
    run_agent(job, Descriptor(ends[1]));
    _exit(0);
  }
  close(ends[1]);
  const int status = run_head(job.rank_count, Descriptor(ends[0]));

  int agent_status = 0;
  waitpid(agent, &agent_status, 0);
  if (agent_status != 0) kill_descendants();
  return status;
}

}  // namespace
}  // namespace troupe::launcher

int main(int argc, char** argv) {
  using namespace troupe::launcher;
  try {
    const std::variant<Job, int> request = parse_options(std::span(argv + 1, argv + argc));
    return std::holds_alternative<Job>(request) ? run(std::get<Job>(request))
                                                : std::get<int>(request);
  } catch (const std::exception& error) {
    troupe::log_line(error.what());
    return 1;
  }
}
