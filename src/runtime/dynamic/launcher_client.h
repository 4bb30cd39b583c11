// A process's requests to its launcher. One that has none starts an mpirun to serve it.
#pragma once

#include <optional>

#include "bootstrap/bootstrap.h"
#include "runtime/dynamic/socket_waiter.h"
#include "transport/framed_socket.h"

namespace troupe {

// A request that has been made. To destroy it before the answer withdraws the request.
class LauncherCall {
 public:
  explicit LauncherCall(LauncherAnswer answer) : answer_(std::move(answer)) {}
  LauncherCall(const std::string& socket_name, const LauncherRequest& request);

  // So that the waiter wakes when the answer comes.
  void show_to(SocketWaiter& waiter) const;
  // Null until it has come.
  const LauncherAnswer* answer();
  // Throws if the answer is an error.
  const LauncherAnswer& wait(Engine& engine);

 private:
  std::optional<FramedSocket> socket_;
  std::optional<LauncherAnswer> answer_;
  ErrorClass class_of_loss_ = ErrorClass::other;
};

class LauncherClient {
 public:
  explicit LauncherClient(Engine& engine) : engine_(engine) {}

  // Unless this is called, the process has no launcher.
  void use(Bootstrap& launcher) { launcher_ = &launcher; }

  Universe universe() const;
  LauncherCall start(LauncherRequest request);
  LauncherAnswer ask(LauncherRequest request) { return start(std::move(request)).wait(engine_); }

  // For MPI_Finalize. If this process has started an mpirun, its exit waits for that one's jobs.
  void finish();

 private:
  void start_mpirun();

  Engine& engine_;
  Bootstrap* launcher_ = nullptr;
  // Of the mpirun that this process has started:
  pid_t mpirun_ = 0;
  std::string request_socket_;
  std::optional<PrivateDescriptor> input_;
};

}  // namespace troupe
