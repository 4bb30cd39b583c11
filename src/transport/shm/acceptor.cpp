#include "transport/shm/acceptor.h"

#include <sys/epoll.h>

#include <algorithm>

#include "transport/local_sockets.h"

namespace troupe::shm {
namespace {

constexpr std::ptrdiff_t most_unknown_callers = 64;

}  // namespace

Acceptor::Acceptor(Peers& peers, SocketSet& sockets)
    : peers_(peers), sockets_(sockets), listener_(listen_as(peers.own_card().identity)) {
  set_paused(false);
}

Acceptor::~Acceptor() { remove_socket_file(listener_); }

void Acceptor::listen_in_folder() {
  set_paused(true);
  listener_ = listen_as(peers_.own_card().identity, true);
  set_paused(false);
}

void Acceptor::set_paused(bool is_paused) {
  if (is_paused == is_paused_) return;
  is_paused ? sockets_.remove(listener_.get()) : sockets_.add(listener_.get(), EPOLLIN);
  is_paused_ = is_paused;
}

// One caller waits in each peer's name, and a few in others, which bounds what silent ones can
// hold.
bool Acceptor::attend(int socket, const Accept& accept) {
  if (socket != listener_.get()) {
    const auto found =
        std::ranges::find(callers_, socket, [](auto& entry) { return entry.second.get(); });
    if (found == callers_.end()) return false;
    read_handshake_of(found->first, accept);
    return true;
  }
  std::optional<Caller> caller = accept_caller(listener_);
  if (!caller) return true;
  if (!peers_.find(caller->name)) {
    if (!peers_.expects_newcomers) {
      refuse("it is not from a member of this world");
      return true;
    }
    const auto is_unknown = [&](const auto& entry) { return !peers_.find(entry.first); };
    if (std::ranges::count_if(callers_, is_unknown) >= most_unknown_callers)
      read_handshake_of(std::ranges::find_if(callers_, is_unknown)->first, accept);
  }
  if (callers_.contains(caller->name)) read_handshake_of(caller->name, accept);
  sockets_.add(caller->connection.get(), EPOLLIN);
  callers_.emplace(caller->name, std::move(caller->connection));
  return true;
}

void Acceptor::read_handshake_of(std::uint64_t name, const Accept& accept) {
  Descriptor connection = std::move(callers_.extract(name).mapped());
  sockets_.remove(connection.get());
  const std::optional<SharedFiles> files = read_handshake(connection, peers_.own_card().secret);
  const std::optional<PeerId> peer = files ? peers_.find_or_admit(name) : std::nullopt;
  if (peer) accept(*peer, std::move(connection), *files);
}

}  // namespace troupe::shm
