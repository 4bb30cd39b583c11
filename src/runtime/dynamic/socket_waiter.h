#pragma once

#include "engine/communicator.h"
#include "transport/socket_set.h"

namespace troupe {

// Lets an MPI call wait for sockets that are no transport's, while the engine goes on.
class SocketWaiter final : ProgressSource {
 public:
  // If the call is collective over `group`, a failure of that ends each wait with its error.
  explicit SocketWaiter(Engine& engine, const Communicator* group = nullptr)
      : progress_(engine.progress), group_(group) {
    progress_.add(*this, Progress::Polling::on_request);
  }
  SocketWaiter(const SocketWaiter&) = delete;
  SocketWaiter& operator=(const SocketWaiter&) = delete;
  ~SocketWaiter() override { progress_.remove(*this); }

  SocketSet& sockets() { return sockets_; }
  void watch(int socket) { sockets_.add(socket, EPOLLIN | EPOLLOUT | EPOLLET); }
  Time now() const { return progress_.now(); }

  // Returns false if the deadline came first. The condition is asked whenever a socket changes, and
  // five times a second.
  bool wait_until(const auto& is_met, Time deadline = never) {
    // What it waits for is slow, and may need this CPU.
    constexpr WaitPolicy sleep_at_once{.spin = {}, .yield = {}};
    const auto list = [](Dependencies& dependencies) { dependencies.emplace_back(); };
    const Waiter waiter(progress_.first_waiter, progress_.caller, list);
    return progress_.wait_until(
        [&] {
          check_group();
          return is_met();
        },
        sleep_at_once, deadline);
  }

 private:
  void check_group() const {
    if (group_ == nullptr) return;
    if (const Failure* failure = group_->world().failure_of(for_collectives(group_->context())))
      throw failure->error();
  }

  bool poll_rarely(Time /*now*/) override {
    bool has_news = false;
    while (sockets_.next_ready()) has_news = true;
    return has_news;
  }
  int descriptor() const override { return sockets_.descriptor(); }
  bool is_idle() const override { return false; }

  Progress& progress_;
  const Communicator* group_;
  SocketSet sockets_;
};

}  // namespace troupe
