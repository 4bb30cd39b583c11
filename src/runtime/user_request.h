#pragma once

#include <exception>

#include "engine/request.h"
#include "runtime/objects.h"

namespace troupe {

// As a source or a destination: MPI_PROC_NULL.
inline constexpr int nobody = -2;

// What a status reports. As it stands, it is MPI's empty status.
struct Outcome {
  int source = any;
  int tag = any;
  std::size_t bytes = 0;
  std::exception_ptr failure;
};

[[gnu::cold]] std::exception_ptr truncation_of(const ReceiveRequest& receive);

inline Outcome outcome_of(const ReceiveRequest& receive) {
  return {receive.matched.source, receive.matched.tag, receive.received_bytes(),
          receive.is_truncated() ? truncation_of(receive) : nullptr};
}

// The arguments of a send or a receive, checked.
struct Transfer {
  Buffer buffer;
  int peer = nobody;
  int tag = 0;
};

inline void start(SendRequest& request, const Communicator& communicator, const Transfer& send,
                  SendMode mode) {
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

// An operation that a program holds by an MPI_Request.
class UserRequest : public Object {
 public:
  static constexpr Kind own_kind = Kind::request;

  explicit UserRequest(UserCommunicator& communicator)
      : Object(own_kind), communicator_(communicator) {}

  UserCommunicator& communicator() const { return *communicator_; }

  virtual void start() = 0;
  virtual bool is_done() const = 0;
  // Only when it is done.
  virtual Outcome outcome() { return {}; }

 private:
  Reference<UserCommunicator> communicator_;
};

class UserSend final : public UserRequest {
 public:
  UserSend(UserCommunicator& communicator, const Transfer& send, SendMode mode)
      : UserRequest(communicator), send_(send), mode_(mode) {}

  void start() override { troupe::start(request_, communicator(), send_, mode_); }
  bool is_done() const override { return request_.is_done; }

 private:
  Transfer send_;
  SendMode mode_;
  SendRequest request_;
};

class UserReceive final : public UserRequest {
 public:
  UserReceive(UserCommunicator& communicator, const Transfer& receive)
      : UserRequest(communicator), receive_(receive) {}

  void start() override { troupe::start(request_, communicator(), receive_); }
  bool is_done() const override { return request_.is_done; }
  Outcome outcome() override { return outcome_of(request_); }

 private:
  Transfer receive_;
  ReceiveRequest request_;
};

}  // namespace troupe
