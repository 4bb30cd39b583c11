#include "launcher/ray_broker.h"

#include <fcntl.h>
#include <fmt/format.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <unistd.h>

#include <cerrno>
#include <cstring>

#include "base/error.h"
#include "base/settings.h"
#include "launcher/processes.h"
#include "launcher/program.h"

namespace troupe::launcher {
namespace {

using namespace std::chrono_literals;

constexpr auto time_to_leave_cluster = 10s;
constexpr std::size_t most_message_bytes = 128 << 10;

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

struct Message {
  std::vector<std::string> fields;  // None at the end of the stream.
  Descriptor descriptor;
};

std::optional<Message> receive(const Descriptor& socket) {
  std::array<char, most_message_bytes> bytes;
  iovec room{bytes.data(), bytes.size()};
  alignas(cmsghdr) std::array<char, CMSG_SPACE(sizeof(int))> control{};
  msghdr header{.msg_iov = &room,
                .msg_iovlen = 1,
                .msg_control = control.data(),
                .msg_controllen = control.size()};
  const ssize_t count = recvmsg(socket.get(), &header, MSG_DONTWAIT | MSG_CMSG_CLOEXEC);
  // ECONNRESET only means that our request was never read, and arrives before the broker's reason.
  if (count < 0 && (errno == EAGAIN || errno == EINTR || errno == ECONNRESET)) return std::nullopt;
  Message message;
  if (count <= 0) return message;
  if (const cmsghdr* rights = CMSG_FIRSTHDR(&header)) {
    int number = -1;
    std::memcpy(&number, CMSG_DATA(rights), sizeof number);
    message.descriptor = Descriptor(number);
  }
  message.fields.emplace_back();
  for (const char letter : std::string_view(bytes.data(), static_cast<std::size_t>(count))) {
    if (letter == '\0') {
      message.fields.emplace_back();
    } else {
      message.fields.back() += letter;
    }
  }
  return message;
}

}  // namespace

RayBroker::RayBroker(const Options& options) : program_count_(options.job.programs.size()) {
  const RayRequest& request = options.ray;
  if (request.broker) {
    socket_ = Descriptor(*request.broker);
    // Die with the broker. If it has forked, the socket would stay open after its death.
    prctl(PR_SET_PDEATHSIG, SIGKILL);
  } else {
    start();
  }
  for (const ProgramRequest& program_request : options.mapping.program_requests)
    missing_slots_ += static_cast<std::size_t>(program_request.rank_count);
  std::vector<std::string> fields{
      "request",
      std::to_string(missing_slots_),
      fmt::to_string(request.cpus_per_rank.value()),
      std::to_string(options.job.gpus_per_rank),
      request.spreads.value() ? "spread" : "pack",
      request.seconds_to_wait ? fmt::to_string(*request.seconds_to_wait) : ""};
  for (const Program& program : options.job.programs) {
    const auto search_path = program.settings.find("PATH");
    fields.insert(fields.end(), {program.command.front(), program.folder,
                                 search_path == program.settings.end() ? "" : search_path->second});
  }
  send(fields);
}

void RayBroker::start() {
  std::array<int, 2> ends{};
  check_system_call(socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends.data()),
                    "create a socket");
  socket_ = Descriptor(ends[0]);
  const Descriptor other_end(ends[1]);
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

// If the broker has gone, `listen` will say so.
void RayBroker::send(const std::vector<std::string>& fields) {
  const std::string bytes = fmt::format("{}", fmt::join(fields, std::string_view("\0", 1)));
  if (socket_ && !write_all(socket_.get(), bytes) && errno != EPIPE && errno != ECONNRESET)
    fail_system_call("write to the Python process that talks to Ray");
}

std::optional<std::string> RayBroker::listen(std::vector<Link>& links) {
  while (socket_) {
    std::optional<Message> message = receive(socket_);
    if (!message) break;
    if (message->fields.empty()) {
      socket_ = {};
      return "the Python process that connects mpirun to Ray has ended";
    }
    if (message->fields.front() == "error") return message->fields.back();
    links.push_back(add_node(message->fields, std::move(message->descriptor)));
  }
  return std::nullopt;
}

Link RayBroker::add_node(const std::vector<std::string>& fields, Descriptor channel) {
  const std::size_t first_slot = 2 + program_count_;
  if (fields.front() != "node" || !channel || fields.size() <= first_slot ||
      fields.size() - first_slot > missing_slots_) {
    fail(ErrorClass::other,
         "cannot understand Troupe's Python package; install version " TROUPE_VERSION " of it");
  }
  const auto slots = fields.begin() + static_cast<std::ptrdiff_t>(first_slot);
  nodes_.push_back({fields[1], {fields.begin() + 2, slots}, {slots, fields.end()}});
  missing_slots_ -= nodes_.back().gpus.size();
  make_room_for_descriptors(2 * nodes_.size(), fmt::format("{} nodes", nodes_.size()));
  Descriptor twin(check_system_call(fcntl(channel.get(), F_DUPFD_CLOEXEC, 0), "copy a socket"));
  return {fields[1], "Ray", std::nullopt, Channel(std::move(channel), std::move(twin))};
}

Assignment RayBroker::assign_ranks(const Mapping& mapping) const {
  Assignment assignment;
  std::vector<int> slots;
  for (const Node& node : nodes_) {
    assignment.nodes.push_back(node.name);
    slots.push_back(static_cast<int>(node.gpus.size()));
  }
  assignment.locations = locate_ranks(mapping, std::move(slots));
  return assignment;
}

Job RayBroker::job_for(int node, Job job) const {
  const Node& given = nodes_.at(static_cast<std::size_t>(node));
  for (std::size_t index = 0; index < program_count_; ++index)
    job.programs[index].copy = given.copies[index];
  job.reserved_gpus = given.gpus;
  return job;
}

void RayBroker::dismiss(const JobResult& result, std::string_view output_tail) {
  send({"result", result.rank ? std::to_string(*result.rank) : "",
        result.reason.substr(0, most_message_bytes / 2), std::string(output_tail)});
  socket_ = {};
  if (!process_) return;
  // A broker that is still waiting for the cluster is not listening, so it is killed at once. Ray
  // releases what a dead driver held.
  wait_for_exit(*process_, Clock::now() + (has_all_nodes() ? time_to_leave_cluster : 0s));
}

}  // namespace troupe::launcher
