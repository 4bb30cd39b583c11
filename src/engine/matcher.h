#pragma once

#include <array>
#include <map>
#include <optional>
#include <vector>

#include "base/pool.h"
#include "engine/envelope_table.h"
#include "engine/request.h"

namespace troupe {

// Which of its source and tag a pattern leaves open, as two bits.
inline constexpr std::size_t wildcard_kinds = 4;

// An unexpected message: one that arrived before its receive was posted.
struct Message {
  enum class Payload : std::uint8_t {
    here,
    with_sender,  // It is a rendezvous request.
    arriving,     // It was one, and its payload is being prefetched.
    lost,         // It was one, and its sender is lost or has been released.
  };

  rendezvous::Request request() const {
    return rendezvous::from_payload<rendezvous::Request>(bytes.bytes()).value();
  }

  Member* member = nullptr;
  Header header;
  Scratch bytes;  // The payload, or else the request.
  Payload payload : 2 = Payload::here;

  // The matcher's.
  std::uint64_t stamp : 56 = 0;
  std::array<EnvelopeTable<Message>::Link, wildcard_kinds> links;
};
static_assert(sizeof(Message) <= 256, "a backlog would take a quarter more memory");

// Pairs messages with receives in MPI's order, at a cost that does not grow with the backlog.
//
// A receive is filed under its pattern, so a message looks under the four patterns that fit it and
// takes the receive with the earliest stamp. A message is filed under each pattern that fits it, so
// a receive looks in one place. Kinds of wildcard that the program does not use cost nothing.
class Matcher {
 public:
  void post(ReceiveRequest& receive, const Envelope& pattern) {
    const std::size_t kind = kind_of(pattern);
    receive.stamp = next_stamp_++;
    ++receive_count_;
    receives_[kind].insert(receive.link, pattern, receive);
  }

  // Returns false if it has been matched already.
  bool withdraw(ReceiveRequest& receive) {
    if (receive.link.item == nullptr) return false;
    receives_[kind_of(receive.link.key)].erase(receive.link);
    --receive_count_;
    return true;
  }

  ReceiveRequest* find_receive(const Envelope& envelope) {
    ReceiveRequest* earliest = nullptr;
    for (std::size_t kind = 0; kind < wildcard_kinds; ++kind) {
      if (receives_[kind].empty()) continue;
      ReceiveRequest* receive = receives_[kind].oldest(pattern_of(envelope, kind));
      if (receive && (!earliest || receive->stamp < earliest->stamp)) earliest = receive;
    }
    return earliest;
  }
  ReceiveRequest* take_receive(const Envelope& envelope) {
    ReceiveRequest* receive = find_receive(envelope);
    if (receive != nullptr) withdraw(*receive);
    return receive;
  }

  void add(Message& message);
  void remove(Message& message);

  Message* find_message(const Envelope& pattern) {
    if (messages_[0].empty()) return nullptr;
    const std::size_t kind = kind_of(pattern);
    if (!is_indexed_[kind]) index_messages(kind);
    return messages_[kind].oldest(pattern);
  }

  // The one with that Header::sequence, if any.
  Message* find_message(const Member& member, std::uint32_t sequence);

  bool has_receives() const { return receive_count_ > 0; }
  std::vector<Message*> unexpected_messages() const { return messages_[0].items(); }
  std::vector<ReceiveRequest*> posted_receives() const;

 private:
  static std::size_t kind_of(const Envelope& pattern) {
    return (pattern.source == any ? 1U : 0U) | (pattern.tag == any ? 2U : 0U);
  }
  static Envelope pattern_of(const Envelope& envelope, std::size_t kind) {
    return {envelope.context, (kind & 1) != 0 ? any : envelope.source,
            (kind & 2) != 0 ? any : envelope.tag};
  }
  void file(Message& message, std::size_t kind);
  void index_messages(std::size_t kind);

  std::array<EnvelopeTable<ReceiveRequest>, wildcard_kinds> receives_;
  std::array<EnvelopeTable<Message>, wildcard_kinds> messages_;
  std::array<bool, wildcard_kinds> is_indexed_{true};
  // Either empty or complete, so that it costs nothing until a send is cancelled.
  std::map<std::pair<const Member*, std::uint32_t>, Message*> by_sequence_;
  std::uint64_t next_stamp_ = 1;  // A message that has never been added has zero.
  std::size_t receive_count_ = 0;
};

}  // namespace troupe
