#include "transport/detector/queries.h"

#include <poll.h>
#include <sys/socket.h>

#include <array>

#include "base/archive.h"
#include "base/clock.h"
#include "base/system.h"
#include "transport/detector/frames.h"

namespace troupe {
namespace {

constexpr std::chrono::milliseconds time_to_answer{600};

// Empty if nobody listens.
Descriptor call_detector(const Card& card, const detector::Frame& frame) {
  Descriptor connection(check_system_call(
      socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0), "create a socket"));
  const std::string bytes =
      to_bytes(to_bytes(detector::Hello{card.secret})) + to_bytes(to_bytes(frame));
  if (at_abstract_address(detector::local_name(card), connect, connection) != 0 ||
      !is_with_own_user(connection) ||
      send(connection.get(), bytes.data(), bytes.size(), MSG_NOSIGNAL) < 0)
    return {};
  return connection;
}

std::optional<detector::Frame> read_frame(const Descriptor& connection, Time deadline) {
  std::array<char, 4096> chunk{};
  for (std::string bytes;;) {
    if (const auto frame = from_bytes<std::string>(bytes))
      return from_bytes<detector::Frame>(*frame);
    pollfd event{.fd = connection.get(), .events = POLLIN};
    Clock::steady().sleep({&event, 1}, deadline);
    const ssize_t count = recv(connection.get(), chunk.data(), chunk.size(), 0);
    if (count <= 0) return std::nullopt;
    bytes.append(chunk.data(), static_cast<std::size_t>(count));
  }
}

}  // namespace

Answers query_members(const std::map<int, Card>& cards) {
  std::map<int, Descriptor> connections;
  for (const auto& [rank, card] : cards)
    connections[rank] = call_detector(card, {detector::Frame::query, card.world_number});
  const Time deadline = Clock::steady().now() + time_to_answer;
  Answers answers;
  for (const auto& [rank, connection] : connections) {
    if (!connection) continue;
    const std::optional<detector::Frame> frame = read_frame(connection, deadline);
    if (!frame || frame->kind == detector::Frame::answer)
      answers[rank] = frame ? frame->failure.text : "";
  }
  return answers;
}

void tell_member(const Card& card, const Failure& failure) {
  call_detector(card, {.world = card.world_number, .failure = failure});
}

}  // namespace troupe
