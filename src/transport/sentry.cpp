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
#include "base/limits.h"
#include "base/listeners.h"
#include "base/log.h"
#include "base/text.h"
#include "transport/sentry_protocol.h"

namespace troupe {
namespace {

using namespace sentry;

constexpr int socket_flags = SOCK_CLOEXEC | SOCK_NONBLOCK;
constexpr int most_members_to_watch_all = 64;
constexpr int turned_away = EAGAIN;
constexpr std::ptrdiff_t most_strangers = 16;
constexpr std::chrono::milliseconds time_before_watching{200};

PrivateDescriptor new_socket(int family) {
  PrivateDescriptor made([&] { return socket(family, SOCK_STREAM | socket_flags, 0); });
  check_system_call(made.get(), "create a socket");
  return made;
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
  set(IPPROTO_TCP, TCP_NODELAY, 1);
  if (limit.count() == 0) return;
  set(SOL_SOCKET, SO_KEEPALIVE, 1);
  set(IPPROTO_TCP, TCP_KEEPIDLE, std::min<std::int64_t>(limit.count() / 3, 600));
  set(IPPROTO_TCP, TCP_KEEPINTVL, std::min<std::int64_t>(limit.count() / 15, 600));
  set(IPPROTO_TCP, TCP_USER_TIMEOUT, limit.count() * 2000 / 3);
}

}  // namespace

Sentry::Sentry(const Card& own_card, std::chrono::seconds silence_limit)
    : silence_limit_(silence_limit), secret_(own_card.secret) {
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
    hold_back_silent_callers(socket.get());
    listen(std::move(socket));
  }
  return addresses;
}

void Sentry::listen(PrivateDescriptor socket) {
  const int number = socket.get();
  check_system_call(::listen(number, SOMAXCONN), "listen on a socket");
  sockets_.add(number, EPOLLIN | EPOLLET);
  listeners_.emplace(number, std::move(socket));
}

void Sentry::start(Orders orders) {
  orders_ = std::move(orders);
  start_of_watch_ = Clock::now() + time_before_watching;
  if (!orders_.is_launched) make_round(start_of_watch_);
}

void Sentry::stand_down() {
  start_of_watch_ = Clock::time_point::max();
  to_call_.clear();
}

void Sentry::make_round(Clock::time_point now) {
  if (now >= start_of_watch_) {
    start_of_watch_ = Clock::time_point::max();
    const bool watches_all = orders_.is_launched && orders_.size <= most_members_to_watch_all;
    for (int distance = 1; distance < orders_.size; distance += watches_all ? 1 : distance)
      watch((rank_of(orders_.self) + distance) % orders_.size);
  }
  for (const int rank : std::exchange(to_call_, {})) {
    if (!is_lost(rank)) connect_to(rank);
  }
}

void Sentry::watch(int rank) {
  if (rank == rank_of(orders_.self) || !watched_.insert(rank).second) return;
  const bool is_near = orders_.is_on_this_host(rank);
  if (is_near ? orders_.watches_this_host : !orders_.is_launched || silence_limit_.count() > 0)
    to_call_.insert(rank);
}

const Card& Sentry::card_of(int rank) const {
  return orders_.directory->card_of(peer_in(world_of(orders_.self), rank));
}

// All of a host's addresses are tried at once, and the first to answer is kept.
void Sentry::connect_to(int rank) {
  const Card& card = card_of(rank);
  std::optional<int> error_number;
  bool has_begun = false;
  int latest = -1;
  const auto begin = [&](PrivateDescriptor socket, auto call) {
    give_up_within(*socket, silence_limit_);
    if (call(*socket) != 0 && errno != EINPROGRESS) return void(error_number = errno);
    latest = socket.get();
    has_begun = add(std::move(socket), rank).is_connecting = true;
  };
  if (orders_.is_on_this_host(rank)) {
    begin(new_socket(AF_UNIX), [&](const Descriptor& socket) {
      const int result = at_abstract_address(local_name(card), connect, socket);
      if (result != 0 || is_with_own_user(socket)) return result;
      errno = ECONNREFUSED;  // It has gone, and a stranger has its address.
      return -1;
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
  unreached_.try_emplace(rank, Clock::now());
  if (!has_begun && error_number) miss(rank, *error_number);
  if (has_begun && orders_.is_on_this_host(rank)) attend(latest);  // It is connected already.
}

// A route that is down may come back, so a launched rank calls again until the limit is near.
void Sentry::miss(int rank, int error_number) {
  const bool may_pass = error_number != ECONNREFUSED && orders_.is_launched &&
                        Clock::now() - unreached_[rank] < silence_limit_ / 2;
  if (may_pass || error_number == EAGAIN) {
    to_call_.insert(rank);
  } else {
    lose(rank, error_number);
  }
}

Sentry::Link& Sentry::add(PrivateDescriptor socket, int rank) {
  const int number = socket.get();
  sockets_.add(number, EPOLLIN | EPOLLOUT | EPOLLET);
  return links_.emplace(number, Link{std::move(socket), rank, link_count_++}).first->second;
}

void Sentry::accept_from(int listener) {
  for (;;) {
    PrivateDescriptor socket([&] { return accept4(listener, nullptr, nullptr, socket_flags); });
    if (!*socket && errno == ECONNABORTED) continue;
    if (!*socket && errno == EAGAIN) return;
    if (!*socket)
      return log_refusal("a connection to this rank's sentry",
                         "there is no room for it" + limit_behind(errno));
    give_up_within(*socket, silence_limit_);
    attend(add(std::move(socket), stranger).socket.get());

    const auto rank_in = [](const auto& entry) { return entry.second.rank; };
    if (std::ranges::count(links_, stranger, rank_in) <= most_strangers) continue;
    log_refusal("a connection to this rank's sentry", "it has said nothing");
    const auto oldest = std::ranges::min_element(links_, {}, [](const auto& entry) {
      return std::pair(entry.second.rank != stranger, entry.second.number);
    });
    // It may be a member that is slow to speak, and must not take this for our death.
    oldest->second.unsent = to_bytes(std::string());
    send(oldest->second, {});
    links_.erase(oldest);
  }
}

std::vector<Failure> Sentry::poll() {
  while (const std::optional<int> socket = sockets_.next_ready())
    listeners_.contains(*socket) ? accept_from(*socket) : attend(*socket);
  return std::exchange(news_, {});
}

void Sentry::attend(int socket) {
  const auto found = links_.find(socket);
  const std::optional<int> end = found == links_.end() ? std::nullopt : serve(found->second);
  if (!end) return;
  const auto ended = links_.extract(found);
  const Link& link = ended.mapped();
  if (link.rank == stranger && (*end == EPROTO || !link.received.empty()))
    log_refusal("a connection to this rank's sentry", "it is not from a member of this world");
  if (link.rank < 0) return;
  if (*end == turned_away) return void(to_call_.insert(link.rank));
  if (!link.is_connecting) return lose(link.rank, *end);
  const auto is_trying = [&](const auto& other) {
    return other.second.rank == link.rank && other.second.is_connecting;
  };
  if (std::ranges::none_of(links_, is_trying)) miss(link.rank, *end);
}

std::optional<int> Sentry::serve(Link& link) {
  std::array<char, 4096> chunk{};
  for (;;) {
    const ssize_t count = recv(link.socket.get(), chunk.data(), chunk.size(), 0);
    if (count < 0 && errno == EAGAIN) break;
    if (count <= 0) return count == 0 ? 0 : errno;
    link.received.append(chunk.data(), static_cast<std::size_t>(count));
    std::string frame;
    for (std::string_view rest = link.received; archive::read(rest, frame); frame.clear()) {
      if (frame.empty() && link.rank >= 0) return turned_away;
      if (!hear(link, frame)) return EPROTO;
      rest = link.received.erase(0, link.received.size() - rest.size());
    }
    if (link.received.size() > most_frame_bytes) return EPROTO;
  }
  if (std::exchange(link.is_connecting, false)) {
    std::erase_if(links_, [&](const auto& other) {
      return other.second.is_connecting && other.second.rank == link.rank;
    });
    send(link, to_bytes(Hello{card_of(link.rank).secret, rank_of(orders_.self)}));
    for (const Failure& failure : told_) send(link, to_bytes(failure));
  }
  send(link, {});
  return std::nullopt;
}

// Returns false if it makes no sense.
bool Sentry::hear(Link& link, std::string_view frame) {
  if (link.rank != stranger) {
    std::optional<Failure> failure = from_bytes<Failure>(frame);
    if (!failure || !failure->makes_sense(static_cast<std::size_t>(orders_.size))) return false;
    news_.push_back(std::move(*failure));
    return true;
  }
  const std::optional<Hello> hello = from_bytes<Hello>(frame);
  if (!hello || hello->secret != secret_ || hello->rank < teller || hello->rank >= orders_.size)
    return false;
  link.rank = static_cast<int>(hello->rank);
  if (link.rank == asker) send(link, answer());
  if (link.rank < 0) return true;
  visitors_.insert(link.rank);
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

bool Sentry::is_lost(int rank) const {
  return std::ranges::count(told_, rank, &Failure::lost_rank) > 0;
}

void Sentry::spread(const Failure& failure) {
  if (is_lost(failure.lost_rank)) return;
  told_.push_back(failure);
  for (auto& [number, link] : links_) {
    if (link.rank >= 0 && !link.is_connecting) send(link, to_bytes(failure));
  }
  // However many are lost, those that are left stay joined in a ring.
  int next = rank_of(orders_.self);
  if (!watched_.contains(failure.lost_rank) || is_lost(next)) return;
  do {
    next = (next + 1) % orders_.size;
  } while (is_lost(next));
  watch(next);
}

void Sentry::lose(int rank, int error_number) {
  const bool has_ended = error_number == 0 || error_number == ECONNRESET ||
                         error_number == ECONNREFUSED || error_number == EPIPE;
  const std::string fate =
      has_ended ? "has died"
                : fmt::format("does not answer {} ({})", host_name(), std::strerror(error_number));
  news_.push_back(
      {ErrorClass::peer_lost,
       fmt::format("rank {} ({}) {}; {}", rank, card_of(rank).description, fate,
                   orders_.is_launched
                       ? "the others can shrink their communicators"
                       : "shrink the communicator, or close this world and form a new one"),
       rank});
}

std::vector<int> Sentry::absentees() const {
  std::vector<int> ranks;
  for (int distance = 1; distance < orders_.size; distance *= 2) {
    const int rank = (rank_of(orders_.self) + orders_.size - distance) % orders_.size;
    if (!visitors_.contains(rank)) ranks.push_back(rank);
  }
  return ranks;
}

}  // namespace troupe
