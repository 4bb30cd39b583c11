// The messages between a window's members.
#pragma once

#include <array>
#include <list>

#include "engine/communicator.h"
#include "engine/task.h"

namespace troupe::window {

enum Tag : std::uint8_t {
  command_tag,
  enclosure_tag,  // What does not fit in a command.
  reply_tag,      // These come in the order of the commands,
  grant_tag,      // and these need not.
  posted_tag,
  completed_tag,
  server_wake_tag,
  first_wake_tag,  // One for each member's lock.
};

class Wire {
 public:
  // The members' communicator has a ledger, with which this fails.
  explicit Wire(const Communicator& members)
      : members_(members),
        own_(members.engine(), members.shared_group(),
             subcontext_of(for_collectives(members.context()), Subcontext::payloads)) {}

  const Communicator& members() const { return members_; }
  Pool& pool() const { return members_.engine().pool(); }

  // An empty message, which its sender does not wait for.
  void signal(int to, int tag);
  bool has_sent_all() const { return std::ranges::all_of(signals_, &Task::is_done); }

  // For a call of the program's.
  void wait_until(const auto& is_met) const {
    members_.engine().block_until(
        is_met, [&](Needs& needs) { needs.push_back(members_.need_of(Need::Kind::window)); });
  }
  void finish(const Task& task) const {
    if (!task.is_done()) wait_until([&] { return task.is_done(); });
    task.rethrow_failure();
  }

 private:
  friend class Flight;

  const Communicator& members_;
  Communicator own_;
  std::list<Task> signals_;
};

// A few sends and a receive, which start at once. Awaiting it throws if one has failed.
class Flight {
 public:
  explicit Flight(const Wire& wire) : wire_(wire.own_) {}
  Flight(const Flight&) = delete;
  Flight& operator=(const Flight&) = delete;
  ~Flight() {
    if (join_.pending > 0) wire_.engine().abandon_requests();  // An exception is passing.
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
