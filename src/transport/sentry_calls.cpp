#include "transport/sentry_calls.h"

#include <poll.h>

#include <array>
#include <chrono>

#include "base/archive.h"
#include "base/system.h"
#include "transport/sentry_protocol.h"

namespace troupe {
namespace {

constexpr std::chrono::milliseconds time_to_answer{600};

// Empty if nobody listens.
Descriptor call(const Card& card, int role, const std::string& more = "") {
  Descriptor connection(check_system_call(
      socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0), "create a socket"));
  const std::string bytes = to_bytes(to_bytes(sentry::Hello{card.secret, role})) + more;
  if (at_abstract_address(sentry::local_name(card), connect, connection) != 0 ||
      !is_with_own_user(connection) ||
      send(connection.get(), bytes.data(), bytes.size(), MSG_NOSIGNAL) < 0)
    return {};
  return connection;
}

std::string read_frame(const Descriptor& connection,
                       std::chrono::steady_clock::time_point deadline) {
  std::array<char, 4096> chunk{};
  for (std::string bytes;;) {
    if (std::optional<std::string> frame = from_bytes<std::string>(bytes)) return *frame;
    const auto left =
        std::chrono::ceil<std::chrono::milliseconds>(deadline - std::chrono::steady_clock::now());
    pollfd event{.fd = connection.get(), .events = POLLIN};
    poll(&event, 1, std::max(static_cast<int>(left.count()), 0));
    const ssize_t count = recv(connection.get(), chunk.data(), chunk.size(), 0);
    if (count <= 0) return "";
    bytes.append(chunk.data(), static_cast<std::size_t>(count));
  }
}

}  // namespace

Answers ask_sentries(const std::map<int, Card>& cards) {
  std::map<int, Descriptor> connections;
  for (const auto& [rank, card] : cards) connections[rank] = call(card, sentry::asker);
  const auto deadline = std::chrono::steady_clock::now() + time_to_answer;
  Answers answers;
  for (const auto& [rank, connection] : connections) {
    if (connection) answers[rank] = read_frame(connection, deadline);
  }
  return answers;
}

void tell_sentry(const Card& card, const Failure& failure) {
  call(card, sentry::teller, to_bytes(to_bytes(failure)));
}

}  // namespace troupe
