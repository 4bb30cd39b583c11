// The operations that a program holds by an MPI_Request.
#pragma once

#include <exception>
#include <functional>

#include "collectives/operation.h"
#include "collectives/turn.h"
#include "engine/request.h"
#include "runtime/objects.h"

namespace troupe {

// As a source or a destination: MPI_PROC_NULL.
inline constexpr int nobody = -2;

// What a status reports.
struct Outcome {
  int source = any;
  int tag = any;
  std::size_t bytes = 0;
  bool is_cancelled = false;
  std::exception_ptr failure;
  bool is_of_nothing = false;  // There was no active request.
  bool is_pending = false;     // Despite the failure, the request goes on.
};

// The arguments of a send or a receive, checked.
struct Transfer {
  Buffer buffer;
  int peer = nobody;
  int tag = 0;
  const Datatype* type = nullptr;  // Only under TROUPE_STRICT.
};

// The error for a message that was truncated or, under TROUPE_STRICT, has another type signature.
// Null if there is none.
[[gnu::cold]] std::exception_ptr receive_error_of(const ReceiveRequest& receive,
                                                  const Datatype* type);

inline Outcome outcome_of(const ReceiveRequest& receive, const Communicator& communicator,
                          const Transfer& transfer) {
  if (receive.has_failed) [[unlikely]]
    return {.failure = communicator.failure_of(receive)};
  return {receive.matched.source, receive.matched.tag, receive.received_bytes(), false,
          receive.is_truncated() || transfer.type != nullptr
              ? receive_error_of(receive, transfer.type)
              : nullptr};
}

inline void start(SendRequest& request, const Communicator& communicator, const Transfer& send,
                  SendMode mode = SendMode::standard) {
  if (send.type != nullptr) [[unlikely]]
    request.signature = send.type->signature_in(send.buffer.size()).code();
  if (send.peer != nobody)
    return communicator.start_send(request, send.peer, send.tag, send.buffer, mode);
  request.is_done = true;
}

inline void start(ReceiveRequest& request, const Communicator& communicator,
                  const Transfer& receive) {
  if (receive.peer != nobody)
    return communicator.start_receive(request, receive.peer, receive.tag, receive.buffer);
  request.matched = {.source = nobody, .tag = any};
  request.is_done = true;
}

// MPI_Bsend: copies the message into the communicator's, the session's or the process's buffer,
// whichever is first attached, and sends the copy. Returns null for MPI_PROC_NULL.
std::shared_ptr<SendBuffer::Copy> send_buffered(UserCommunicator& communicator,
                                                const Transfer& send);

// The base of all requests. Used as it is, it is complete as soon as it starts.
class UserRequest : public ObjectOf<Object::Kind::request> {
 public:
  UserRequest() = default;
  explicit UserRequest(UserCommunicator& communicator) : communicator_(communicator) {}

  // Null for a request that belongs to none.
  UserCommunicator* communicator() const { return communicator_.get(); }
  // The object whose error handler takes its errors, if any.
  virtual Subject* subject() const { return communicator(); }

  virtual void start() {}
  virtual bool is_done() const { return true; }
  // Whether a failed rank makes a wait return while the request stays pending, as ULFM asks of a
  // receive from MPI_ANY_SOURCE.
  virtual bool is_interrupted() const { return false; }
  // Lists what it is waiting for, for the deadlock detector.
  virtual void list_dependencies(Dependencies& dependencies) {
    if (!is_done()) dependencies.emplace_back();
  }
  // Only when it is done or interrupted.
  virtual Outcome outcome() { return {}; }
  virtual void cancel();
  // The program has given up its handle.
  virtual void retire() {}

  Caller maker;
  bool is_persistent = false;
  bool is_active = false;
  RetainedReferences retained;

 private:
  Reference<UserCommunicator> communicator_;
};

// The base of send requests, which implements MPI_Cancel for them.
class Cancellable : public UserRequest {
 public:
  Cancellable(UserCommunicator& communicator, int destination)
      : UserRequest(communicator), destination_(destination) {}

  bool is_done() const override { return !cancel_ || cancel_->is_done; }
  Outcome outcome() override { return {.is_cancelled = cancel_ && cancel_->succeeded}; }
  void cancel() override;

 protected:
  // The message's sequence number, or none if the send has failed.
  virtual std::optional<std::uint32_t> sequence() const = 0;

  int destination_;
  std::unique_ptr<CancelRequest> cancel_;
};

// A send that is small enough to go inline, and so is complete when it starts.
class UserSmallSend final : public Cancellable {
 public:
  UserSmallSend(UserCommunicator& communicator, const Transfer& send)
      : Cancellable(communicator, send.peer), tag_(send.tag), payload_(send.buffer.bytes()) {}

  void start() override { sequence_ = communicator()->send_inline(destination_, tag_, payload_); }

 private:
  std::optional<std::uint32_t> sequence() const override { return sequence_; }

  int tag_;
  std::uint32_t sequence_ = 0;
  std::span<const std::byte> payload_;
};

class UserSend final : public Cancellable {
 public:
  UserSend(UserCommunicator& communicator, const Transfer& send, SendMode mode)
      : Cancellable(communicator, send.peer), send_(send), mode_(mode) {}

  void start() override {
    cancel_.reset();
    request_.is_cancelling = false;
    troupe::start(request_, *communicator(), send_, mode_);
  }
  void cancel() override {
    request_.is_cancelling = true;
    Cancellable::cancel();
  }
  bool is_done() const override { return request_.is_done && Cancellable::is_done(); }
  void list_dependencies(Dependencies& dependencies) override {
    add_unless_done(dependencies, request_);
  }
  Outcome outcome() override {
    if (!request_.has_failed) return Cancellable::outcome();
    return {.failure = communicator()->failure_of(request_)};
  }

 private:
  std::optional<std::uint32_t> sequence() const override { return request_.sequence(); }

  Transfer send_;
  SendMode mode_;
  SendRequest request_;
};

class UserBufferedSend final : public Cancellable {
 public:
  UserBufferedSend(UserCommunicator& communicator, const Transfer& send)
      : Cancellable(communicator, send.peer), send_(send) {}

  void start() override {
    cancel_.reset();
    copy_ = send_buffered(*communicator(), send_);
  }

 private:
  std::optional<std::uint32_t> sequence() const override { return copy_->request.sequence(); }

  Transfer send_;
  std::shared_ptr<SendBuffer::Copy> copy_;
};

class UserReceive : public UserRequest {
 public:
  UserReceive(UserCommunicator& communicator, const Transfer& receive)
      : UserRequest(communicator), receive_(receive) {}

  void start() override {
    is_cancelled_ = false;
    troupe::start(request_, *communicator(), receive_);
  }
  bool is_done() const override { return request_.is_done; }
  bool is_interrupted() const override {
    return receive_.peer == any && request_.link.item != nullptr &&
           communicator()->unacknowledged_loss() != nullptr;
  }
  void list_dependencies(Dependencies& dependencies) override {
    if (!request_.is_done)
      dependencies.push_back(is_interrupted() ? Dependency() : Dependency::of(request_));
  }
  Outcome outcome() override {
    if (!request_.is_done) [[unlikely]]
      return interruption();
    return is_cancelled_ ? Outcome{.is_cancelled = true}
                         : outcome_of(request_, *communicator(), receive_);
  }
  // Waits as a blocking call must: an interrupted receive is cancelled and throws.
  Outcome wait();
  void cancel() override { is_cancelled_ |= communicator()->engine().messaging.cancel(request_); }

 protected:
  Transfer receive_;
  ReceiveRequest request_;

 private:
  Outcome interruption() const;

  bool is_cancelled_ = false;
};

// A receive that completed inline, as its message was already there.
class UserSmallReceive final : public UserRequest {
 public:
  UserSmallReceive(UserCommunicator& communicator, const Header& header)
      : UserRequest(communicator),
        source_(header.envelope.source),
        tag_(header.envelope.tag),
        bytes_(header.bytes) {}

  Outcome outcome() override { return {source_, tag_, bytes_}; }
  void cancel() override {}

 private:
  int source_;
  int tag_;
  std::size_t bytes_;
};

class UserMatchedReceive final : public UserReceive {
 public:
  UserMatchedReceive(UserCommunicator& communicator, const Transfer& receive, Message& claimed)
      : UserReceive(communicator, receive), claimed_(claimed) {}

  void start() override {
    request_.destination = {receive_.buffer};
    communicator()->engine().messaging.start_receive(request_, claimed_);
  }

 private:
  Message& claimed_;
};

class UserSendReceive final : public UserReceive {
 public:
  // If the two share a buffer, a copy is sent.
  UserSendReceive(UserCommunicator& communicator, const Transfer& send, const Transfer& receive);

  void start() override {
    troupe::start(sending_, *communicator(), send_);
    UserReceive::start();
  }
  bool is_done() const override { return sending_.is_done && request_.is_done; }
  bool is_interrupted() const override { return sending_.is_done && UserReceive::is_interrupted(); }
  void list_dependencies(Dependencies& dependencies) override {
    add_unless_done(dependencies, sending_);
    UserReceive::list_dependencies(dependencies);
  }
  Outcome outcome() override {
    if (!sending_.has_failed || !request_.is_done) return UserReceive::outcome();
    return {.failure = communicator()->failure_of(sending_)};
  }
  void cancel() override {}  // Cancelling only one half is not allowed, so it never succeeds.

 private:
  Transfer send_;
  Scratch copy_;
  SendRequest sending_;
};

// Each start of a persistent one reuses the call's number, since ranks may start them in any order.
class UserCollective final : public UserRequest {
 public:
  UserCollective(UserCommunicator& communicator, const collectives::Resources& resources,
                 collectives::Operation&& operation)
      : UserRequest(communicator),
        resources_(resources),
        operation_(std::move(operation)),
        team_(collectives::begin(communicator, first_error_, operation_.signature)) {}

  void start() override {
    first_error_ = nullptr;
    communicator()->engine().progress.request_tick();
    if (operation_.may_use_areas() && !team_.is_inter()) choose_areas();
    task_ = start_in_turn(team_, [this](const collectives::Team& team) {
      return collectives::start(team, resources_, operation_);
    });
  }
  bool is_done() const override { return task_.is_done(); }
  void list_dependencies(Dependencies& dependencies) override {
    if (!is_done()) dependencies.push_back(team_.dependency());
  }
  Outcome outcome() override {
    return {.failure = task_.failure() ? task_.failure() : first_error_};
  }

 private:
  // A persistent one has no place in the order of the others, and so needs areas of its own.
  void choose_areas() {
    if (is_persistent) return team_.use_areas(&own_areas_);
    if (is_worth_a_turn(team_, operation_.is_pairwise() ? 0 : operation_.total_bytes(team_.size())))
      team_.use_areas(team_.communicator_areas());
  }

  collectives::Resources resources_;
  collectives::Operation operation_;
  collectives::FirstError first_error_;
  collectives::Team team_;
  AreaSet own_areas_{true};
  Task task_;
};

}  // namespace troupe
