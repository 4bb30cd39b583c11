#include "runtime/dynamic/launcher_client.h"

#include <fcntl.h>
#include <spawn.h>
#include <sys/wait.h>
#include <unistd.h>

#include <csignal>
#include <cstring>
#include <filesystem>

#include "base/archive.h"
#include "base/backlog.h"
#include "base/loaded_library.h"
#include "topology/cpus.h"

namespace troupe {
namespace {

// python/troupe/ray/_cluster.py sets it.
bool is_in_ray_actor() { return !environment_value("_TROUPE_RAY_CLUSTER").empty(); }

PrivateDescriptor new_unix_socket() {
  PrivateDescriptor made([] { return socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0); });
  check_system_call(made.get(), "create a socket");
  return made;
}

}  // namespace

LauncherCall::LauncherCall(const std::string& socket_name, const LauncherRequest& request) {
  if (request.kind == LauncherRequest::Kind::spawn) class_of_loss_ = ErrorClass::spawn;
  PrivateDescriptor socket = new_unix_socket();
  if (at_abstract_address(socket_name, connect, *socket) != 0 || !is_with_own_user(*socket))
    fail(class_of_loss_, "cannot reach mpirun, which has ended or is in another network namespace");
  socket_.emplace(std::move(socket)).send(to_bytes(request));
}

void LauncherCall::show_to(SocketWaiter& waiter) const {
  if (socket_) waiter.watch(socket_->descriptor());
}

const LauncherAnswer* LauncherCall::answer() {
  if (answer_) return &*answer_;
  socket_->flush();
  const std::optional<std::string> frame = socket_->receive();
  if (!frame && !socket_->has_ended()) return nullptr;
  return &answer_.emplace(from_bytes<LauncherAnswer>(frame.value_or(""))
                              .value_or(LauncherAnswer{class_of_loss_, "mpirun has ended"}));
}

const LauncherAnswer& LauncherCall::wait(Engine& engine) {
  if (answer() == nullptr) {
    SocketWaiter waiter(engine);
    show_to(waiter);
    waiter.wait_until([&] { return answer() != nullptr; });
  }
  if (answer_->error_class != ErrorClass::success) throw Error(answer_->error_class, answer_->text);
  return *answer_;
}

Universe LauncherClient::universe() const {
  if (launcher_ != nullptr) return launcher_->universe();
  if (is_in_ray_actor()) return {};
  const auto cpus = static_cast<int>(allowed_cpus().size());
  return {std::min(cpus, cpu_quota().value_or(cpus)), false};
}

LauncherCall LauncherClient::start(LauncherRequest request) {
  if (launcher_ == nullptr) {
    // An earlier one may have ended at a Ctrl-C that the program has survived.
    if (mpirun_ == 0 || waitpid(mpirun_, nullptr, WNOHANG) != 0) start_mpirun();
    return {request_socket_, request};
  }
  request.rank = launcher_->rank();
  if (launcher_->is_own_launcher()) return {launcher_->universe().request_socket, request};
  const EngineLock::Released released(engine_.progress.lock());
  return LauncherCall(launcher_->ask(request));
}

void LauncherClient::start_mpirun() {
  request_socket_ = fmt::format("troupe-requests-{:016x}", random_number());
  const PrivateDescriptor listener = new_unix_socket();
  check_system_call(at_abstract_address(request_socket_, bind, *listener), "bind a Unix socket");
  check_system_call(listen(listener.get(), longest_backlog), "listen on a socket");
  std::array<int, 2> ends{-1, -1};
  input_.emplace([&] {
    socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends.data());
    return ends[0];
  });
  const Descriptor other_end(check_system_call(ends[1], "create a socket"));

  std::error_code missing;
  const std::filesystem::path core = std::filesystem::canonical(core_library_path(), missing);
  std::string path = core.parent_path().parent_path().parent_path() / "bin/mpirun";
  std::string option = serve_option;
  std::string slots = is_in_ray_actor() ? "--ray" : std::to_string(universe().size);
  const std::array<char*, 4> words{path.data(), option.data(), slots.data(), nullptr};
  posix_spawn_file_actions_t actions;
  posix_spawn_file_actions_init(&actions);
  posix_spawn_file_actions_adddup2(&actions, other_end.get(), STDIN_FILENO);
  posix_spawn_file_actions_adddup2(&actions, listener.get(), serve_descriptor);
  const int error = posix_spawn(&mpirun_, path.c_str(), &actions, nullptr, words.data(), environ);
  posix_spawn_file_actions_destroy(&actions);
  if (error != 0) {
    fail(ErrorClass::spawn, "this process has no launcher, and cannot start {}: {}", path,
         std::strerror(error));
  }
}

// As under mpirun, the children's output then comes before the shell's prompt, and their failure
// is the job's.
void LauncherClient::finish() {
  if (mpirun_ == 0) return;
  on_exit(
      [](int status, void* client) {
        const LauncherClient& self = *static_cast<LauncherClient*>(client);
        if (status != 0 || send(self.input_->get(), "", 1, MSG_NOSIGNAL) != 1) return;
        while (waitpid(self.mpirun_, &status, 0) < 0 && errno == EINTR) continue;
        // glibc runs the remaining handlers, and then exits with the later status.
        if (WIFEXITED(status) && WEXITSTATUS(status) != 0) std::exit(WEXITSTATUS(status));
      },
      this);
}

}  // namespace troupe
