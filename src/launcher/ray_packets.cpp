#include "launcher/ray_packets.h"

#include <fmt/format.h>
#include <sys/socket.h>

#include <cerrno>
#include <cstring>

#include "base/error.h"

namespace troupe::launcher {

std::array<Descriptor, 2> packet_sockets() {
  std::array<int, 2> ends{};
  check_system_call(socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends.data()),
                    "create a socket");
  return {Descriptor(ends[0]), Descriptor(ends[1])};
}

void send_packet(const Descriptor& socket, const Packet& packet) {
  if (!socket) return;
  std::string bytes = fmt::format("{}", fmt::join(packet.fields, std::string_view("\0", 1)));
  iovec content{bytes.data(), bytes.size()};
  alignas(cmsghdr) std::array<char, CMSG_SPACE(sizeof(int))> control{};
  msghdr header{.msg_iov = &content, .msg_iovlen = 1};
  if (const int number = packet.descriptor.get(); number >= 0) {
    header.msg_control = control.data();
    header.msg_controllen = control.size();
    cmsghdr* rights = CMSG_FIRSTHDR(&header);
    *rights = {
        .cmsg_len = CMSG_LEN(sizeof number), .cmsg_level = SOL_SOCKET, .cmsg_type = SCM_RIGHTS};
    std::memcpy(CMSG_DATA(rights), &number, sizeof number);
  }
  if (sendmsg(socket.get(), &header, MSG_NOSIGNAL) < 0 && errno != EPIPE && errno != ECONNRESET)
    fail_system_call("write to the Python process that talks to Ray");
}

std::optional<Packet> receive_packet(const Descriptor& socket) {
  std::array<char, most_packet_bytes> bytes;
  iovec room{bytes.data(), bytes.size()};
  alignas(cmsghdr) std::array<char, CMSG_SPACE(sizeof(int))> control{};
  msghdr header{.msg_iov = &room,
                .msg_iovlen = 1,
                .msg_control = control.data(),
                .msg_controllen = control.size()};
  const ssize_t count = recvmsg(socket.get(), &header, MSG_DONTWAIT | MSG_CMSG_CLOEXEC);
  // ECONNRESET only means that our request was never read, and arrives before the broker's reason.
  if (count < 0 && errno == ECONNRESET) return receive_packet(socket);
  if (count < 0 && (errno == EAGAIN || errno == EINTR)) return std::nullopt;
  Packet packet;
  if (count <= 0) return packet;
  if (const cmsghdr* rights = CMSG_FIRSTHDR(&header)) {
    int number = -1;
    std::memcpy(&number, CMSG_DATA(rights), sizeof number);
    packet.descriptor = Descriptor(number);
  }
  packet.fields.emplace_back();
  for (const char letter : std::string_view(bytes.data(), static_cast<std::size_t>(count))) {
    if (letter == '\0') {
      packet.fields.emplace_back();
    } else {
      packet.fields.back() += letter;
    }
  }
  return packet;
}

}  // namespace troupe::launcher
