#pragma once

#include <array>
#include <chrono>
#include <deque>
#include <exception>
#include <list>
#include <map>
#include <memory>
#include <set>
#include <tuple>
#include <unordered_map>
#include <unordered_set>
#include <vector>

#include "base/log.h"
#include "base/pool.h"
#include "base/queue.h"
#include "engine/auditor.h"
#include "engine/courier.h"
#include "engine/detective.h"
#include "engine/lock.h"
#include "engine/matcher.h"
#include "engine/patience.h"
#include "engine/request.h"
#include "engine/tracer.h"
#include "transport/loopback.h"
#include "transport/sentry.h"
#include "transport/shm/heap.h"
#include "transport/transport.h"

namespace troupe {

enum class SendMode : std::uint8_t { standard, synchronous };

// Sends, matches and receives messages in any number of worlds, each with transports of its own,
// and runs the tasks that wait for them.
//
// When a member is lost, every request with it fails, and so do the communicators that its Ledger
// says. A communicator also fails when a member revokes it, and a whole world when this process can
// no longer take part. Its receives then fail, and whatever arrives for it is dropped, which lets
// its sends finish. So a request is done, failed or not, only once nothing will touch its buffer.
//
// If a transport throws, nothing can be said of the transfers under way. The engine then touches no
// request again, and every later call throws the same error.
class Engine final : public Listener {
 public:
  using Clock = std::chrono::steady_clock;
  static constexpr Clock::time_point never = Clock::time_point::max();
  // A larger payload is worth moving in parts, both ends at once.
  static constexpr std::size_t small_bytes = 4096;

  // How this process is joined to one world.
  struct Network {
    Directory* directory = nullptr;
    PeerId self = 0;
    std::size_t peer_count = 1;
    std::unique_ptr<Transport> within_node;    // Null if there is no such peer.
    std::unique_ptr<Transport> between_nodes;  // Likewise.
    std::unique_ptr<Sentry> sentry;            // Null in some tests.
    Courier* courier = nullptr;                // Needed only if there are GPUs.
    std::size_t unexpected_limit = 0;
    Patience patience;
    bool is_tolerant = false;  // Members that are left go on with each other.
    bool is_strict = false;    // No send of the program's is done until it is matched.
  };

  Engine() { underway_.earlier = underway_.later = &underway_; }
  ~Engine();

  void connect(Network network);
  // Whether disconnecting would cut nothing short. Keep advancing the engine until so.
  bool flush(WorldId world);
  // Unless the world has failed already, it does so now.
  void disconnect(WorldId world, const Failure& why);

  void start_send(SendRequest& send, PeerId peer, Envelope envelope, const Buffer& payload,
                  SendMode mode = SendMode::standard);
  // The request brings its destination. With `any` source, only the peer's world counts.
  void start_receive(ReceiveRequest& receive, PeerId peer, Envelope pattern);
  // The message that a receive would match now, if any.
  const Message* probe(const Envelope& pattern) { return matcher_.find_message(pattern); }

  // In at_once.h:
  bool can_send_at_once(PeerId peer, Context context, std::size_t bytes);
  std::uint32_t send_at_once(PeerId peer, const Envelope& envelope, Signature signature,
                             std::span<const std::byte> payload);
  bool take_at_once(PeerId peer, const Envelope& pattern, const auto& take);
  bool receive_at_once(PeerId peer, const Envelope& pattern, const auto& take);

  // A number for Outgoing::edition.
  std::uint64_t new_edition() { return ++edition_count_; }

  // Takes that message out of matching, for one particular receive.
  Message* claim(const Envelope& pattern);
  void start_receive(ReceiveRequest& receive, Message& claimed);

  // Completes the receive, and returns true, if it has not been matched.
  bool cancel(ReceiveRequest& receive);
  // Asks the receiver to drop the message. The send must be waited for too, whatever the answer. A
  // receiver that is outside MPI is woken; see transport/wake_socket.h.
  void start_cancel(CancelRequest& cancel, PeerId peer, std::optional<std::uint32_t> sequence);

  // Advances every request and task as far as one look allows. Returns whether anything moved.
  bool progress();

  // Advances until nothing moves, within reason.
  void catch_up();
  // For a caller that is about to look at many requests: advances for about as long as that takes.
  void catch_up_for(std::size_t request_count, Clock::duration latest_look = {});

  // For a call that must not block. The condition may act when it is met, here and below: it is not
  // asked again.
  template <typename Condition>
  bool test(Condition is_met) {
    if (is_met()) return true;
    catch_up();
    return is_met();
  }

  template <typename Condition>
  void wait_until(Condition is_met) {
    wait_until(is_met, patience_);
  }
  // Returns false if the deadline came first.
  template <typename Condition>
  bool wait_until(Condition is_met, const Patience& patience, Clock::time_point deadline = never) {
    for (Idleness idleness; !is_met();) {
      if (recent_time_ >= deadline) return false;
      if (progress()) {
        idleness = {};
      } else {
        rest(idleness, patience, deadline);
      }
    }
    lock_.wake_sleepers();
    return true;
  }
  // For a call of the program's, which may be in a deadlock. `list` is as a Waiter takes it.
  template <typename Condition, typename Lister>
  void block_until(Condition is_met, const Lister& list) {
    const Waiter waiter(witness_.first_waiter, caller, list);
    wait_until(is_met);
  }
  // The same for one that may be left with its requests as they are. It throws at that many
  // verdicts of deadlock: at the second, if the first may free others to release it.
  template <typename Condition, typename Lister>
  void block_until(Condition is_met, const Lister& list, int verdict_limit) {
    const Waiter waiter(witness_.first_waiter, caller, list);
    wait_until([&] {
      if (waiter.verdict_count >= verdict_limit) throw deadlock_.error();
      return is_met();
    });
  }
  const Patience& patience() const { return patience_; }

  // Null while messages can go in that context.
  const Failure* failure_of(WorldId world, Context context) const {
    return worlds_[world]->is_troubled ? look_up_failure(world, context) : nullptr;
  }
  const Failure* failure_of(WorldId world) const {
    const std::optional<Failure>& failure = worlds_[world]->failure;
    return failure ? &*failure : nullptr;
  }
  // Why a request in that context has failed.
  const Failure& error_of(PeerId peer, Context context) const;
  const Failure* loss_of(PeerId peer) const;
  const std::deque<Failure>& losses_in(WorldId world) const { return worlds_[world]->losses; }
  const Failure& latest_deadlock() const { return deadlock_; }
  // Zero until a member is lost. It then changes with each loss, and each request that fails.
  std::uint64_t count_of_harms() const { return count_of_harms_; }
  // Whether that context's failure was another rank's finding.
  bool is_hearsay(WorldId world, Context context) const;
  bool is_tolerant(WorldId world) const { return worlds_[world]->is_tolerant; }
  bool is_troubled(WorldId world) const { return worlds_[world]->is_troubled; }
  // These two tell the other members. The first failure is the one that is kept. One that names
  // another rank as lost does not fail the whole world.
  void fail_world(WorldId world, const Failure& failure);
  void revoke(std::span<const PeerId> members, Context context, const Failure& failure);

  // For a Ledger.
  void enroll(Ledger& ledger);
  void strike_off(Ledger& ledger);
  const Ledger* ledger_of(Context context) const;
  std::vector<Message*> held_messages() const { return matcher_.held_messages(); }

  // For an owner that must destroy requests which are not done. The engine fails.
  void abandon_requests() noexcept;
  // For a courier, when its end of a message is done.
  void finish(Request& request, bool has_failed);

  void add_watch(Watch& watch) { watches_.push_back(&watch); }
  void remove_watch(Watch& watch) { std::erase(watches_, &watch); }
  // For a wait that involves no message. The death of a peer on another node shows as a loss
  // instead, some time after this.
  bool has_died(PeerId peer);

  PeerId self_in(WorldId world) const { return worlds_[world]->self; }
  std::uint64_t node_of(PeerId peer) const { return directory_of(peer).node_of(peer); }
  std::uint64_t agreed_node_of(PeerId peer) const {
    return directory_of(peer).agreed_node_of(peer);
  }
  const Card& card_of(PeerId peer) const { return directory_of(peer).card_of(peer); }
  std::string describe_route(PeerId peer);
  EngineLock& lock() { return lock_; }
  Pool& pool() { return pool_; }
  shm::Heap& heap() { return heap_; }
  Explainer& explainer() { return explainer_; }
  Auditor& auditor() { return auditor_; }
  Witness& witness() { return witness_; }
  Detective& detective() { return detective_; }
  Tracer::Route kind_of_route(PeerId peer) const;
  // Looks for mistakes and deaths. The engine does so five times a second while it advances.
  void make_round(Clock::time_point now);

  bool on_message(PeerId peer, const Header& header, std::span<const std::byte> payload) override;
  void on_offer(PeerId peer, const Header& header, Ticket ticket) override;
  void on_sent(Outgoing& outgoing) override;
  void on_fetched(Incoming& incoming) override;
  void on_lost(PeerId peer, std::string reason) override;

  // Whether a message with that header is the program's or a collective's, and not a notice.
  static bool is_message(const Header& header) { return header.kind <= parcel_kind; }

  Caller caller;
  std::unique_ptr<Tracer> tracer;  // Null unless calls are being traced.

 private:
  friend Auditor;
  friend Detective;
  friend Witness;

  // The values of Header::kind. All but the first four are *notices* between engines, which have
  // no sequence, and keep their contents in the envelope's context, source and tag.
  enum Kind : std::uint8_t {
    message_kind,
    uncredited_kind,    // An offer that would have gone eagerly, had its sender had credit.
    parcel_kind,        // A message that Transport::send_parcel has sent.
    announcement_kind,  // Of a message for the couriers. It has an Announcement for its payload.
    credit_kind,        // An amount, nothing, and a budget.
    recall_kind,        // The same, to ask for up to that much unspent credit back.
    refund_kind,        // The same, in answer.
    cancel_kind,        // Its number in `cancels_` or zero, and the message's sequence number.
    overtook_kind,      // The same, sent back because the message has not arrived yet.
    cancelled_kind,     // That number, nothing, and whether the message was dropped.
    failure_kind,       // Of the world. The payload is a Failure.
    revocation_kind,    // A context, and the same payload.
    audit_kind,         // The payload is the auditor's.
    inquiry_kind,       // The payload is the detective's.
  };

  struct Idleness {
    unsigned spins = 0;
    bool may_spin = true;
    Clock::time_point since;
  };

  // One peer's part in flow control, which credit.cpp explains.
  struct Budget {
    std::size_t credit = 0;  // Ours to spend on the peer.
    std::size_t owed = 0;    // The peer's, not yet returned.
  };
  // Credit that a peer has beyond its share.
  struct Loan {
    std::size_t amount = 0;
    bool may_be_unspent = false;  // The peer has been sent credit since the last recall.
    bool is_recalled = false;     // And the answer has not come.
  };
  // What a world's peers may have this process hold, in one budget.
  struct CreditPool {
    std::size_t limit = 0;
    std::size_t share = 0;  // Which each peer has unasked.
    std::size_t spare = 0;  // The rest of the limit, less the loans.
    std::map<PeerId, Loan> loans;
  };
  // Fetches the payload of an unexpected offer into its Message.
  struct Prefetch : ReceiveRequest {
    Message* message = nullptr;
    ReceiveRequest* successor = nullptr;  // A receive that has matched it meanwhile.
  };

  // An early message costs its record too, so a flood of empty ones is bounded as well.
  static constexpr std::size_t cost_of(std::size_t payload_bytes) {
    return payload_bytes + sizeof(Message);
  }
  // Whether its send goes on until this process fetches the payload.
  static bool awaits_fetch(const Message& message) {
    return message.offer && !message.is_arriving && message.header.kind <= uncredited_kind;
  }
  static constexpr std::size_t budget_of(Context context) {
    return is_for_collectives(context) ? 1 : 0;
  }

  struct Peer {
    Transport* transport = nullptr;  // Chosen on first use.
    Transport::Rings rings;          // Null until they have been asked for.
    std::size_t eager_limit = 0;
    std::uint32_t messages_sent = 0;
    std::uint32_t messages_matched = 0;
    std::array<Budget, 2> budgets;  // For the program's messages, and for collectives.
    bool is_lost = false;
    std::uint32_t notices_sent = 0;  // Of the kinds that can end a wait.
    std::uint32_t notices_heard = 0;
  };

  struct Revocation {
    Failure failure;
    PeerId teller;
    std::set<PeerId> aware;  // Those that have told us of it.
    std::set<PeerId> told;
    std::uint64_t expiry = 0;  // Its place in an `Expiries`, or zero if it has none.
  };

  // Revocations that have no ledger, oldest first. Only the latest are kept.
  using Expiries = std::map<std::uint64_t, std::pair<WorldId, Context>>;

  // Once a world is closed, only its failure is left.
  struct WorldState : Network {
    std::vector<Peer> peers;
    bool is_troubled = false;  // Something in it has failed.
    std::array<CreditPool, 2> pools;
    std::optional<Failure> failure;
    std::deque<Failure> losses;
    // By family, or by the context of a family's collectives if only those have failed.
    std::map<Context, Revocation> revoked;
  };

  // Goes in place of a message that the couriers carry.
  struct Announcement {
    std::uint64_t bytes;
    Context meeting;
    std::uint64_t signature;
  };
  // A message that the engine sends of its own accord.
  struct Notice : Outgoing {
    PeerId peer = 0;
    std::string bytes;
    std::list<Notice>::iterator place;  // In `notices_`.
  };

  template <typename Work>
  auto guarded(Work work);
  WorldState& world_with(PeerId peer) const { return *worlds_[world_of(peer)]; }

  // In worlds.cpp:
  Directory& directory_of(PeerId peer) const;
  void list_connections();

  // In engine.cpp:
  void announce(SendRequest& send, PeerId peer, const Envelope& envelope, const Buffer& payload);
  Peer& route_to(PeerId peer);
  void choose_route(PeerId peer);
  bool arrive(PeerId peer, const Header& header, std::span<const std::byte> payload,
              std::optional<Ticket> offer);
  void admit_overtakers(PeerId peer);
  void hold(Message& message);
  void deliver(ReceiveRequest& receive, PeerId peer, const Header& header,
               std::span<const std::byte> payload, std::optional<Ticket> offer);
  void deliver(ReceiveRequest& receive, Message& message);
  void release_sender_of(Message& offer);
  void dispute(ReceiveRequest& receive, PeerId peer, const Header& header,
               std::span<const std::byte> payload, std::optional<Ticket> offer);
  ReceiveRequest& new_drain();
  void drop(Message& message);
  void discard(Message& message);
  void track(Request& request, PeerId peer);
  static void untrack(Request& request);
  void complete(Request& request);
  void trace(PeerId peer, std::uint64_t bytes, bool has_waited);

  // In credit.cpp:
  static void share_out_credit(WorldState& world);
  void owe_credit(WorldState& world, PeerId peer, const Header& header);
  void return_credit(PeerId peer, std::size_t budget);
  void lend_credit(PeerId peer, std::size_t budget);
  void collect_loan(PeerId peer, std::size_t budget, std::size_t kept);
  void recall_loans(WorldId world, std::size_t budget);
  bool on_credit_notice(PeerId peer, const Header& header);
  void await_room(Message& offer);
  bool prefetch_offers();
  void prefetch(Message& offer);
  void finish_prefetch(Message& message);
  void forget_credit(PeerId peer);
  bool awaits_refund(WorldId world) const;
  static std::tuple<WorldId, std::size_t, std::uint64_t> turn_of(const Message& offer) {
    return {world_of(offer.peer), budget_of(offer.header.envelope.context), offer.stamp};
  }

  // In at_once.h:
  Peer* clear_route_to(PeerId peer);
  Peer* clear_route_from(PeerId peer, const Envelope& pattern);
  bool is_next_message(const Peer& route, const shm::Cell& cell) const;
  bool take_message(PeerId peer, Peer& route, const shm::Cell& cell, const Envelope& pattern,
                    const auto& take);

  // In deferred_losses.cpp:
  const Failure* loss_that_fails_any_source(const Ledger& ledger) const;
  void apply_deferred_loss(PeerId peer, Context context, bool has_any_source = false);
  void apply_deferred_loss_to_pending(PeerId peer, bool has_cut_off_transfer);

  // In notices.cpp:
  static bool can_end_a_wait(std::uint32_t kind) {
    return kind >= cancel_kind && kind <= revocation_kind;
  }
  void notify(PeerId peer, Kind kind, const Envelope& contents, std::string payload = {},
              std::uint32_t sequence = 0);
  bool on_notice(PeerId peer, const Header& header, std::string_view payload);
  bool drop_if_unmatched(PeerId peer, std::uint32_t sequence);
  void call_off(const Need& need);
  void wake_receivers_of_cancelled_sends();

  // In revocation.cpp:
  Revocation* find_revocation(WorldId world, Context context) const;
  const Failure* look_up_failure(WorldId world, Context context) const;
  void tell_of_revocation(std::span<const PeerId> members, Context key, const Failure& failure);
  void mark_revoked(PeerId teller, Context key, const Failure& failure);
  void act_on_revocations();
  void tell_once(PeerId peer, Context context);
  void schedule_expiry(WorldId world, Context key, bool is_freed);
  bool may_drop(const Message& message);

  // In failure.cpp:
  bool refuses(Request& request, PeerId peer, Context context);
  bool hear_bad_news();
  void lose(PeerId peer, const Failure& failure);
  void apply_loss(Ledger& ledger, const Failure& loss);
  void sweep_out_failures(WorldId world);
  void salvage_parcels(PeerId peer);
  void forget(PeerId peer);
  void forget_all(WorldId world);
  std::vector<Request*> requests_underway() const;
  Needs pending_needs() const;  // The receives that are posted, and the sends under way.
  [[gnu::cold]] void break_down(std::exception_ptr failure) noexcept;

  // In progress.cpp:
  void poll_watches();
  void rest(Idleness& idleness, const Patience& patience, Clock::time_point deadline);
  bool poll_rare_work(Clock::time_point now);
  void give_way();
  void sleep(Clock::time_point deadline);

  Pool pool_;
  shm::Heap heap_;
  EngineLock lock_;
  Explainer explainer_;
  Auditor auditor_{*this};
  Witness witness_{*this};
  Detective detective_{*this};
  Ledgers ledgers_;
  std::vector<std::unique_ptr<WorldState>> worlds_;
  Loopback loopback_{*this};
  // These three are of the worlds that are open.
  std::vector<Transport*> polled_;
  std::vector<WorldState*> guarded_by_sentries_;
  Patience patience_;
  Matcher matcher_;
  std::unordered_set<Message*> claimed_offers_;
  // Unexpected offers of `uncredited_kind` that wait for room, by `turn_of`.
  std::map<std::tuple<WorldId, std::size_t, std::uint64_t>, Message*> uncredited_;
  std::unordered_map<const Message*, Prefetch> prefetches_;
  std::unordered_map<std::uint64_t, CancelRequest*> cancels_;  // Unanswered, by number.
  std::uint64_t cancel_count_ = 0;
  Request underway_;                                                 // The head of their list.
  std::map<std::pair<PeerId, std::uint32_t>, Message*> overtakers_;  // Ahead of their turn.
  std::list<Notice> notices_;                                        // On their way to peers.
  std::list<ReceiveRequest> drains_;  // Each swallows a message that is not wanted.
  std::size_t drains_after_sweep_ = 0;
  // Revocations whose requests and messages are yet to be failed, all in one pass.
  std::set<std::pair<WorldId, Context>> fresh_revocations_;
  Expiries revoked_and_freed_;
  Expiries revoked_and_unknown_;
  std::uint64_t expiry_count_ = 0;
  // Heard while a transport was at work, and so not acted on yet.
  std::vector<std::pair<WorldId, Failure>> bad_news_;
  // Broken connections, each with the time until which a sentry may yet tell of their cause.
  struct Suspicion {
    WorldId world;
    Failure failure;
    Clock::time_point due;
  };
  std::vector<Suspicion> suspicions_;
  Queue<Join> ready_tasks_;
  std::vector<Watch*> watches_;
  std::uint64_t announcement_count_ = 0;
  std::uint64_t edition_count_ = 0;
  unsigned progress_count_ = 0;
  unsigned count_at_once_ = 0;
  unsigned yield_count_ = 0;
  std::uint64_t count_of_harms_ = 0;
  Clock::time_point recent_time_;
  Clock::time_point next_rare_poll_;
  Clock::time_point next_sentry_poll_;
  Clock::time_point next_round_;
  Failure deadlock_;
  std::exception_ptr failure_;
};

inline Engine::Peer& Engine::route_to(PeerId peer) {
  Peer& route = world_with(peer).peers[index_of(peer)];
  if (route.transport == nullptr) [[unlikely]]
    choose_route(peer);
  return route;
}

inline void Engine::owe_credit(WorldState& world, PeerId peer, const Header& header) {
  const std::size_t budget = budget_of(header.envelope.context);
  std::size_t& owed = world.peers[index_of(peer)].budgets[budget].owed;
  owed += cost_of(header.bytes);
  if (owed >= world.pools[budget].share / 4) [[unlikely]]
    return_credit(peer, budget);
}

inline void Engine::track(Request& request, PeerId peer) {
  if (request.is_done) return;
  request.peer = peer;
  request.later = &underway_;
  request.earlier = std::exchange(underway_.earlier, &request);
  request.earlier->later = &request;
}

inline void Engine::untrack(Request& request) {
  if (request.later == nullptr) return;
  request.earlier->later = request.later;
  std::exchange(request.later, nullptr)->earlier = request.earlier;
}

template <typename Work>
[[gnu::always_inline]] inline auto Engine::guarded(Work work) {
  if (failure_) [[unlikely]]
    std::rethrow_exception(failure_);
  try {
    return work();
  } catch (...) {
    break_down(std::current_exception());
    throw;
  }
}

}  // namespace troupe
