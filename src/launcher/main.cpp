// mpirun: a head, which faces the user, and on each host an agent, which runs the ranks.
#include <fcntl.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <csignal>

#include "base/error.h"
#include "base/log.h"
#include "base/settings.h"
#include "collectives/forced.h"
#include "launcher/agent_start.h"
#include "launcher/head.h"
#include "launcher/processes.h"
#include "pmix/accept_filter.h"

namespace troupe::launcher {
namespace {

constexpr int usage_status = 2;

void prepare_to_have_children() {
  // If a standard stream is closed, the next descriptor that we open would take its place.
  for (int stream = STDIN_FILENO; stream <= STDERR_FILENO; ++stream) {
    if (fcntl(stream, F_GETFD) < 0) open("/dev/null", O_RDWR);
  }
  sigset_t blocked = interrupting_signals();
  for (const int signal : {SIGPIPE, SIGTTIN, SIGCHLD}) sigaddset(&blocked, signal);
  sigprocmask(SIG_BLOCK, &blocked, nullptr);
  adopt_orphans();
}

// So that a mistake is reported once, and not by every rank.
void check_settings(Options& options) {
  for (const Program& program : options.job.programs) {
    Environment environment = program.settings;
    environment.insert(options.job.environment.begin(), options.job.environment.end());
    const std::vector<std::string> entries = entries_of(environment);
    const Settings settings = read_settings(pointers_to(entries).data());
    const collectives::ForcedAlgorithms checked(settings.algorithms);
    for (std::string& warning : unknown_setting_warnings(pointers_to(entries).data()))
      options.warnings.push_back(std::move(warning));
  }
}

int run(const std::vector<std::string>& arguments) {
  prepare_to_have_children();
  if (arguments.size() == 1 && arguments.front() == agent_option) return run_as_remote_agent();
  if (arguments.size() == 2 && arguments.front() == serve_option) {
    // The served program may be waiting for the end of a pipe that we have inherited.
    syscall(SYS_close_range, serve_descriptor + 1, ~0U, 0);
    return run_head(options_for_serving(arguments.back()));
  }
  Options options;
  try {
    options = parse_options(arguments);
  } catch (const Error& error) {
    log_line(fmt::format("mpirun: {}; see mpirun --help", error.what()));
    return usage_status;
  }
  if (!options.answer.empty()) return write_all(STDOUT_FILENO, options.answer) ? 0 : 1;
  check_settings(options);
  return run_head(std::move(options));
}

}  // namespace
}  // namespace troupe::launcher

// These override the C library's functions for the PMIx server that is loaded into mpirun.
extern "C" int listen(int listener, int backlog) noexcept {
  return troupe::pmix::listen_for_clients(listener, backlog);
}
extern "C" int accept(int listener, sockaddr* address, socklen_t* address_bytes) {
  return troupe::pmix::accept_client(listener, address, address_bytes);
}

int main(int argc, char** argv) {
  try {
    return troupe::launcher::run({argv + 1, argv + argc});
  } catch (...) {
    troupe::log_line(troupe::as_error(std::current_exception()).what());
    return 1;
  }
}
