#include "launcher/ray_broker.h"

#include <fcntl.h>
#include <sys/prctl.h>
#include <unistd.h>

#include "base/error.h"
#include "base/settings.h"
#include "launcher/processes.h"
#include "launcher/program.h"
#include "launcher/ray_packets.h"

namespace troupe::launcher {
namespace {

constexpr std::chrono::seconds time_to_leave_cluster{10};

// Its standard input is the socket. The user's working directory must not supply the modules.
constexpr const char* broker_script = R"(import os, sys
sys.path = [folder for folder in sys.path if folder]
try:
    from troupe.ray._broker import main
except ImportError as error:
    os.write(0, os.fsencode(
        "error\0--ray needs Troupe's Python package and Ray, but %s says: %s; install "
        "troupe-mpi[ray] there, or name another Python in TROUPE_PYTHON" % (sys.executable, error)))
else:
    main()
)";

}  // namespace

RayBroker::RayBroker(std::optional<int> socket) {
  if (socket) {
    socket_ = Descriptor(*socket);
    fcntl(*socket, F_SETFD, FD_CLOEXEC);
    // Die with the broker. If it has forked, the socket would stay open after its death.
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    return;
  }
  auto [own_end, other_end] = packet_sockets();
  socket_ = std::move(own_end);
  const std::string python = read_settings(environ).python;
  // In a session of its own the broker does not get Ctrl-C, and so survives to tell the agents.
  SpawnOptions options{.command = {python, "-c", broker_script},
                       .environment = own_environment(),
                       .standard_streams = {other_end.get(), STDERR_FILENO, STDERR_FILENO},
                       .has_own_session = true};
  try {
    options.path = find_program(python, options.environment);
    process_ = spawn(options);
  } catch (const CannotRun& error) {
    fail(ErrorClass::other, "--ray needs the Python that TROUPE_PYTHON names: {}", error.what());
  }
}

Descriptor RayBroker::add_job() {
  auto [own_end, other_end] = packet_sockets();
  send_packet(socket_, {{"job"}, std::move(other_end)});
  return std::move(own_end);
}

std::optional<std::string> RayBroker::listen() {
  while (const std::optional<Packet> packet = socket_ ? receive_packet(socket_) : std::nullopt) {
    if (packet->fields.empty()) socket_ = {};
    is_serving_ = socket_ && packet->fields.front() == "connected";
    if (!is_serving_) return socket_ ? packet->fields.back() : broker_has_ended;
  }
  return std::nullopt;
}

void RayBroker::dismiss(const JobResult& result, std::string_view output_tail) {
  send_packet(socket_,
              {{"result", result.rank ? std::to_string(*result.rank) : "",
                result.reason.substr(0, most_packet_bytes / 2), std::string(output_tail)}});
  socket_ = {};
  // A broker that is still waiting for the cluster is not listening, so it is killed at once. Ray
  // releases what a dead driver held.
  if (process_)
    wait_for_exit(*process_,
                  Clock::now() + (is_serving_ ? time_to_leave_cluster : Clock::duration()));
}

}  // namespace troupe::launcher
