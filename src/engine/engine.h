#pragma once

#include <array>
#include <chrono>
#include <exception>
#include <list>
#include <map>
#include <memory>
#include <vector>

#include "base/log.h"
#include "base/pool.h"
#include "base/queue.h"
#include "engine/courier.h"
#include "engine/lock.h"
#include "engine/matcher.h"
#include "engine/patience.h"
#include "engine/request.h"
#include "transport/loopback.h"
#include "transport/transport.h"

namespace troupe {

enum class SendMode : std::uint8_t { standard, synchronous };

// Sends, matches and receives messages over any transport, and runs the tasks that wait for them.
//
// If a transport fails, nothing can be said of the transfers under way. The engine then touches no
// request again, and every later call throws the same error.
class Engine final : public Listener {
 public:
  struct Network {
    Directory* directory = nullptr;
    PeerId self = 0;
    std::size_t peer_count = 1;
    std::unique_ptr<Transport> within_node;    // Null if there is no such peer.
    std::unique_ptr<Transport> between_nodes;  // Likewise.
    Courier* courier = nullptr;                // Needed only if there are GPUs.
    std::size_t unexpected_limit = 0;
    Patience patience;
  };

  Engine() = default;
  ~Engine() { disconnect(); }

  void connect(Network network);
  void flush() {
    for (Transport* transport : polled_) wait_until([&] { return transport->flush(); });
  }
  void disconnect();

  void start_send(SendRequest& send, PeerId peer, Envelope envelope, const Buffer& payload,
                  SendMode mode = SendMode::standard);
  // The request brings its destination.
  void start_receive(ReceiveRequest& receive, Envelope pattern);
  // The message that a receive would match now, if any.
  const Message* probe(const Envelope& pattern) { return matcher_.find_message(pattern); }

  // Takes that message out of matching, for one particular receive.
  Message* claim(const Envelope& pattern);
  void start_receive(ReceiveRequest& receive, Message& claimed);

  // Completes the receive, and returns true, if it has not been matched.
  bool cancel(ReceiveRequest& receive);
  // Asks the receiver to drop the message. The send must be waited for too, whatever the answer.
  void start_cancel(CancelRequest& cancel, PeerId peer, const SendRequest& send);

  // Advances every request and task as far as one look allows. Returns whether anything moved.
  bool progress();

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
    wait_until(is_met, network_.patience);
  }
  template <typename Condition>
  void wait_until(Condition is_met, const Patience& patience) {
    for (Idleness idleness; !is_met();) {
      if (progress()) {
        idleness = {};
      } else {
        rest(idleness, patience);
      }
    }
    lock_.wake_sleepers();
  }
  void wait(const Request& request) {
    wait_until([&] { return request.is_done; });
  }

  // For an owner that must destroy requests which are not done. The engine fails.
  void abandon_requests() noexcept;
  // For a task that has nobody else to report to.
  [[gnu::cold]] void fail_with(std::exception_ptr failure) noexcept;

  void add_watch(Watch& watch) { watches_.push_back(&watch); }
  void remove_watch(Watch& watch) { std::erase(watches_, &watch); }
  // For a wait that involves no message. The death of a peer on another node fails the engine
  // instead, some time after this.
  bool has_died(PeerId peer);

  PeerId self() const { return network_.self; }

  std::uint64_t node_of(PeerId peer) const { return network_.directory->node_of(peer); }
  const Card& card_of(PeerId peer) const { return network_.directory->card_of(peer); }
  std::string describe_route(PeerId peer);
  EngineLock& lock() { return lock_; }
  Pool& pool() { return pool_; }
  Explainer& explainer() { return explainer_; }

  bool on_message(PeerId peer, const Header& header, std::span<const std::byte> payload) override;
  void on_offer(PeerId peer, const Header& header, Ticket ticket) override;
  void on_sent(Outgoing& outgoing) override;
  void on_fetched(Incoming& incoming) override;

 private:
  using Clock = std::chrono::steady_clock;

  struct Idleness {
    unsigned spins = 0;
    bool may_spin = true;
    Clock::time_point since;
  };

  // Eager payload is paid for with credit, which the receiver returns once it no longer holds the
  // payload. Out of credit, a sender sends offers, which are always accepted.
  struct Budget {
    std::size_t credit = 0;  // Ours to spend on the peer.
    std::size_t owed = 0;    // The peer's, not yet returned.
  };

  struct Peer {
    Transport* transport = nullptr;  // Chosen on first use.
    std::size_t eager_limit = 0;
    std::uint32_t messages_sent = 0;
    std::uint32_t messages_matched = 0;
    std::array<Budget, 2> budgets;  // For the program's messages, and for collectives.
  };

  // A message that the engine sends of its own accord, or in place of one that it announces.
  struct Announcement {
    std::uint64_t bytes;
    Context meeting;
  };
  struct Notice : Outgoing {
    Announcement announcement{};
  };

  template <typename Work>
  auto guarded(Work work);
  void announce(SendRequest& send, PeerId peer, const Envelope& envelope, const Buffer& payload);
  Peer& route_to(PeerId peer);
  void choose_route(PeerId peer);
  bool arrive(PeerId peer, const Header& header, std::span<const std::byte> payload,
              std::optional<Ticket> offer);
  void admit_overtakers(PeerId peer);
  void deliver(ReceiveRequest& receive, PeerId peer, const Header& header,
               std::span<const std::byte> payload, std::optional<Ticket> offer);
  void deliver(ReceiveRequest& receive, Message& message);
  void discard(Message& message);
  void return_credit(PeerId peer, std::size_t budget);
  void complete(Request& request);
  void notify(PeerId peer, std::uint32_t kind, const Envelope& contents);
  void on_notice(PeerId peer, const Header& header);
  bool drop_if_unmatched(PeerId peer, std::uint32_t sequence);

  void catch_up();
  void poll_watches();
  void rest(Idleness& idleness, const Patience& patience);
  bool poll_rare_work(Clock::time_point now);
  void sleep();

  Pool pool_;
  EngineLock lock_;
  Explainer explainer_;
  Network network_;
  Loopback loopback_{*this};
  std::vector<Transport*> polled_;
  std::vector<Peer> peers_;
  std::array<std::size_t, 2> allowances_{};  // Each peer's share of each budget.
  Matcher matcher_;
  std::map<std::pair<PeerId, std::uint32_t>, Message*> overtakers_;  // Ahead of their turn.
  std::list<Notice> notices_;                                        // On their way to peers.
  std::list<ReceiveRequest> drains_;  // Each swallows a cancelled message.
  Queue<Join> ready_tasks_;
  std::vector<Watch*> watches_;
  std::uint64_t announcement_count_ = 0;
  unsigned progress_count_ = 0;
  Clock::time_point next_rare_poll_;
  std::exception_ptr failure_;
};

template <typename Work>
[[gnu::always_inline]] inline auto Engine::guarded(Work work) {
  if (failure_) [[unlikely]]
    std::rethrow_exception(failure_);
  try {
    return work();
  } catch (...) {
    fail_with(std::current_exception());
    throw;
  }
}

}  // namespace troupe
