#include "transport/sentry.h"

#include <netinet/in.h>
#include <netinet/tcp.h>
#include <sys/epoll.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <climits>
#include <cstring>

#include "base/archive.h"
#include "base/limits.h"
#include "base/log.h"
#include "base/text.h"
#include "transport/local_sockets.h"
#include "transport/sentry_protocol.h"

namespace troupe {
namespace {

using namespace sentry;

constexpr int socket_flags = SOCK_CLOEXEC | SOCK_NONBLOCK;
constexpr int most_members_to_watch_all = 64;
constexpr int turned_away = EAGAIN;
constexpr std::ptrdiff_t most_strangers = 16;
constexpr std::chrono::milliseconds time_before_watching{200};

PrivateDescriptor new_local_socket() {
  PrivateDescriptor made([] { return socket(AF_UNIX, SOCK_STREAM | socket_flags, 0); });
  check_system_call(made.get(), "create a socket");
  return made;
}

// The kernel counts from the last answer, which may be one interval older than the outage.
void give_up_after(const Descriptor& socket, std::chrono::seconds limit) {
  const auto set = [&](int level, int option, std::int64_t wanted) {
    const auto value = static_cast<int>(std::clamp<std::int64_t>(wanted, 1, INT_MAX));
    setsockopt(socket.get(), level, option, &value, sizeof value);  // A Unix socket refuses.
  };
  set(IPPROTO_TCP, TCP_NODELAY, 1);
  if (limit.count() == 0) return;
  set(SOL_SOCKET, SO_KEEPALIVE, 1);
  const std::int64_t interval = std::clamp<std::int64_t>(limit.count() / 30, 1, 600);
  set(IPPROTO_TCP, TCP_KEEPIDLE, interval);
  set(IPPROTO_TCP, TCP_KEEPINTVL, interval);
  set(IPPROTO_TCP, TCP_USER_TIMEOUT, (limit.count() + interval) * 1000);
}

}  // namespace

Sentry::Sentry(const Card& own_card, std::chrono::seconds silence_limit)
    : silence_limit_(silence_limit), secret_(own_card.secret) {
  listen_locally(own_card, false);
}

Sentry::~Sentry() {
  for (const auto& listener : listeners_) remove_socket_file(*listener.second);
}

void Sentry::listen_locally(const Card& own_card, bool is_file) {
  PrivateDescriptor socket = new_local_socket();
  check_system_call(bind_locally(local_name(own_card), *socket, is_file), "bind a Unix socket");
  check_system_call(::listen(socket.get(), SOMAXCONN), "listen on a socket");
  listen(std::move(socket));
}

std::vector<std::string> Sentry::listen_on(const std::vector<Interface>& interfaces) {
  std::vector<std::string> addresses;
  for (const Interface& interface : interfaces) {
    PrivateDescriptor socket([&] { return tcp::listen_at({interface.address}); });
    if (!*socket) continue;
    addresses.push_back(
        fmt::format("{} {}", interface.address, tcp::local_address_of(socket.get()).port));
    listen(std::move(socket));
  }
  return addresses;
}

void Sentry::listen(PrivateDescriptor socket) {
  const int number = socket.get();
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
  calls_.clear();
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
  advance_calls();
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

void Sentry::connect_to(int rank) {
  if (!orders_.has_card(rank)) return void(to_call_.insert(rank));
  const Card& card = card_of(rank);
  if (!orders_.is_on_this_host(rank)) {
    if (!card.sentry_addresses.empty()) call(rank, tcp::longest_outage(silence_limit_), 0);
    return;
  }
  PrivateDescriptor socket = new_local_socket();
  if (connect_locally(local_name(card), *socket) != 0) {
    if (errno == EAGAIN) return void(to_call_.insert(rank));
    return lose(rank, errno);
  }
  // If not, it has gone, and a stranger has its address.
  if (!is_with_own_user(*socket)) return lose(rank, ECONNREFUSED);
  open_link(std::move(socket), rank);
}

void Sentry::call(int rank, std::chrono::seconds outage, int earlier_error) {
  std::vector<tcp::Address> addresses;
  for (const std::string& text : card_of(rank).sentry_addresses) {
    const std::vector<std::string> words = split(text, " ");
    if (const auto port = words.size() == 2 ? to_whole_number(words[1]) : std::nullopt)
      addresses.push_back({words[0], static_cast<std::uint16_t>(*port)});
  }
  calls_.emplace(rank, Call{{addresses, outage, &sockets_}, earlier_error});
}

void Sentry::advance_calls() {
  using State = tcp::Connector::State;
  for (auto next = calls_.begin(); next != calls_.end();) {
    const auto current = next++;
    const State state = current->second.connector.advance();
    if (state == State::connecting) continue;
    const auto ended = calls_.extract(current);
    auto& [connector, earlier_error] = ended.mapped();
    if (state == State::connected) {
      open_link(connector.take_socket(), ended.key());
    } else {
      const int error_number = connector.error_number();
      lose(ended.key(),
           earlier_error == 0 || error_number == ECONNREFUSED ? error_number : earlier_error);
    }
  }
}

void Sentry::open_link(PrivateDescriptor socket, int rank) {
  Link& link = add(std::move(socket), rank);
  send(link, to_bytes(Hello{card_of(rank).secret, rank_of(orders_.self)}));
  for (const Failure& failure : told_) send(link, to_bytes(failure));
}

Sentry::Link& Sentry::add(PrivateDescriptor socket, int rank) {
  const int number = socket.get();
  give_up_after(*socket, silence_limit_);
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
  advance_calls();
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
  if (*end == 0 || *end == EPROTO || orders_.is_on_this_host(link.rank) || is_lost(link.rank))
    return lose(link.rank, *end);
  call(link.rank, std::chrono::seconds(0), *end);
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
  calls_.erase(failure.lost_rank);
  for (auto& [number, link] : links_) {
    if (link.rank >= 0) send(link, to_bytes(failure));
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
      has_ended
          ? "has died"
          : fmt::format("does not answer {} ({}) at {} within TROUPE_SILENCE_LIMIT, which is {} s",
                        host_name(), std::strerror(error_number), card_of(rank).whereabouts,
                        silence_limit_.count());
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
