#pragma once

#include <deque>

#include "window/command.h"
#include "window/regions.h"

namespace troupe::window {

// Carries out other members' commands on this member's part, one at a time as the engine advances.
// If it cannot, the window fails for all.
class Server {
 public:
  Server(Wire& wire, std::byte* base, const Regions& regions, Guard guard)
      : wire_(wire), base_(base), regions_(regions), guard_(guard), serving_(serve()) {}

  // For when no more commands will come.
  void stop();
  bool has_stopped() const { return serving_.is_done() && granting_.is_done(); }

  Pool& pool() const { return wire_.pool(); }

 private:
  Task serve();
  Task carry_out(int origin, Command command, std::span<const std::byte> rest);
  Task confirm(int origin);
  Task grant_locks();

  Wire& wire_;
  std::byte* base_;
  const Regions& regions_;
  Guard guard_;
  std::map<int, Bounds> strays_;                     // By origin.
  std::deque<std::pair<int, LockKind>> applicants_;  // The first has the server's seat.
  ReceiveRequest* listening_ = nullptr;
  bool should_stop_ = false;
  Task granting_;
  Task serving_;
};

}  // namespace troupe::window
