// The point-to-point messages that carry RMA commands and synchronisation between a window's ranks.
#pragma once

#include <array>
#include <list>

#include "engine/communicator.h"
#include "engine/task.h"

namespace troupe::window {

enum Tag : std::uint8_t {
  command_tag,
  payload_tag,  // What does not fit in a command.
  reply_tag,    // Replies come in the order of the commands.
  grant_tag,    // A lock may be granted out of that order.
  posted_tag,
  completed_tag,
  server_wake_tag,
  first_wake_tag,  // Plus the rank whose window lock is awaited.
};

class Wire {
 public:
  // The messages use a context of their own, but fail whenever `members` does.
  explicit Wire(const Communicator& members)
      : members_(members),
        own_(members.world(), members.shared_group(),
             subcontext_of(for_collectives(members.context()), Subcontext::payloads)) {}

  const Communicator& members() const { return members_; }
  Pool& pool() const { return members_.engine().pool(); }

  // Sends an empty message, and does not wait for it.
  void signal(int to, int tag);
  bool has_sent_all() const { return std::ranges::all_of(signals_, &Task::is_done); }

  // Blocks an MPI call, and tells the deadlock detector that it waits on this window.
  void wait_until(const auto& is_met) const {
    members_.engine().progress.block_until(is_met, [&](Dependencies& dependencies) {
      dependencies.push_back(members_.dependency_on(Dependency::Kind::window));
    });
  }
  void finish(const Task& task) const {
    if (!task.is_done()) wait_until([&] { return task.is_done(); });
    task.rethrow_failure();
  }

 private:
  friend class RequestSet;

  const Communicator& members_;
  Communicator own_;
  std::list<Task> signals_;
};

// Up to three sends and one receive, each started as it is added. Awaiting the set waits for all,
// and throws if one has failed.
class RequestSet {
 public:
  explicit RequestSet(const Wire& wire) : wire_(wire.own_) {}
  RequestSet(const RequestSet&) = delete;
  RequestSet& operator=(const RequestSet&) = delete;
  ~RequestSet() {
    if (join_.pending > 0)
      wire_.engine().progress.abandon_requests();  // Only during stack unwinding.
  }

  void send(int to, int tag, const Buffer& data) {
    wire_.start_send(enlist(sends_.at(send_count_++)), to, tag, data);
  }
  void receive(int from, int tag, const Buffer& into) {
    wire_.start_receive(enlist(received), from, tag, into);
  }

  bool await_ready() const { return join_.pending == 0; }
  void await_suspend(std::coroutine_handle<> task) { join_.task = task; }
  void await_resume() const {
    for (const SendRequest& each : std::span(sends_).first(send_count_)) check(each);
    check(received);
  }

  ReceiveRequest received;

 private:
  template <typename Transfer>
  Transfer& enlist(Transfer& request) {
    request.join = &join_;
    ++join_.pending;
    return request;
  }
  void check(const Request& request) const {
    if (request.has_failed) std::rethrow_exception(wire_.failure_of(request));
  }

  const Communicator& wire_;
  Join join_;
  std::array<SendRequest, 3> sends_;
  std::size_t send_count_ = 0;
};

Task send(const Wire& wire, int to, int tag, Buffer data = {});
Task receive(const Wire& wire, int from, int tag, Buffer into = {});

}  // namespace troupe::window
