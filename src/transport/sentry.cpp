#include "transport/sentry.h"

#include <netdb.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <sys/epoll.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <climits>
#include <cstring>
#include <memory>

#include "base/archive.h"
#include "base/text.h"

namespace troupe {
namespace {

constexpr int socket_flags = SOCK_CLOEXEC | SOCK_NONBLOCK;
constexpr std::size_t most_frame_bytes = 2 * Failure::most_text_bytes;

// The first frame on a connection. Every other is a Failure.
struct Hello {
  std::uint64_t secret;
  std::int64_t rank;
};

PrivateDescriptor new_socket(int family) {
  PrivateDescriptor made([&] { return socket(family, SOCK_STREAM | socket_flags, 0); });
  check_system_call(made.get(), "create a socket");
  return made;
}

std::string local_name(const Card& card) {
  return fmt::format("troupe-sentry-{:016x}", card.identity);
}

// Null if they are not numbers. No name is ever looked up.
std::shared_ptr<addrinfo> parse_address(const std::string& address, const std::string& port) {
  const addrinfo hints{.ai_flags = AI_NUMERICHOST | AI_NUMERICSERV, .ai_socktype = SOCK_STREAM};
  addrinfo* found = nullptr;
  if (getaddrinfo(address.c_str(), port.c_str(), &hints, &found) != 0) return nullptr;
  return {found, freeaddrinfo};
}

// The kernel's timers run late, so it is told to give up after two thirds of the limit.
void give_up_within(const Descriptor& socket, std::chrono::seconds limit) {
  const auto set = [&](int level, int option, std::int64_t wanted) {
    const auto value = static_cast<int>(std::clamp<std::int64_t>(wanted, 1, INT_MAX));
    setsockopt(socket.get(), level, option, &value, sizeof value);  // A Unix socket refuses.
  };
  set(SOL_SOCKET, SO_KEEPALIVE, 1);
  set(IPPROTO_TCP, TCP_NODELAY, 1);
  set(IPPROTO_TCP, TCP_KEEPIDLE, std::min<std::int64_t>(limit.count() / 3, 600));
  set(IPPROTO_TCP, TCP_KEEPINTVL, std::min<std::int64_t>(limit.count() / 15, 600));
  set(IPPROTO_TCP, TCP_USER_TIMEOUT, limit.count() * 2000 / 3);
}

}  // namespace

Sentry::Sentry(const Card& own_card, std::chrono::seconds silence_limit)
    : silence_limit_(silence_limit),
      secret_(own_card.secret),
      events_(check_system_call(epoll_create1(EPOLL_CLOEXEC), "create an epoll descriptor")) {
  PrivateDescriptor socket = new_socket(AF_UNIX);
  check_system_call(at_abstract_address(local_name(own_card), bind, *socket), "bind a Unix socket");
  listen(std::move(socket));
}

std::vector<std::string> Sentry::listen_on(const std::vector<Interface>& interfaces) {
  std::vector<std::string> addresses;
  for (const Interface& interface : interfaces) {
    const auto address = parse_address(interface.address, "0");
    if (!address) continue;
    PrivateDescriptor socket = new_socket(address->ai_family);
    std::array<char, NI_MAXSERV> port{};
    if (bind(socket.get(), address->ai_addr, address->ai_addrlen) != 0 ||
        getsockname(socket.get(), address->ai_addr, &address->ai_addrlen) != 0 ||
        getnameinfo(address->ai_addr, address->ai_addrlen, nullptr, 0, port.data(), port.size(),
                    NI_NUMERICSERV) != 0) {
      continue;
    }
    addresses.push_back(fmt::format("{} {}", interface.address, port.data()));
    listen(std::move(socket));
  }
  if (addresses.empty())
    fail(ErrorClass::other, "{} has no IP address at which other hosts could reach it",
         host_name());
  return addresses;
}

void Sentry::listen(PrivateDescriptor socket) {
  const int number = socket.get();
  check_system_call(::listen(number, SOMAXCONN), "listen on a socket");
  epoll_event event{.events = EPOLLIN | EPOLLET, .data = {.fd = number}};
  check_system_call(epoll_ctl(events_.get(), EPOLL_CTL_ADD, number, &event), "watch a socket");
  listeners_.emplace(number, std::move(socket));
}

void Sentry::start(const std::vector<Card>& cards, int own_rank) {
  cards_ = &cards;
  own_rank_ = own_rank;
  const auto size = static_cast<int>(cards.size());
  for (int distance = 1; distance < size; distance *= 2) connect_to((own_rank + distance) % size);
}

// All of a host's addresses are tried at once, and the first to answer is kept.
void Sentry::connect_to(int rank) {
  const Card& card = cards_->at(static_cast<std::size_t>(rank));
  int error_number = 0;
  bool has_begun = false;
  const auto begin = [&](PrivateDescriptor socket, auto call) {
    give_up_within(*socket, silence_limit_);
    if (call(*socket) != 0 && errno != EINPROGRESS) return void(error_number = errno);
    has_begun = add(std::move(socket), rank).is_connecting = true;
  };
  if (card.place.node == cards_->at(static_cast<std::size_t>(own_rank_)).place.node) {
    begin(new_socket(AF_UNIX), [&](const Descriptor& socket) {
      return at_abstract_address(local_name(card), connect, socket);
    });
  } else {
    for (const std::string& text : card.sentry_addresses) {
      const std::vector<std::string> words = split(text, " ");
      const auto address = words.size() == 2 ? parse_address(words[0], words[1]) : nullptr;
      if (!address) continue;
      begin(new_socket(address->ai_family), [&](const Descriptor& socket) {
        return connect(socket.get(), address->ai_addr, address->ai_addrlen);
      });
    }
  }
  if (!has_begun) lose(rank, error_number);
}

Sentry::Link& Sentry::add(PrivateDescriptor socket, int rank) {
  const int number = socket.get();
  epoll_event event{.events = EPOLLIN | EPOLLOUT | EPOLLET, .data = {.fd = number}};
  check_system_call(epoll_ctl(events_.get(), EPOLL_CTL_ADD, number, &event), "watch a socket");
  return links_.emplace(number, Link{std::move(socket), rank}).first->second;
}

void Sentry::accept_from(int listener) {
  for (;;) {
    PrivateDescriptor socket([&] { return accept4(listener, nullptr, nullptr, socket_flags); });
    if (!*socket && errno == ECONNABORTED) continue;
    if (!*socket) return;
    give_up_within(*socket, silence_limit_);
    add(std::move(socket), stranger);
  }
}

std::vector<Failure> Sentry::poll() {
  for (epoll_event event{}; epoll_wait(events_.get(), &event, 1, 0) > 0;) {
    const int number = event.data.fd;
    if (listeners_.contains(number)) accept_from(number);
    const auto found = links_.find(number);
    const std::optional<int> end = found == links_.end() ? std::nullopt : attend(found->second);
    if (!end) continue;
    const auto ended = links_.extract(found);
    const Link& link = ended.mapped();
    const bool may_yet_connect =
        link.is_connecting &&
        std::ranges::any_of(links_, [&](auto& other) { return other.second.rank == link.rank; });
    if (link.rank != stranger && !may_yet_connect) lose(link.rank, *end);
  }
  return std::exchange(news_, {});
}

std::optional<int> Sentry::attend(Link& link) {
  std::array<char, 4096> chunk{};
  for (;;) {
    const ssize_t count = recv(link.socket.get(), chunk.data(), chunk.size(), 0);
    if (count < 0 && errno == EAGAIN) break;
    if (count <= 0) return count == 0 ? 0 : errno;
    link.received.append(chunk.data(), static_cast<std::size_t>(count));
    std::string frame;
    for (std::string_view rest = link.received; archive::read(rest, frame); frame.clear()) {
      if (!hear(link, frame)) return EPROTO;
      rest = link.received.erase(0, link.received.size() - rest.size());
    }
    if (link.received.size() > most_frame_bytes) return EPROTO;
  }
  if (std::exchange(link.is_connecting, false)) {
    std::erase_if(links_, [&](const auto& other) {
      return other.second.is_connecting && other.second.rank == link.rank;
    });
    send(link, to_bytes(Hello{cards_->at(static_cast<std::size_t>(link.rank)).secret, own_rank_}));
    for (const Failure& failure : told_) send(link, to_bytes(failure));
  }
  send(link, {});
  return std::nullopt;
}

// Returns false if it makes no sense.
bool Sentry::hear(Link& link, std::string_view frame) {
  if (link.rank != stranger) {
    std::optional<Failure> failure = from_bytes<Failure>(frame);
    if (failure) news_.push_back(std::move(*failure));
    return failure.has_value();
  }
  const std::optional<Hello> hello = from_bytes<Hello>(frame);
  if (!hello || hello->secret != secret_ || hello->rank < 0 || hello->rank >= std::ssize(*cards_))
    return false;
  visitors_.insert(link.rank = static_cast<int>(hello->rank));
  for (const Failure& failure : told_) send(link, to_bytes(failure));
  return true;
}

// With an empty frame, only what is left over. If the link has broken, reading will tell.
void Sentry::send(Link& link, const std::string& frame) {
  if (!frame.empty()) archive::write(link.unsent, frame);
  if (link.unsent.empty()) return;
  const ssize_t count =
      ::send(link.socket.get(), link.unsent.data(), link.unsent.size(), MSG_NOSIGNAL);
  if (count > 0) link.unsent.erase(0, static_cast<std::size_t>(count));
}

void Sentry::spread(const Failure& failure) {
  if (std::ranges::count(told_, failure.lost_rank, &Failure::lost_rank) > 0) return;
  told_.push_back(failure);
  for (auto& [number, link] : links_) {
    if (link.rank != stranger && !link.is_connecting) send(link, to_bytes(failure));
  }
}

void Sentry::lose(int rank, int error_number) {
  const bool has_ended = error_number == 0 || error_number == ECONNRESET ||
                         error_number == ECONNREFUSED || error_number == EPIPE;
  const std::string fate =
      has_ended ? "has died"
                : fmt::format("does not answer {} ({})", host_name(), std::strerror(error_number));
  news_.push_back({ErrorClass::peer_lost,
                   fmt::format("rank {} ({}) {}; close this world and form a new one", rank,
                               cards_->at(static_cast<std::size_t>(rank)).description, fate),
                   rank});
}

std::vector<int> Sentry::absentees() const {
  std::vector<int> ranks;
  const auto size = static_cast<int>(cards_->size());
  for (int distance = 1; distance < size; distance *= 2) {
    const int rank = (own_rank_ + size - distance) % size;
    if (!visitors_.contains(rank)) ranks.push_back(rank);
  }
  return ranks;
}

}  // namespace troupe
