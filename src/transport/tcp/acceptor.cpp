#include "transport/tcp/acceptor.h"

#include <algorithm>
#include <cerrno>

#include "base/error.h"
#include "base/log.h"
#include "transport/tcp/sockets.h"

namespace troupe::tcp {
namespace {

// The kernel holds back a caller until it speaks, unless its queue is full.
constexpr std::size_t most_silent_callers = 8;
constexpr int most_calls_at_once = 64;

bool is_lack_of_room(int error_number) {
  return error_number == EMFILE || error_number == ENFILE || error_number == ENOBUFS ||
         error_number == ENOMEM;
}

}  // namespace

Acceptor::Acceptor(Peers& peers, SocketSet& sockets, const Options& options, Admit admit)
    : peers_(peers), sockets_(sockets), admit_(std::move(admit)), listener_(options.listen()) {
  sockets_.add(listener_.get(), EPOLLIN);
}

std::uint16_t Acceptor::port() const { return local_address_of(listener_.get()).port; }

bool Acceptor::attend(int socket) {
  if (socket == listener_.get()) {
    accept_waiting();
    return true;
  }
  const auto found = std::ranges::find(silent_, socket, &PrivateDescriptor::get);
  if (found == silent_.end()) return false;
  sockets_.remove(socket);
  PrivateDescriptor caller = std::move(*found);
  silent_.erase(found);
  hear(std::move(caller));
  return true;
}

void Acceptor::accept_waiting() {
  // With no descriptor to spare, accept fails even if nobody is calling.
  pollfd waiting{.fd = listener_.get(), .events = POLLIN};
  for (int count = 0; count < most_calls_at_once && poll(&waiting, 1, 0) > 0; ++count) {
    PrivateDescriptor socket(
        [&] { return accept4(listener_.get(), nullptr, nullptr, SOCK_CLOEXEC | SOCK_NONBLOCK); });
    if (*socket) {
      hear(std::move(socket));
    } else if (is_lack_of_room(errno)) {
      fail_system_call("accept a TCP connection");
    }
  }
}

// A peer writes its Hello at one go, so it arrives whole. One that is turned away calls again.
void Acceptor::hear(PrivateDescriptor socket) {
  Hello hello;
  const ssize_t count = recv(socket.get(), &hello, sizeof hello, 0);
  if (count < 0 && errno == EAGAIN) {
    sockets_.add(socket.get(), EPOLLIN);
    silent_.push_back(std::move(socket));
    if (silent_.size() <= most_silent_callers) return;
    sockets_.remove(silent_.front().get());
    return silent_.pop_front();
  }
  if (count <= 0) return;  // A peer that has had an answer at another of our addresses.
  const bool has_secret = count == sizeof hello && hello.secret == peers_.own_card().secret;
  const std::optional<PeerId> peer = has_secret ? peers_.find_or_admit(hello.name) : std::nullopt;
  if (peer) return admit_({*peer, hello, std::move(socket)});
  log_refusal("a connection to this rank's TCP port", "it is not from a member of this world");
}

}  // namespace troupe::tcp
