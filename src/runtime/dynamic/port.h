// A port, at which the root of one group waits for the root of another. It is a TCP listener, and
// its name has all that a caller needs: "troupe:SECRET:NUMBER@ADDRESS,ADDRESS".
//
// The kernel queues callers until an accept. The caller shows the secret, the port answers, and the
// caller confirms, so one that has given up meanwhile is passed over.
#pragma once

#include <functional>
#include <optional>
#include <string>

#include "runtime/dynamic/socket_waiter.h"
#include "transport/framed_socket.h"
#include "transport/tcp/options.h"

namespace troupe {

class Port {
 public:
  explicit Port(const tcp::Options& options);

  const std::string& name() const { return name_; }
  // Its callers get an error, and so does an accept in another thread.
  void close() { listener_.reset(); }

  // Waits for a caller, and gives nothing once `should_give_up()`. The waiter then watches the
  // socket.
  std::optional<FramedSocket> accept(SocketWaiter& waiter,
                                     const std::function<bool()>& should_give_up) const;

 private:
  bool admit(FramedSocket& caller, SocketWaiter& waiter) const;

  std::optional<PrivateDescriptor> listener_;
  std::string secret_;
  std::string name_;
};

// Returns once the port's owner has accepted, and the waiter then watches the socket. A time-out of
// zero is none.
FramedSocket call_port(std::string_view name, SocketWaiter& waiter, std::chrono::seconds timeout,
                       std::chrono::seconds silence_limit);

// Fit to print: it leaves out the secret.
std::string describe_port(std::string_view name);

}  // namespace troupe
