// Connecting to a process that has several addresses, of which some may lead nowhere, over a
// network that may be down for a while.
//
// The addresses are tried in turn, each with a short head start on the next, and the first to
// answer wins, as in RFC 8305. The process remembers how each host's addresses fared, so only its
// first connection to a host pays for a dead end.
#pragma once

#include <chrono>
#include <optional>
#include <vector>

#include "transport/socket_set.h"
#include "transport/tcp/sockets.h"

namespace troupe::tcp {

// How long to keep trying to connect, given TROUPE_SILENCE_LIMIT. Zero there means no limit, but a
// peer that has never answered is still given up after about as long as the kernel would try.
constexpr std::chrono::seconds longest_outage(std::chrono::seconds silence_limit) {
  return silence_limit.count() > 0 ? silence_limit : std::chrono::minutes(2);
}

class Connector {
 public:
  using Clock = std::chrono::steady_clock;
  enum class State : std::uint8_t { connecting, connected, failed };

  // `addresses` are in order of preference. It outlasts any outage that is shorter than `outage`.
  // If there is a `watcher`, it becomes readable when an attempt ends.
  Connector(const std::vector<Address>& addresses, Clock::duration outage,
            SocketSet* watcher = nullptr, Tuner tune = {});

  // Call it a few times a second. Time in which it is not called does not count as trying.
  State advance(Clock::duration most_to_wait = {});

  // Once connected.
  PrivateDescriptor take_socket();
  // Once failed. ECONNREFUSED means that the host is there and the process is not.
  int error_number() const;

  // Tries `host` last from now on, because it has led to some other process.
  static void distrust(const std::vector<Address>& addresses, const std::string& host);

 private:
  struct Attempt {
    Address address;
    bool is_own = false;     // This host has the address too, as with docker0.
    bool is_proven = false;  // It has led to the peer's host before.
    std::optional<Clock::time_point> start;
    std::optional<PrivateDescriptor> socket;
    int error_number = 0;
  };

  void start_due_attempts(Clock::time_point now);
  void await_answers(std::chrono::milliseconds timeout);
  void end_attempt(Attempt& attempt, int error_number);
  bool is_refused() const;

  std::string host_key_;
  std::vector<Attempt> attempts_;
  SocketSet* watcher_;
  Tuner tune_;
  Clock::duration time_left_;
  Clock::time_point last_advance_ = Clock::now();
  std::optional<PrivateDescriptor> winner_;
};

}  // namespace troupe::tcp
