#pragma once

#include <array>
#include <memory>
#include <optional>
#include <set>
#include <string>
#include <tuple>
#include <vector>

#include "base/failure.h"
#include "engine/context.h"
#include "engine/group.h"
#include "engine/signature.h"
#include "engine/skip_checker.h"

namespace troupe {

// One member's side of a collective call, in the user's words. Those that it lacks are empty.
struct Account {
  std::string call;
  std::string data;
  std::string operation;
  std::string root;
  std::string exception;  // If it has refused its arguments.

  auto fields() { return std::tie(call, data, operation, root, exception); }
};

// Of the barrier that a member makes in place of a call whose arguments it refuses. It matches only
// if all refuse. Its entry has the exception for its data.
inline constexpr Signature refusal_signature =
    signature_of(number_for("refusal"), 0, 0, 0, any_type);

// What the engine knows of a communicator that people use: its name, its members, which of them are
// lost, and what this member has passed to its recent collective calls.
class Ledger {
 public:
  // The losses that fail it only once a call needs the lost member; see deferred_losses.cpp.
  enum class Deferral : std::uint8_t { none, departures, all };

  struct Terms {
    std::string name;  // May be empty.
    // The loss of one of these fails it altogether; null stands for the whole world. In a tolerant
    // world a loss fails only collectives, unless it is brittle.
    std::shared_ptr<const Group> circle;
    bool is_brittle = false;
    std::optional<Context> parent;  // If it is revoked whenever that is.
    Deferral deferral = Deferral::none;
  };

  // A run of equal calls.
  struct Entry {
    std::string_view call;
    std::string_view operation;
    std::optional<int> root;
    std::optional<std::uint64_t> bytes;
    std::optional<Element> element;
    std::string data;  // If not empty, it stands for the two above.
    Signature signature = 0;
    std::int32_t first_tag = 0;

    Account account() const;
  };

  // The groups must outlive it.
  Ledger(Engine& engine, const Group& group, const Group* remote, Context context, Terms&& terms);
  Ledger(const Ledger&) = delete;
  Ledger& operator=(const Ledger&) = delete;
  ~Ledger();

  Context context() const { return context_; }
  WorldId world() const { return world_of(group_->peer(0)); }
  std::vector<PeerId> members() const;
  bool has_member(PeerId peer) const;
  bool defers(const Failure& loss) const {
    return terms.deferral == Deferral::all ||
           (terms.deferral == Deferral::departures && loss.is_departure());
  }
  // Such as "MPI_COMM_WORLD", and "rank 3".
  std::string title() const;
  std::string title_of(PeerId member) const;
  // Such as "MPI_Bcast on MPI_COMM_WORLD, collective 12".
  std::string title_of_call(std::string_view call, std::int32_t tag) const;

  // A repeated call does not need `make_entry()`.
  [[gnu::always_inline]] void enter(std::int32_t tag, Signature signature, const char* call,
                                    const auto& make_entry) {
    Page& page = pages_[static_cast<std::size_t>(tag & 1)];
    page.last_tag = tag;
    if (page.signature == signature && page.call == call) [[likely]]
      return;
    page.call = call;
    add(page, signature, make_entry());
  }
  // Gives the next call an entry of its own, even if it seems a repeat.
  void end_runs() { pages_[0].call = pages_[1].call = nullptr; }
  // Whether that call follows a refusal that the other members have yet to match. It must not
  // begin, as it could take the data of their next call, and a mismatch is the refusal's and not
  // its own.
  bool is_postponed(std::int32_t tag) const;
  // Null if that call is yet to be made, is postponed, or was made too long ago.
  const Entry* find(std::int32_t tag) const;

  // Whether that is a blocking call, and a later one has been made.
  bool has_ended(std::int32_t tag) const;

  Terms terms;
  const char* maker;         // The call that made it.
  std::vector<PeerId> lost;  // In the order in which this process heard of them.
  std::size_t acknowledged_count = 0;
  std::vector<std::int32_t> unmatched_refusals;   // Their tags, oldest first.
  std::shared_ptr<SkipChecker::History> history;  // Only in an actor.

 private:
  // Blocking and non-blocking calls are numbered apart.
  struct Page {
    Signature signature = 0;  // These three are of the latest call.
    std::int32_t last_tag = 0;
    const char* call = nullptr;
    std::vector<Entry> entries;  // A ring.
    std::size_t count = 0;
  };

  static void add(Page& page, Signature signature, Entry&& entry);

  Engine& engine_;
  const Group* group_;
  const Group* remote_;
  Context context_;
  std::array<Page, 2> pages_;
};

// Finds ledgers by context. Most come and go unasked for, so they are indexed only on need.
class Ledgers {
 public:
  using Index = std::set<std::pair<Context, Ledger*>>;

  void add(Ledger& ledger) { recent_.push_back(&ledger); }
  void remove(Ledger& ledger);
  const Index& all() const;
  const Ledger* find(Context context) const;
  // Those that have that context for their parent.
  std::vector<const Ledger*> dependants_of(Context context) const;
  // News of a communicator may come before it is made, or after it is freed. This tells which.
  bool was_recently_removed(Context context) const;

 private:
  mutable std::vector<Ledger*> recent_;
  mutable Index by_context_;
  mutable Index by_parent_;
  std::array<Context, 2048> removed_{};  // A ring.
  std::size_t removed_count_ = 0;
};

}  // namespace troupe
