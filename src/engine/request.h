// Sends and receives under way. The caller owns each, and must not move or destroy it until it is
// done.
#pragma once

#include <coroutine>
#include <cstddef>

#include "engine/envelope_table.h"
#include "engine/signature.h"
#include "engine/world.h"
#include "rendezvous/protocol.h"

namespace troupe {

// As the source or the tag of a receive.
inline constexpr std::int32_t any = -1;

// A task's wait for several requests.
struct Join {
  int pending = 0;
  bool has_failed = false;
  std::coroutine_handle<> task;
  Join* next = nullptr;
};

// How soon a rank that is otherwise idle should look at a condition again.
enum class PollInterval : std::uint8_t { microseconds, milliseconds };

// A task's wait for a condition that must be polled.
struct Watch : Join {
  explicit Watch(PollInterval interval) : interval(interval) {}
  virtual bool is_met() noexcept = 0;
  PollInterval interval;

 protected:
  ~Watch() = default;
};

struct Request {
  bool is_done = false;
  bool has_failed = false;  // Faults::error_of says why.
  bool is_send = false;
  bool is_cancelling = false;  // A send that is being cancelled, or the CancelRequest.
  Signature signature = 0;
  Join* join = nullptr;

  // The engine's. A request that only that member can finish is in a circular list.
  Member* member = nullptr;
  Request* earlier = nullptr;
  Request* later = nullptr;
};

struct SendRequest : Request, Outgoing {
  SendRequest() { is_send = true; }
  // What cancels it. None if it has failed.
  std::optional<std::uint32_t> sequence() const {
    return has_failed ? std::nullopt : std::optional(header.sequence);
  }
};

struct CancelRequest : Request {
  CancelRequest() { is_cancelling = true; }
  bool succeeded = false;
};

struct ReceiveRequest : Request, rendezvous::Incoming {
  // Known once it is matched.
  Envelope matched;
  std::size_t sent_bytes = 0;
  TypeCode sent_type = any_type;
  bool is_prefetch = false;  // The engine's.

  // A match shrinks the destination to what arrives.
  std::size_t received_bytes() const { return destination.buffer.size(); }
  bool is_truncated() const { return sent_bytes > received_bytes(); }

  // The matcher's.
  EnvelopeTable<ReceiveRequest>::Link link;
  std::uint64_t stamp = 0;
};

}  // namespace troupe
