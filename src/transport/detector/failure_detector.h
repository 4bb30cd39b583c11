// Noticing that a member of a world has died, and answering those outside the world.
//
// A member *subscribes* to each of those that it watches, over a connection that all their worlds
// share, and on which nothing is sent while all is well. The kernel closes it when a process ends,
// and probes it when a host goes silent, so an idle world costs no CPU and a busy member is never
// taken for dead. Whoever notices tells all of its neighbours, and they theirs.
//
// A connection between hosts that times out or is reset is made once more before the peer counts as
// lost, since after an outage the kernel may not have tried again in time.
#pragma once

#include <functional>
#include <map>
#include <set>

#include "base/clock.h"
#include "peers/peers.h"
#include "transport/detector/sockets.h"

namespace troupe {

class FailureDetector final : detector::Sockets::Listener {
 public:
  // How to reach one member of a world.
  struct Contact {
    PeerId peer = 0;
    WorldNumber world = 0;  // Its number for it.
    bool is_on_this_host = false;
  };

  struct Options {
    int rank = 0;
    int size = 0;
    // Nothing while that member's card is not known.
    std::function<std::optional<Contact>(int rank)> contact_of;
    bool watches_this_host = true;  // Not if the launcher does.
    // Launched ranks begin to watch only once they have run a while, so that short jobs never do.
    // They may then be outside MPI and pass no news on, so in a small world each watches all.
    bool is_launched = false;
    // Its members know only some of each other. Each watches those, and passes on no news of
    // others.
    bool is_partial = false;
    // Its members may be launched ranks too, and leave one by one while the others go on.
    bool is_bridge = false;
    std::function<std::string()> answer;  // For `query_members`.
  };

  // Past `silence_limit`, unless it is zero, a silent host is lost.
  FailureDetector(Peers& peers, std::chrono::seconds silence_limit)
      : peers_(peers),
        silence_limit_(silence_limit),
        sockets_(*this, peers.own_card(), silence_limit) {}

  detector::Sockets& sockets() { return sockets_; }

  // From when its card goes out. What is heard of it is kept until it starts.
  void add_world(WorldNumber number) { worlds_[number]; }
  // It does not wait for the others to start.
  void start(WorldNumber number, Options options, Time now);
  // For a member of a partial world, once its card is known.
  void watch(WorldNumber number, int rank, Time now);
  // For when members are about to leave in good order.
  void stop_calling(WorldNumber number);
  void remove_world(WorldNumber number);

  // The failures that have come to light.
  std::vector<std::pair<WorldNumber, Failure>> poll();
  bool needs_tick() const;
  void tick(Time now);
  // Tells the neighbours, unless they have been told as much.
  void spread(WorldNumber number, const Failure& failure);
  // The members that should have subscribed to this one, and have not.
  std::vector<int> absentees(WorldNumber number) const;

 private:
  using Id = detector::Sockets::Id;

  // One world's use of a connection, by either end.
  struct Subscription {
    int rank = 0;
    WorldNumber their_world = 0;
    int earlier_error = 0;  // If it replaces one that has ended, what ended that.
  };

  // A failure that has been told, or else the end of the subscription with that rank.
  struct Event {
    std::optional<Failure> failure;
    int rank = 0;
    int error_number = 0;
  };

  struct WatchedWorld {
    bool is_lost(int rank) const;

    std::optional<Options> options;  // Once it has started.
    Time start_of_watch = never;
    std::set<int> watched;
    std::set<int> watched_late;  // After a departure, when they may have left unheard too.
    std::map<int, int> to_call;  // At the next tick, each with its `earlier_error`.
    std::map<Id, Subscription> subscriptions;
    std::set<int> subscribers;  // The ranks that have ever subscribed to us.
    std::vector<Failure> told;  // One for each lost rank, the first cause first.
    std::vector<Event> events;
  };

  bool on_frame(Id connection, const detector::Frame& frame) override;
  void on_end(Id connection, int error_number, bool was_connected) override;
  void watch(WatchedWorld& world, int rank) const;
  void subscribe(WorldNumber number, WatchedWorld& world, int rank, int earlier_error);
  void add_subscription(WatchedWorld& world, Id connection, const Subscription& subscription);
  void tell(const WatchedWorld& world, Id connection, const Failure& failure);
  void note(WatchedWorld& world, Event event);
  Failure describe_loss(const WatchedWorld& world, int rank, PeerId peer, int error_number) const;
  void close_if_unused(Id connection);

  Peers& peers_;
  std::chrono::seconds silence_limit_;
  detector::Sockets sockets_;
  std::map<WorldNumber, WatchedWorld> worlds_;
  std::map<PeerId, Id> outgoing_;
  bool has_events_ = false;
};

}  // namespace troupe
