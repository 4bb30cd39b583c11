#pragma once

#include <array>
#include <functional>
#include <memory>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "engine/area_set.h"
#include "engine/collective_history.h"
#include "engine/group.h"
#include "engine/world.h"

namespace troupe {

struct SkipHistory;

// What the engine knows of a communicator that people use: its name, its members, which of them
// have failed, and whether that stops all its operations or only its collectives.
class CommunicatorRecord {
 public:
  // The losses that fail it only once a call needs the lost member; see deferred_losses.cpp.
  enum class Deferral : std::uint8_t { none, departures, all };

  struct Options {
    std::string name;  // May be empty.
    // The loss of one of these fails it altogether; null stands for the whole world.
    std::shared_ptr<const Group> failure_scope;
    // Unless so, a loss in a tolerant world fails only its collectives.
    bool needs_all_members = false;
    std::optional<Context> parent;  // If it is revoked whenever that is.
    Deferral deferral = Deferral::none;
  };

  // The world and the groups must outlive it.
  CommunicatorRecord(World& world, const Group& group, const Group* remote, Context context,
                     Options&& options);
  CommunicatorRecord(const CommunicatorRecord&) = delete;
  CommunicatorRecord& operator=(const CommunicatorRecord&) = delete;
  ~CommunicatorRecord();

  Context context() const { return context_; }
  World& world() const { return world_; }
  std::vector<PeerId> members() const;
  bool has_member(PeerId peer) const;
  bool defers(const Failure& loss) const {
    return options.deferral == Deferral::all ||
           (options.deferral == Deferral::departures && loss.is_departure());
  }

  // Between joined jobs, a program may go on probing for a process that has finished, or keep a
  // receive posted until it cancels that. Such a loss fails only collectives and sends to it.
  bool overlooks(const Failure& loss, Context context) const {
    return world_.options.is_bridge && loss.is_departure() && !options.needs_all_members &&
           !is_for_collectives(context);
  }

  // Such as "MPI_COMM_WORLD", and "rank 3".
  std::string title() const;
  std::string title_of(const Member& member) const;
  // Such as "MPI_Bcast on MPI_COMM_WORLD, collective 12".
  std::string title_of_call(std::string_view call, std::int32_t tag) const;

  Options options;
  const char* maker;         // The call that made it.
  std::vector<PeerId> lost;  // In the order in which this process heard of them.
  std::size_t acknowledged_count = 0;
  CollectiveHistory history;
  std::array<AreaSet, 2> areas;               // For blocking calls, and for the others.
  std::shared_ptr<SkipHistory> skip_history;  // Only in an actor; see diagnosis/skip_checker.h.

 private:
  World& world_;
  const Group* group_;
  const Group* remote_;
  Context context_;
};

// Finds records by context. Most come and go unasked for, so they are indexed only on need.
class CommunicatorRecords {
 public:
  using Index = std::set<std::pair<Context, CommunicatorRecord*>>;

  void add(CommunicatorRecord& record);
  void remove(CommunicatorRecord& record);
  const Index& all() const;
  const CommunicatorRecord* find(Context context) const;
  // Those that have that context for their parent.
  std::vector<const CommunicatorRecord*> dependants_of(Context context) const;
  // News of a communicator may come before it is made, or after it is freed. This tells which.
  bool was_recently_removed(Context context) const;

  std::function<void(CommunicatorRecord& record)> on_added;

 private:
  mutable std::vector<CommunicatorRecord*> recent_;
  mutable Index by_context_;
  mutable Index by_parent_;
  std::array<Context, 2048> removed_{};  // A ring.
  std::size_t removed_count_ = 0;
};

}  // namespace troupe
