#include "transport/shm/handshake.h"

#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

#include <array>
#include <cerrno>
#include <charconv>
#include <cstring>

#include "base/backlog.h"
#include "base/error.h"
#include "base/log.h"
#include "bootstrap/card.h"
#include "transport/local_sockets.h"
#include "transport/shm/mapping.h"
#include "transport/shm/ring.h"

namespace troupe::shm {
namespace {

constexpr int socket_flags = SOCK_CLOEXEC | SOCK_NONBLOCK;

Descriptor new_socket() {
  return Descriptor(
      check_system_call(socket(AF_UNIX, SOCK_STREAM | socket_flags, 0), "create a Unix socket"));
}

std::string socket_name_of(std::uint64_t identity) {
  return fmt::format("troupe-{:016x}", identity);
}

// A caller's address is "troupe <protocol> <writer's name or probe> <random>".
constexpr std::string_view caller_prefix = "troupe ";
constexpr std::string_view probe = "probe";

Descriptor new_caller(std::string_view name) {
  Descriptor caller = new_socket();
  const std::string address =
      fmt::format("{}{} {} {:x}", caller_prefix, protocol_tag, name, random_number());
  check_system_call(at_abstract_address(address, bind, caller), "bind a Unix socket");
  return caller;
}

// Returns 0 or an error number. Once a process has gone, anybody can take its address.
int dial(std::uint64_t identity, const Descriptor& caller) {
  if (connect_locally(socket_name_of(identity), caller) != 0) return errno;
  if (is_with_own_user(caller)) return 0;
  log_refusal("a socket at a peer's address", "it belongs to another user");
  return ECONNREFUSED;
}

// The reader's secret and some descriptors, in the form that sendmsg and recvmsg take.
template <std::size_t count>
struct Packet {
  using Attached = std::array<int, count>;

  void attach(const Attached& attached) {
    cmsghdr* rights = CMSG_FIRSTHDR(&message);
    rights->cmsg_len = CMSG_LEN(sizeof attached);
    rights->cmsg_level = SOL_SOCKET;
    rights->cmsg_type = SCM_RIGHTS;
    std::memcpy(CMSG_DATA(rights), attached.data(), sizeof attached);
  }
  // Those that did not come are -1.
  Attached detach() {
    Attached attached;
    attached.fill(-1);
    const cmsghdr* rights = CMSG_FIRSTHDR(&message);
    if (rights != nullptr && rights->cmsg_type == SCM_RIGHTS)
      std::memcpy(attached.data(), CMSG_DATA(rights), rights->cmsg_len - CMSG_LEN(0));
    return attached;
  }
  // The kernel drops the descriptors that do not fit under the limit.
  void require_room_for(const Descriptor& last) const {
    if ((message.msg_flags & MSG_CTRUNC) == 0 || last) return;
    errno = EMFILE;
    fail_system_call("receive shared memory from a peer");
  }

  std::uint64_t secret = 0;
  iovec data{&secret, sizeof secret};
  alignas(cmsghdr) std::array<char, CMSG_SPACE(sizeof(Attached))> control{};
  msghdr message{.msg_iov = &data,
                 .msg_iovlen = 1,
                 .msg_control = control.data(),
                 .msg_controllen = CMSG_LEN(sizeof(Attached))};
};

}  // namespace

Descriptor listen_as(std::uint64_t identity, bool is_file) {
  Descriptor listener = new_socket();
  check_system_call(bind_locally(socket_name_of(identity), listener, is_file),
                    "bind a Unix socket");
  check_system_call(listen(listener.get(), longest_backlog), "listen on a Unix socket");
  return listener;
}

bool is_listening(std::uint64_t identity) {
  return dial(identity, new_caller(probe)) != ECONNREFUSED;
}

std::optional<Descriptor> send_handshake(std::uint64_t identity, const Handshake& handshake,
                                         const Descriptor& ring, const Descriptor& segment,
                                         const Descriptor& heap) {
  Packet<3> packet{.secret = handshake.reader_secret};
  packet.attach({ring.get(), segment.get(), heap.get()});
  Descriptor connection = new_caller(std::to_string(handshake.writer_name));
  errno = dial(identity, connection);
  if (errno == 0 && sendmsg(connection.get(), &packet.message, MSG_NOSIGNAL) >= 0)
    return connection;
  if (errno == EAGAIN || errno == ETOOMANYREFS) return Descriptor();
  if (errno == ECONNREFUSED || errno == EPIPE) return std::nullopt;
  fail_system_call("connect to a peer on this node");
}

std::nullopt_t refuse(std::string_view why) {
  log_refusal("a connection for shared memory", why);
  return std::nullopt;
}

std::optional<Caller> accept_caller(const Descriptor& listener) {
  sockaddr_un address{};
  socklen_t size = sizeof address;
  Descriptor connection(
      accept4(listener.get(), reinterpret_cast<sockaddr*>(&address), &size, socket_flags));
  if (!connection && (errno == EAGAIN || errno == ECONNABORTED)) return std::nullopt;
  check_system_call(connection.get(), "accept a peer on this node");
  if (!is_with_own_user(connection)) return refuse("it is from another user");

  std::string_view rest(address.sun_path + 1, sizeof address.sun_path - 1);
  const auto skip = [&](std::string_view words) {
    const bool are_next = rest.starts_with(words);
    if (are_next) rest.remove_prefix(words.size());
    return are_next;
  };
  if (!skip(caller_prefix)) return refuse("it is not from Troupe");
  if (!skip(protocol_tag) || !skip(" ")) return refuse("it is from another version of Troupe");
  if (skip(probe)) return std::nullopt;
  std::uint64_t name = 0;
  if (std::from_chars(rest.begin(), rest.end(), name).ec != std::errc())
    return refuse("it is not from Troupe");
  return Caller{std::move(connection), name};
}

std::optional<SharedFiles> read_handshake(const Descriptor& connection, std::uint64_t secret) {
  Packet<3> packet;
  const ssize_t size = recvmsg(connection.get(), &packet.message, MSG_CMSG_CLOEXEC);
  if (size == 0)
    return std::nullopt;  // A writer that could not send just now, and will call again.
  if (size < 0) return refuse("it has said nothing");
  const std::array attached = packet.detach();
  SharedFiles files{Descriptor(attached[0]), Descriptor(attached[1]), Descriptor(attached[2])};
  if (size != sizeof secret || packet.secret != secret)
    return refuse("it does not know the secret");
  packet.require_room_for(files.heap);
  if (!is_safe_to_map(files.ring, sizeof(Ring)) ||
      !is_safe_to_map(files.segment, sizeof(Segment)) || !is_safe_to_map(files.heap, std::nullopt))
    return refuse("its memory is missing, unsealed or of the wrong size");
  return files;
}

void leave_memory(std::uint64_t identity, std::uint64_t secret, const Descriptor& memory) {
  Packet<1> packet{.secret = secret};
  packet.attach({memory.get()});
  const Descriptor connection = new_socket();
  errno = dial(identity, connection);
  if (errno != 0 || sendmsg(connection.get(), &packet.message, MSG_NOSIGNAL) < 0)
    fail_system_call("hand shared memory to a peer on this node");
}

Descriptor collect_memory(const Descriptor& listener, std::uint64_t secret, std::size_t bytes) {
  for (;;) {
    const Descriptor connection(
        check_system_call(accept4(listener.get(), nullptr, nullptr, socket_flags),
                          "receive shared memory from a peer"));
    Packet<1> packet;
    if (is_with_own_user(connection) &&
        recvmsg(connection.get(), &packet.message, MSG_CMSG_CLOEXEC) > 0) {
      Descriptor memory(packet.detach()[0]);
      packet.require_room_for(memory);
      if (packet.secret == secret && is_safe_to_map(memory, bytes)) return memory;
    }
    refuse("it has not brought the memory that was expected");
  }
}

}  // namespace troupe::shm
