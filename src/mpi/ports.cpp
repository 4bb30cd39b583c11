// Connecting processes that are running: ports, their published names, and MPI_Comm_join.
#include <sys/socket.h>

#include "base/text.h"
#include "mpi/entry.h"
#include "mpi/new_communicator.h"
#include "runtime/dynamic/connecting.h"
#include "transport/tcp/sockets.h"

namespace troupe::mpi {
namespace {

std::optional<int> whole_number_hint(MPI_Info info, const char* key, int most) {
  const std::string* text = to_hints(info).find(key);
  if (text == nullptr) return std::nullopt;
  const std::optional<int> number = to_whole_number(trimmed(*text));
  if (!number || *number > most) {
    fail(ErrorClass::info_value,
         "the info key \"{}\" is \"{}\", but must be a whole number from 0 to {}", key,
         printable(*text), most);
  }
  return number;
}

std::chrono::seconds timeout_in(MPI_Info info, int otherwise) {
  return std::chrono::seconds(
      whole_number_hint(info, "timeout", std::numeric_limits<int>::max()).value_or(otherwise));
}

// The room for a port's name differs between ABIs, and a name that is cut short is useless.
void write_port_name(const std::string& name, char* target) {
  if (name.size() >= MPI_MAX_PORT_NAME)
    fail(ErrorClass::port, "the port's name has {} letters, which is too many", name.size());
  write_string(name, target, MPI_MAX_PORT_NAME);
}

std::string to_port_name(const char* name) {
  return std::string(trimmed(to_text(name, "port's name")));
}

auto find_port(Process& process, const char* name) {
  const auto found = process.jobs.ports.find(to_port_name(name));
  if (found != process.jobs.ports.end()) return found;
  fail(ErrorClass::port,
       "the port {} is not open in this process; pass a name that MPI_Open_port gave this rank",
       describe_port(name));
}

void open_port(Call& call, MPI_Info info, char* name) {
  call.process.require_connected();
  output(name, "port's name");
  tcp::Options options = call.process.network().options_for_port(false);
  if (const std::optional<int> number = whole_number_hint(info, "ip_port", UINT16_MAX))
    options.first_port = options.last_port = static_cast<std::uint16_t>(*number);
  if (const std::string* address = to_hints(info).find("ip_address")) {
    options.interfaces = running_interfaces();
    options.interfaces.push_back(loopback());
    const std::string known = describe(options.interfaces);
    std::erase_if(options.interfaces,
                  [&](const Interface& each) { return each.address != trimmed(*address); });
    if (options.interfaces.empty()) {
      fail(ErrorClass::info_value,
           "the info key \"ip_address\" is \"{}\", but must be an address of this host: {}",
           printable(*address), known);
    }
  }
  const auto port = std::make_shared<Port>(options);
  write_port_name(port->name(), name);
  call.process.jobs.ports[port->name()] = port;
}

void close_port(Call& call, const char* name) {
  call.process.jobs.ports.extract(find_port(call.process, name)).mapped()->close();
}

void join_at_root(Call& call, int root, MPI_Comm comm, MPI_Comm* handle, BridgeSide side,
                  const std::function<FramedSocket(SocketWaiter&)>& dial) {
  UserCommunicator& group = call.intracommunicator(comm);
  call.begin_collective(group, true);
  const NewCommunicator created(handle);
  to_index(root, group.group().peers().size(), ErrorClass::root, "root");
  check_same_call(group, root,
                  side == BridgeSide::first ? JoiningCall::accept : JoiningCall::connect);
  created.give(group, join_over_socket(call.process, group, root, side, dial));
}

void accept_at_port(Call& call, const char* name, MPI_Info info, int root, MPI_Comm comm,
                    MPI_Comm* handle) {
  join_at_root(call, root, comm, handle, BridgeSide::first, [&](SocketWaiter& waiter) {
    const std::shared_ptr<Port> port = find_port(call.process, name)->second;
    const std::chrono::seconds timeout = timeout_in(info, 0);
    const Time deadline = timeout.count() > 0 ? waiter.now() + timeout : never;
    std::optional<FramedSocket> caller =
        port->accept(waiter, [&] { return waiter.now() >= deadline; });
    if (!caller) {
      fail(ErrorClass::port, "nobody has connected to the port {} within the timeout of {} s",
           describe_port(name), timeout.count());
    }
    return std::move(*caller);
  });
}

void connect_to_port(Call& call, const char* name, MPI_Info info, int root, MPI_Comm comm,
                     MPI_Comm* handle) {
  join_at_root(call, root, comm, handle, BridgeSide::second, [&](SocketWaiter& waiter) {
    const Settings& settings = call.process.settings();
    return call_port(to_port_name(name), waiter, timeout_in(info, settings.connect_timeout),
                     std::chrono::seconds(settings.silence_limit));
  });
}

void join_by_socket(Call& call, int socket, MPI_Comm* handle) {
  Process& process = call.process;
  process.require_running();
  const NewCommunicator created(handle);
  sockaddr_storage address{};
  socklen_t size = sizeof address;
  if (getpeername(socket, reinterpret_cast<sockaddr*>(&address), &size) != 0)
    fail(ErrorClass::argument, "the descriptor is {}, but must be a connected socket", socket);
  // Not MPI_COMM_SELF, on which another thread may be making a collective call.
  Communicator alone(process.self->world(), process.self->shared_group(),
                     derive_context(random_number(), 0));
  alone.open_record({"MPI_COMM_SELF", alone.shared_group()});
  created.give(join_over_socket(process, alone, 0, BridgeSide::either,
                                [&](SocketWaiter& waiter) {
                                  waiter.watch(socket);
                                  return FramedSocket(socket);
                                }),
               *process.default_error_target->error_handler, {});
}

std::string to_service(Call& call, const char* service) {
  call.process.require_connected();
  return std::string(to_text(service, "service's name"));
}

void publish_name(Call& call, const char* service, MPI_Info /*info*/, const char* port) {
  JoinedJobs& jobs = call.process.jobs;
  jobs.names.publish(jobs.launcher, call.process.settings().name_folder, to_service(call, service),
                     to_port_name(port));
}

void unpublish_name(Call& call, const char* service, MPI_Info /*info*/, const char* port) {
  JoinedJobs& jobs = call.process.jobs;
  jobs.names.unpublish(jobs.launcher, call.process.settings().name_folder,
                       to_service(call, service), to_port_name(port));
}

void look_up_name(Call& call, const char* service, MPI_Info /*info*/, char* port) {
  write_port_name(
      PublishedNames::look_up(call.process.jobs.launcher, call.process.settings().name_folder,
                              to_service(call, service)),
      port);
}

}  // namespace

TROUPE_ENTRY(MPI_Open_port, 2, open_port);
TROUPE_ENTRY(MPI_Close_port, 1, close_port);
TROUPE_ENTRY(MPI_Comm_accept, 5, accept_at_port);
TROUPE_ENTRY(MPI_Comm_connect, 5, connect_to_port);
TROUPE_ENTRY(MPI_Comm_join, 2, join_by_socket);
TROUPE_ENTRY(MPI_Publish_name, 3, publish_name);
TROUPE_ENTRY(MPI_Unpublish_name, 3, unpublish_name);
TROUPE_ENTRY(MPI_Lookup_name, 3, look_up_name);

}  // namespace troupe::mpi
