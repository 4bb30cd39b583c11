// Flow control: how much unexpected payload each member may have this process hold.
//
// Eager payload is paid for with *credit*, which the receiver returns once it no longer holds the
// payload. Half of a world's limit is shared out equally, and is the members' to keep. The other
// half is *lent* to those that run out.
//
// Out of credit, a sender sends rendezvous requests, which are always accepted. If such a request
// is unexpected, the receiver lends its cost and *prefetches* the payload, which ends the send as
// if it had been eager. When there is nothing left to lend, it collects the credit of messages that
// have been received, and *recalls* what the borrowers have not spent.
#pragma once

#include <map>
#include <tuple>
#include <unordered_map>

#include "engine/control.h"
#include "engine/matcher.h"

namespace troupe {

class FlowControl final : public ProgressSource {
 public:
  struct Credit {
    static constexpr ControlKind kind = ControlKind::credit;
    enum Action : std::uint8_t {
      grant,
      recall,  // Asks for up to that much unspent credit back.
      refund,  // In answer.
    };
    friend constexpr Action last_of(Action /*any*/) { return refund; }

    Action action = grant;
    bool is_for_collectives = false;
    std::uint64_t amount = 0;

    auto fields() { return std::tie(action, is_for_collectives, amount); }
  };

  // An unexpected message costs its record too, so a flood of empty ones is bounded as well.
  static constexpr std::size_t cost_of(std::size_t payload_bytes) {
    return payload_bytes + sizeof(Message);
  }
  static constexpr std::size_t budget_of(Context context) {
    return is_for_collectives(context) ? 1 : 0;
  }

  FlowControl(Engine& engine, ControlMessages& control);

  static void share_out(World& world);
  // For an eager message whose payload this process no longer holds.
  void owe(Member& member, const Header& header) {
    const std::size_t budget = budget_of(header.envelope.context);
    std::size_t& owed = member.budgets[budget].owed;
    owed += cost_of(header.bytes);
    if (owed >= member.world->pools[budget].share / 4) [[unlikely]]
      give_back(member, budget);
  }
  // Doubles the credit of a member that has run out, so that its next messages can be eager.
  void lend(Member& member, std::size_t budget);

  // For an uncredited request that is unexpected. It is prefetched once there is room.
  void await_room(Message& request);
  void stop_awaiting_room(const Message& request) { awaiting_room_.erase(turn_of(request)); }
  // For a receive that has matched a message whose payload is arriving.
  void deliver_after_prefetch(const Message& message, ReceiveRequest& receive);
  void end_prefetch(ReceiveRequest& prefetch);
  // For a member that has been cut off. What it had been lent goes to the others.
  void forget(Member& member);
  // The messages that have been matched, and so are known only here.
  std::vector<Message*> matched_messages() const;

  bool poll() override;
  bool is_idle() const override;

 private:
  struct Prefetch : ReceiveRequest {
    Message* message = nullptr;
    ReceiveRequest* successor = nullptr;  // A receive that has matched it meanwhile.
  };

  // Each budget's requests take their turns in the order in which they came.
  using Turn = std::tuple<WorldNumber, std::size_t, std::uint64_t>;
  static Turn turn_of(const Message& request) {
    return {request.member->own_world, budget_of(request.header.envelope.context), request.stamp};
  }

  bool on_credit(Member& member, const Credit& credit);
  void give_back(Member& member, std::size_t budget);
  static void collect_loan(Member& member, std::size_t budget, std::size_t kept);
  void recall_loans(World& world, std::size_t budget);
  void prefetch(Message& request);

  Engine& engine_;
  ControlMessages& control_;
  std::map<Turn, Message*> awaiting_room_;
  std::unordered_map<const Message*, Prefetch> prefetches_;
};

}  // namespace troupe
