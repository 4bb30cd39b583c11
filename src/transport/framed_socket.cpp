#include "transport/framed_socket.h"

#include <algorithm>
#include <array>
#include <cerrno>

#include "base/archive.h"

namespace troupe {

void FramedSocket::send(const std::string& frame) {
  archive::write(unsent_, frame);
  flush();
}

// If the other end has gone, reading will tell, after whatever it said last.
bool FramedSocket::flush() {
  while (!unsent_.empty()) {
    const ssize_t count =
        ::send(number_, unsent_.data(), unsent_.size(), MSG_DONTWAIT | MSG_NOSIGNAL);
    if (count < 0 && errno == EAGAIN) return false;
    unsent_.erase(0, count < 0 ? unsent_.size() : static_cast<std::size_t>(count));
  }
  return true;
}

bool FramedSocket::read_up_to(std::size_t bytes) {
  std::array<char, 16384> chunk;  // NOLINT(*-member-init)
  while (received_.size() < bytes && !has_ended_) {
    const ssize_t count =
        recv(number_, chunk.data(), std::min(chunk.size(), bytes - received_.size()), MSG_DONTWAIT);
    if (count < 0 && errno == EAGAIN) break;
    has_ended_ = count <= 0;
    if (count > 0) received_.append(chunk.data(), static_cast<std::size_t>(count));
  }
  return received_.size() >= bytes;
}

std::optional<std::string> FramedSocket::receive(std::size_t most_bytes) {
  constexpr std::size_t header_bytes = sizeof(std::uint32_t);
  if (!read_up_to(header_bytes)) return std::nullopt;
  const std::size_t bytes = from_bytes<std::uint32_t>(received_.substr(0, header_bytes)).value();
  has_ended_ |= bytes > most_bytes;
  if (!read_up_to(header_bytes + bytes)) return std::nullopt;
  return std::exchange(received_, {}).substr(header_bytes);
}

}  // namespace troupe
