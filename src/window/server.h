// The target's side of RMA by messages. pending_operations.h is the origin's side.
#pragma once

#include <deque>

#include "window/command.h"
#include "window/regions.h"

namespace troupe::window {

// Runs other ranks' commands on this rank's part of the window, one at a time, as the engine makes
// progress. If it cannot, it revokes the window on all ranks.
class Server {
 public:
  Server(Wire& wire, std::byte* base, const Regions& regions, WindowLock locks)
      : wire_(wire), base_(base), regions_(regions), locks_(locks), serving_(serve()) {}

  // Call this once no more commands can arrive.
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
  WindowLock locks_;
  std::map<int, Bounds> refused_;  // Each origin's first refused access.
  std::deque<std::pair<int, LockKind>>
      lock_requests_;  // The first is using the server's wait entry.
  ReceiveRequest* listening_ = nullptr;
  bool should_stop_ = false;
  Task granting_;
  Task serving_;
};

}  // namespace troupe::window
