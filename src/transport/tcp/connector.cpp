#include "transport/tcp/connector.h"

#include <fmt/format.h>
#include <poll.h>
#include <sys/epoll.h>

#include <algorithm>
#include <cerrno>
#include <map>
#include <mutex>
#include <set>

#include "topology/network.h"

namespace troupe::tcp {
namespace {

using namespace std::chrono_literals;

constexpr auto head_start = 25ms;
// An address that this host has too leads to the peer only if the peer is here.
constexpr auto head_start_on_own_address = 1s;
constexpr auto time_after_error = 250ms;
// The kernel repeats a SYN after a second, and then at ever longer intervals.
constexpr auto time_for_attempt = 1900ms;
// Allowed after an outage ends, for the next ARP request and the next SYN to get through.
constexpr auto time_to_recover = 2s;
constexpr auto longest_counted_pause = 1s;

struct Outcome {
  bool has_answered = false;
  bool is_passed_over = false;
};

// How the addresses of each host have fared. A host is known by the whole list of them, since one
// private address may be on several hosts.
struct History {
  std::mutex mutex;
  std::map<std::string, std::map<std::string, Outcome>> by_host;
};

History& history() {
  static auto& all = *new History;  // UCX's thread may outlive the static destructors.
  return all;
}

std::string key_of(const std::vector<Address>& addresses) {
  std::set<std::string> hosts;
  for (const Address& address : addresses) hosts.insert(address.host);
  return fmt::format("{}", fmt::join(hosts, " "));
}

}  // namespace

Connector::Connector(const std::vector<Address>& addresses, Clock::duration outage,
                     SocketSet* watcher, Tuner tune)
    : host_key_(key_of(addresses)),
      watcher_(watcher),
      tune_(std::move(tune)),
      time_left_(outage + time_to_recover) {
  const std::vector<Interface> own =
      addresses.size() > 1 ? running_interfaces() : std::vector<Interface>();
  const std::scoped_lock lock(history().mutex);
  std::map<std::string, Outcome>& outcomes = history().by_host[host_key_];
  const auto is_own = [&](const Address& address) {
    return address.host == loopback().address ||
           std::ranges::count(own, address.host, &Interface::address) > 0;
  };
  std::multimap<std::pair<bool, bool>, Address> ordered;
  for (const Address& address : addresses)
    ordered.emplace(std::pair(outcomes[address.host].is_passed_over, is_own(address)), address);
  for (const auto& [order, address] : ordered)
    attempts_.push_back({address, is_own(address), outcomes[address.host].has_answered});
}

void Connector::distrust(const std::vector<Address>& addresses, const std::string& host) {
  const std::scoped_lock lock(history().mutex);
  // `has_answered` stays set until another address answers, so that a refusal from this one still
  // shows that the peer has died.
  for (auto& [address, outcome] : history().by_host[key_of(addresses)])
    outcome.is_passed_over = address == host;
}

Connector::State Connector::advance(Clock::duration most_to_wait) {
  const Clock::time_point deadline = Clock::now() + most_to_wait;
  for (;;) {
    await_answers(0ms);
    const Clock::time_point now = Clock::now();
    time_left_ -=
        std::min<Clock::duration>(now - std::exchange(last_advance_, now), longest_counted_pause);
    if (!winner_) start_due_attempts(now);
    await_answers(is_refused()
                      ? 0ms
                      : std::clamp(std::chrono::ceil<std::chrono::milliseconds>(deadline - now),
                                   0ms, head_start));
    if (winner_) return State::connected;
    if (is_refused() || time_left_ < 0s) return State::failed;
    if (Clock::now() >= deadline) return State::connecting;
  }
}

void Connector::start_due_attempts(Clock::time_point now) {
  std::optional<Clock::time_point> latest_start;  // Among those that have yet to fail.
  for (Attempt& attempt : attempts_) {
    if (!attempt.start && latest_start &&
        now - *latest_start < (attempt.is_own ? Clock::duration(head_start_on_own_address)
                                              : Clock::duration(head_start)))
      return;
    const bool is_due =
        !attempt.start ||
        now - *attempt.start > (attempt.socket ? time_for_attempt : time_after_error);
    if (is_due && attempt.error_number != ECONNREFUSED) {
      if (attempt.socket) end_attempt(attempt, ETIMEDOUT);
      attempt.start = now;
      if (!*attempt.socket.emplace([&] { return start_connecting(attempt.address, tune_); })) {
        attempt.error_number = errno;
        attempt.socket.reset();
      } else if (watcher_ != nullptr) {
        watcher_->add(attempt.socket->get(), EPOLLOUT | EPOLLET);
      }
    }
    if (attempt.error_number == 0) latest_start = attempt.start;
  }
}

void Connector::await_answers(std::chrono::milliseconds timeout) {
  if (winner_) return;
  std::vector<pollfd> events;
  events.reserve(attempts_.size());
  for (const Attempt& attempt : attempts_)
    events.push_back({.fd = attempt.socket ? attempt.socket->get() : -1, .events = POLLOUT});
  if (poll(events.data(), events.size(), static_cast<int>(timeout.count())) <= 0) return;
  for (std::size_t index = 0; index < attempts_.size() && !winner_; ++index) {
    if (events[index].revents == 0) continue;
    int error_number = 0;
    socklen_t size = sizeof error_number;
    getsockopt(events[index].fd, SOL_SOCKET, SO_ERROR, &error_number, &size);
    end_attempt(attempts_[index], error_number);
  }
}

void Connector::end_attempt(Attempt& attempt, int error_number) {
  if (watcher_ != nullptr) watcher_->remove(attempt.socket->get());
  attempt.error_number = error_number;
  if (error_number == 0) {
    winner_.emplace(std::move(*attempt.socket));
    const std::scoped_lock lock(history().mutex);
    std::map<std::string, Outcome>& outcomes = history().by_host[host_key_];
    for (const Attempt* earlier = attempts_.data(); earlier != &attempt; ++earlier)
      outcomes[earlier->address.host].is_passed_over = true;
    outcomes[attempt.address.host] = {.has_answered = true};
    for (auto& [address, outcome] : outcomes) outcome.has_answered &= !outcome.is_passed_over;
  }
  attempt.socket.reset();
}

// One refusal alone may come from some other machine that has the address.
bool Connector::is_refused() const {
  const auto refuses = [](const Attempt& attempt) { return attempt.error_number == ECONNREFUSED; };
  return std::ranges::all_of(attempts_, refuses) ||
         std::ranges::any_of(attempts_,
                             [&](const Attempt& each) { return each.is_proven && refuses(each); });
}

PrivateDescriptor Connector::take_socket() { return std::move(winner_.value()); }

int Connector::error_number() const {
  if (is_refused()) return ECONNREFUSED;
  const auto failed = std::ranges::find_if(attempts_, [](const Attempt& attempt) {
    return attempt.error_number != 0 && attempt.error_number != ECONNREFUSED;
  });
  return failed == attempts_.end() ? ETIMEDOUT : failed->error_number;
}

}  // namespace troupe::tcp
