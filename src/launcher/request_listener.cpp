#include "launcher/request_listener.h"

#include <fcntl.h>

#include "base/backlog.h"
#include "base/error.h"
#include "base/log.h"
#include "launcher/message_check.h"
#include "launcher/processes.h"

namespace troupe::launcher {

RequestListener::RequestListener()
    : name_(fmt::format("troupe-requests-{:016x}", random_number())),
      listener_(
          check_system_call(socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0), "create a socket")) {
  check_system_call(at_abstract_address(name_, bind, listener_), "bind a Unix socket");
  check_system_call(listen(listener_.get(), longest_backlog), "listen on a socket");
  watch_listener();
}

RequestListener::RequestListener(Descriptor listener) : listener_(std::move(listener)) {
  fcntl(listener_.get(), F_SETFD, FD_CLOEXEC);
  watch_listener();
}

void RequestListener::watch_listener() {
  make_non_blocking(listener_);
  sockets_.add(listener_.get(), EPOLLIN);
}

void RequestListener::accept_callers() {
  for (;;) {
    PrivateDescriptor socket(
        [&] { return accept4(listener_.get(), nullptr, nullptr, SOCK_CLOEXEC); });
    if (!*socket && (errno == EAGAIN || errno == ECONNABORTED)) return;
    check_system_call(socket.get(), "accept a rank's request");
    if (!is_with_own_user(*socket)) {
      log_refusal("a request to mpirun", "it is from another user");
      continue;
    }
    sockets_.add(socket.get(), EPOLLIN);
    callers_.emplace(++caller_count_, Caller{FramedSocket(std::move(socket))});
  }
}

std::vector<AgentMessage> RequestListener::take_messages() {
  accept_callers();
  std::vector<AgentMessage> messages;
  std::vector<int> ended;
  for (auto& [number, caller] : callers_) {
    std::optional<std::string> request = caller.socket.receive();
    if (request && !caller.has_asked && is_valid_request(*request)) {
      caller.has_asked = true;
      messages.push_back({AgentMessage::Kind::request, 0, number, std::move(*request)});
    } else if (request || caller.socket.has_ended()) {
      if (caller.has_asked) messages.push_back({AgentMessage::Kind::withdrawal, 0, number});
      ended.push_back(number);
    }
  }
  for (const int number : ended) hang_up(number);
  return messages;
}

// An answer is far smaller than a socket's buffer, so it is written at once.
void RequestListener::answer(int number, const std::string& bytes) {
  if (!callers_.contains(number)) return;
  callers_.at(number).socket.send(bytes);
  hang_up(number);
}

void RequestListener::hang_up(int number) {
  sockets_.remove(callers_.extract(number).mapped().socket.descriptor());
}

}  // namespace troupe::launcher
