// Noticing that a member of a world has died, and answering those outside it.
//
// A member holds a connection to each of those that it watches, on which nothing is sent while all
// is well. The kernel closes it when a process ends, and probes it when a host goes silent, so an
// idle world costs no CPU and a busy member is never taken for dead. Whoever notices tells all of
// its neighbours, and they theirs.
//
// A connection between hosts that times out or is reset is made once more before the peer counts as
// lost, since after an outage the kernel may not have tried again in time.
#pragma once

#include <chrono>
#include <functional>
#include <map>
#include <set>
#include <vector>

#include "base/failure.h"
#include "base/system.h"
#include "topology/network.h"
#include "transport/socket_set.h"
#include "transport/tcp/connector.h"
#include "transport/transport.h"

namespace troupe {

class Sentry {
 public:
  using Clock = std::chrono::steady_clock;

  struct Orders {
    Directory* directory = nullptr;
    PeerId self = 0;
    int size = 0;
    std::function<bool(int rank)> is_on_this_host;
    bool watches_this_host = true;  // Not if the launcher does.
    // Launched ranks begin to watch only once they have run a while, so that short jobs never do.
    // They may then be outside MPI and pass no news on, so in a small world each watches all.
    bool is_launched = false;
    // A rank that has yet to publish its card is called once it has.
    std::function<bool(int rank)> has_card = [](int /*rank*/) { return true; };
  };

  // Starts listening on this host. Past `silence_limit`, unless it is zero, a silent host is lost.
  Sentry(const Card& own_card, std::chrono::seconds silence_limit);
  ~Sentry();

  // For members on this host, through the socket folder if `is_file`.
  void listen_locally(const Card& own_card, bool is_file);
  // For members on other hosts. Returns the addresses for the card.
  std::vector<std::string> listen_on(const std::vector<Interface>& interfaces);
  // It does not wait for the others to start.
  void start(Orders orders);
  // For when members are about to leave in good order.
  void stand_down();

  // Readable when `poll` has something to do.
  int descriptor() const { return sockets_.descriptor(); }
  // The failures that have come to light.
  std::vector<Failure> poll();
  bool needs_round() const { return !to_call_.empty() || !calls_.empty() || !news_.empty(); }
  void make_round(Clock::time_point now);
  // Tells the neighbours, unless they have been told as much.
  void spread(const Failure& failure);
  // The members that should have connected to this one, and have not.
  std::vector<int> absentees() const;

  std::function<std::string()> answer;  // For `ask_sentries`.

 private:
  static constexpr int stranger = -1;
  struct Link {
    PrivateDescriptor socket;
    int rank = stranger;
    std::uint64_t number = 0;  // They count up.
    std::string received;
    std::string unsent;
  };

  // A connection to another host that is being made.
  struct Call {
    tcp::Connector connector;
    int earlier_error = 0;  // If it is to replace a link, what ended that.
  };

  void listen(PrivateDescriptor socket);
  void watch(int rank);
  void connect_to(int rank);
  void call(int rank, std::chrono::seconds outage, int earlier_error);
  void advance_calls();
  void open_link(PrivateDescriptor socket, int rank);
  Link& add(PrivateDescriptor socket, int rank);
  void accept_from(int listener);
  void attend(int socket);
  // Returns why the link has ended, as an error number or zero, if it has.
  std::optional<int> serve(Link& link);
  bool hear(Link& link, std::string_view frame);
  void send(Link& link, const std::string& frame);
  bool is_lost(int rank) const;
  void lose(int rank, int error_number);
  const Card& card_of(int rank) const;

  std::chrono::seconds silence_limit_;
  std::uint64_t secret_;
  SocketSet sockets_;
  Orders orders_;
  Clock::time_point start_of_watch_ = Clock::time_point::max();
  std::map<int, PrivateDescriptor> listeners_;  // By descriptor, as the links are.
  std::map<int, Link> links_;
  std::uint64_t link_count_ = 0;
  std::set<int> watched_;
  std::set<int> to_call_;      // At the next round.
  std::map<int, Call> calls_;  // By rank.
  std::set<int> visitors_;     // The ranks that have connected to us.
  std::vector<Failure> told_;  // One for each lost rank, the first cause first.
  std::vector<Failure> news_;
};

}  // namespace troupe
