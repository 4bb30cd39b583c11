// Finding members that disagree on a collective call.
//
// Each message of a call carries its *signature*, a hash of all that the members must agree on, and
// the receiver compares it with its own. Members that disagree may also choose different algorithms
// and never meet, so one that has waited a while asks those that it waits for. Either way it gets
// the other's words for the call, and revokes the communicator with an error that shows both.
#pragma once

#include <chrono>
#include <deque>
#include <map>
#include <memory>
#include <set>
#include <string>
#include <tuple>

#include "engine/context.h"
#include "engine/group.h"

namespace troupe {

class Ledger;

class Auditor {
 public:
  using Clock = std::chrono::steady_clock;
  static constexpr std::uint32_t signature_bits = 0xffffff;

  explicit Auditor(Engine& engine) : engine_(engine) {}

  // Never zero, which stands for a call that is not checked.
  static constexpr std::uint32_t signature_from(std::uint64_t hash) {
    return static_cast<std::uint32_t>(hash % signature_bits) + 1;
  }

  // The peers for whom the checked calls on a communicator are waiting.
  std::set<PeerId> awaited_in(Context context) const;

  // For the engine:
  void dispute(PeerId peer, const Envelope& envelope);
  void hear(PeerId peer, const Envelope& call, std::string_view payload);
  Clock::time_point next_round() const { return next_round_; }
  void make_round(Clock::time_point now);

 private:
  friend Ledger;
  struct Letter;
  using Wait = std::tuple<PeerId, Context, std::int32_t>;  // For a peer, in a call with that tag.

  std::set<Wait> list_waits() const;
  void send(const Wait& wait, const Letter& letter);

  Engine& engine_;
  std::map<Context, const Ledger*> ledgers_;
  Clock::time_point next_round_ = Clock::time_point::max();
  std::set<Wait> last_waits_;  // As of the last round.
  std::set<Wait> unanswered_;
};

// What one member has passed to a communicator's recent collective calls.
class Ledger {
 public:
  // `name` is for people, such as `world "default"`.
  Ledger(Auditor& auditor, std::shared_ptr<const Group> group, Context context, std::string name);
  Ledger(const Ledger&) = delete;
  Ledger& operator=(const Ledger&) = delete;
  ~Ledger() { auditor_.ledgers_.erase(context_); }

  const std::string& name() const { return name_; }

  // `describe()` gives the words that follow "rank 3 called". A repeated call does not need them.
  void enter(std::int32_t tag, std::uint32_t signature, const auto& describe) {
    last_tag_ = tag;
    if (entries_.empty() || entries_.back().signature != signature)
      add({tag, signature, describe()});
    if (auditor_.next_round_ == Auditor::Clock::time_point::max()) auditor_.next_round_ = {};
  }

 private:
  friend Auditor;
  // A run of equal calls.
  struct Entry {
    std::int32_t first_tag;
    std::uint32_t signature;
    std::string description;
  };

  void add(Entry entry);
  // Null if that call is yet to be made, or was made too long ago.
  const Entry* find(std::int32_t tag) const;

  Auditor& auditor_;
  std::shared_ptr<const Group> group_;
  Context context_;
  std::string name_;
  std::deque<Entry> entries_;
  std::int32_t last_tag_ = 0;
};

}  // namespace troupe
