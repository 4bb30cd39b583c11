// The engine's messaging: from a started request to a completed one. It sends eagerly or by
// rendezvous, puts arrivals back in order, matches them, and queues those that are unexpected.
//
// A request is done, failed or not, only once nothing will touch its buffer.
#pragma once

#include <functional>
#include <list>
#include <map>
#include <unordered_set>

#include "engine/cancellation.h"
#include "engine/flow_control.h"
#include "engine/waiter.h"
#include "rendezvous/rendezvous.h"

namespace troupe {

namespace shm {
struct Cell;
}

enum class SendMode : std::uint8_t { standard, synchronous };

class Messaging final : public Transport::Listener, public rendezvous::Owner, ProgressSource {
 public:
  // A larger payload goes through bounce buffers if it can, so that the two ends' copies overlap.
  static constexpr std::size_t small_bytes = 4096;

  explicit Messaging(Engine& engine);
  ~Messaging() override;

  void start_send(SendRequest& send, Member& to, Envelope envelope, const Buffer& payload,
                  SendMode mode = SendMode::standard);
  // The request brings its destination. With `any` source, only the member's world counts.
  void start_receive(ReceiveRequest& receive, Member& from, Envelope pattern);
  // The message that a receive would match now, if any.
  const Message* probe(const Envelope& pattern) { return matcher_.find_message(pattern); }
  // Takes that message out of matching, for one particular receive.
  Message* claim(const Envelope& pattern);
  void start_receive(ReceiveRequest& receive, Message& claimed);
  // Completes the receive, and returns true, if it has not been matched.
  bool cancel(ReceiveRequest& receive);

  // In inline.h:
  bool can_send_inline(const Member& to, Context context, std::size_t bytes) const;
  std::uint32_t send_inline(Member& to, const Envelope& envelope, Signature signature,
                            std::span<const std::byte> payload);
  bool try_receive_inline(Member& from, const Envelope& pattern, const auto& take);
  bool receive_inline(Member& from, const Envelope& pattern, const auto& take);

  // For faults and diagnosis:

  // The sends and the matched receives, which only their peers can finish.
  std::vector<Request*> requests_under_way() const;
  std::vector<ReceiveRequest*> posted_receives() const { return matcher_.posted_receives(); }
  std::vector<Message*> unexpected_messages() const { return matcher_.unexpected_messages(); }
  const std::unordered_set<Message*>& claimed_messages() const { return claimed_; }
  // Whether its send goes on until this process gets the payload.
  static bool holds_up_sender(const Message& message) {
    return message.payload == Message::Payload::with_sender &&
           !rendezvous::Rendezvous::is_buffered(message.header);
  }
  // Fails the receives, and drops the messages, that failures in that world have made hopeless.
  void sweep_out_failures(const World& world);
  // Stops all transfers with the members, for good. What they have sent whole can still be
  // received. `is_graceful` is as Transport::disconnect takes it.
  void cut_off(std::span<Member* const> members, bool is_graceful);
  void admit_early_arrivals(World& world);
  void drop_early_arrivals(World& world);
  // For a collective's message whose signature is not that of its receive.
  std::function<void(Member& sender, const Header& header)> on_mismatch;

  // For its own parts:

  void track(Request& request, Member& member);
  void finish(Request& request, bool has_failed);
  void fail_if_unmatched(ReceiveRequest& receive);
  bool drop_if_unmatched(const Member& member, std::uint32_t sequence);
  // The receive has its destination and its rendezvous request.
  void get_payload(ReceiveRequest& receive, Member& from, const Header& header);
  void deliver_prefetched(ReceiveRequest& receive, Message& message);

  bool on_message(PeerId peer, const Header& header, std::span<const std::byte> payload) override;
  void on_sent(Outgoing& outgoing) override;
  void on_lost(PeerId peer, std::string reason) override;
  void on_exhausted(std::optional<PeerId> peer, std::string reason) override;
  void on_request(PeerId peer, const Header& header, const rendezvous::Request& request) override;
  void on_send_ended(Outgoing& outgoing) override;
  void on_receive_ended(rendezvous::Incoming& incoming) override;

 private:
  Engine& engine_;

 public:
  rendezvous::Rendezvous rendezvous;
  Routes routes{engine_, *this};
  ControlMessages control{routes};
  FlowControl flow_control{engine_, control};
  Cancellation cancellation{engine_, control};

 private:
  // What has come of a message: its payload, or if its header says so its rendezvous request.
  struct Arrival {
    const Header& header;
    std::span<const std::byte> bytes;
    bool is_request;
  };

  // In messaging.cpp:
  bool is_idle() const override;
  static bool must_be_stoppable(const Member& member);
  bool fail_if_context_has_failed(Request& request, const Member& member, Context context);
  void send_otherwise(SendRequest& send, Member& to, SendMode mode);
  Member* find_sender(PeerId peer, const Header& header);
  void divert(PeerId peer, const Arrival& arrival);
  bool arrive(Member& from, const Arrival& arrival);
  void admit_out_of_order(Member& from);
  void queue_unexpected(Message& message);
  void deliver(ReceiveRequest& receive, Member& from, const Arrival& arrival);
  void deliver(ReceiveRequest& receive, Message& message);
  void dispute(ReceiveRequest& receive, Member& from, const Arrival& arrival);
  static void untrack(Request& request);
  void complete(Request& request);
  void trace(const Member& member, std::uint64_t bytes, bool has_waited) const;

  // In dropping.cpp:
  ReceiveRequest& new_drain();
  void drop(Message& message);
  void destroy(Message& message);
  void salvage(Message& message);

  // In inline.h:
  bool may_receive_inline(const Member& from, const Envelope& pattern);
  bool is_next_message(const Member& from, const shm::Cell& cell) const;
  bool take_message(Member& from, const shm::Cell& cell, const Envelope& pattern, const auto& take);

  Matcher matcher_;
  Request under_way_;                     // The head of their list.
  std::unordered_set<Message*> claimed_;  // Of those that were rendezvous requests.
  std::map<std::pair<const Member*, std::uint32_t>, Message*> out_of_order_;  // By sequence.
  std::list<ReceiveRequest> drains_;  // Each receives a message that is not wanted.
  std::size_t drains_after_sweep_ = 0;
  unsigned inline_count_ = 0;
};

inline void Messaging::track(Request& request, Member& member) {
  if (request.is_done) return;
  request.member = &member;
  request.later = &under_way_;
  request.earlier = std::exchange(under_way_.earlier, &request);
  request.earlier->later = &request;
}

inline void Messaging::untrack(Request& request) {
  if (request.later == nullptr) return;
  request.earlier->later = request.later;
  std::exchange(request.later, nullptr)->earlier = request.earlier;
}

}  // namespace troupe
