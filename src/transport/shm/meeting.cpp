#include "transport/shm/meeting.h"

#include <sys/socket.h>
#include <unistd.h>

#include <array>
#include <cerrno>
#include <cstring>

#include "base/error.h"

namespace troupe::shm {
namespace {

constexpr int socket_flags = SOCK_CLOEXEC | SOCK_NONBLOCK;

Descriptor new_socket() {
  return Descriptor(
      check_system_call(socket(AF_UNIX, SOCK_STREAM | socket_flags, 0), "create a Unix socket"));
}

int at_address(std::uint64_t identity, decltype(connect) call, const Descriptor& socket) {
  return at_abstract_address(fmt::format("troupe-{:016x}", identity), call, socket);
}

// A greeting and two descriptors, in the form that sendmsg and recvmsg take.
struct Parcel {
  using Attached = std::array<int, 2>;

  Greeting greeting{};
  iovec data{&greeting, sizeof greeting};
  alignas(cmsghdr) std::array<char, CMSG_SPACE(sizeof(Attached))> control{};
  msghdr message{.msg_iov = &data,
                 .msg_iovlen = 1,
                 .msg_control = control.data(),
                 .msg_controllen = control.size()};
};

}  // namespace

Descriptor listen_as(std::uint64_t identity) {
  Descriptor listener = new_socket();
  check_system_call(at_address(identity, bind, listener), "bind a Unix socket");
  check_system_call(listen(listener.get(), SOMAXCONN), "listen on a Unix socket");
  return listener;
}

bool is_listening(std::uint64_t identity) {
  return at_address(identity, connect, new_socket()) == 0 || errno != ECONNREFUSED;
}

std::optional<Descriptor> greet(std::uint64_t identity, const Greeting& greeting,
                                const Descriptor& ring, const Descriptor& slots) {
  Parcel parcel{.greeting = greeting};
  const Parcel::Attached attached{ring.get(), slots.get()};
  cmsghdr* rights = CMSG_FIRSTHDR(&parcel.message);
  rights->cmsg_len = CMSG_LEN(sizeof attached);
  rights->cmsg_level = SOL_SOCKET;
  rights->cmsg_type = SCM_RIGHTS;
  std::memcpy(CMSG_DATA(rights), attached.data(), sizeof attached);

  Descriptor connection = new_socket();
  if (at_address(identity, connect, connection) == 0 &&
      sendmsg(connection.get(), &parcel.message, MSG_NOSIGNAL) >= 0) {
    return connection;
  }
  if (errno == EAGAIN || errno == ETOOMANYREFS) return Descriptor();
  if (errno == ECONNREFUSED || errno == EPIPE) return std::nullopt;
  fail_system_call("connect to a peer on this node");
}

Descriptor accept_visitor(const Descriptor& listener) {
  for (;;) {
    Descriptor connection(accept4(listener.get(), nullptr, nullptr, socket_flags));
    if (!connection && errno == EAGAIN) return {};
    check_system_call(connection.get(), "accept a peer on this node");
    // An abstract socket has no permissions of its own.
    ucred visitor{};
    socklen_t size = sizeof visitor;
    const bool known = getsockopt(connection.get(), SOL_SOCKET, SO_PEERCRED, &visitor, &size) == 0;
    if (known && visitor.uid == geteuid()) return connection;
  }
}

std::optional<Visit> read_greeting(const Descriptor& connection) {
  Parcel parcel;
  const ssize_t size = recvmsg(connection.get(), &parcel.message, MSG_CMSG_CLOEXEC);
  if (size <= 0) return std::nullopt;
  Parcel::Attached attached{-1, -1};
  const cmsghdr* rights = CMSG_FIRSTHDR(&parcel.message);
  if (rights != nullptr && rights->cmsg_type == SCM_RIGHTS) {
    std::memcpy(attached.data(), CMSG_DATA(rights), rights->cmsg_len - CMSG_LEN(0));
  }
  Visit visit{parcel.greeting, Descriptor(attached[0]), Descriptor(attached[1])};
  if ((parcel.message.msg_flags & MSG_CTRUNC) != 0 && !visit.slots) {
    errno = EMFILE;  // The kernel drops the descriptors that do not fit under the limit.
    fail_system_call("receive shared memory from a peer");
  }
  if (size != sizeof(Greeting) || !visit.slots) return std::nullopt;
  return visit;
}

}  // namespace troupe::shm
