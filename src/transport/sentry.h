// Noticing that a member of a world has died, where there is no launcher to say so.
//
// Each member holds a connection to those 1, 2, 4, ... ranks after it, on which nothing is sent
// while all is well. The kernel closes it when a process ends, and probes it when a host goes
// silent, so an idle world costs no CPU and a busy member is never taken for dead. Whoever notices
// tells all of its neighbours, and they theirs.
#pragma once

#include <chrono>
#include <map>
#include <set>
#include <vector>

#include "base/failure.h"
#include "base/system.h"
#include "topology/network.h"
#include "transport/transport.h"

namespace troupe {

class Sentry {
 public:
  // Starts listening for members on this host. Past `silence_limit`, a silent host counts as lost.
  Sentry(const Card& own_card, std::chrono::seconds silence_limit);

  // For members on other hosts. Returns the addresses for the card.
  std::vector<std::string> listen_on(const std::vector<Interface>& interfaces);
  // The cards must outlive the sentry. It does not wait for the others to start.
  void start(const std::vector<Card>& cards, int own_rank);

  // Readable when `poll` has something to do.
  int descriptor() const { return events_.get(); }
  // The failures that have come to light.
  std::vector<Failure> poll();
  // Tells the neighbours, unless they have been told as much.
  void spread(const Failure& failure);
  // The members that should have connected to this one, and have not.
  std::vector<int> absentees() const;

 private:
  static constexpr int stranger = -1;
  struct Link {
    PrivateDescriptor socket;
    int rank = stranger;
    bool is_connecting = false;
    std::string received;
    std::string unsent;
  };

  void listen(PrivateDescriptor socket);
  void connect_to(int rank);
  Link& add(PrivateDescriptor socket, int rank);
  void accept_from(int listener);
  // Returns why the link has ended, as an error number or zero, if it has.
  std::optional<int> attend(Link& link);
  bool hear(Link& link, std::string_view frame);
  void send(Link& link, const std::string& frame);
  void lose(int rank, int error_number);

  std::chrono::seconds silence_limit_;
  std::uint64_t secret_;
  Descriptor events_;
  const std::vector<Card>* cards_ = nullptr;
  int own_rank_ = 0;
  std::map<int, PrivateDescriptor> listeners_;  // By descriptor, as the links are.
  std::map<int, Link> links_;
  std::set<int> visitors_;     // The ranks that have connected to us.
  std::vector<Failure> told_;  // One for each lost rank, the first cause first.
  std::vector<Failure> news_;
};

}  // namespace troupe
