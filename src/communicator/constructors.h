// Making communicators. Each is a collective call on the parent, unless it says otherwise.
#pragma once

#include <optional>
#include <string_view>

#include "engine/communicator.h"

namespace troupe {

// Needs no communication.
Communicator duplicate(Communicator& parent);

// Members with equal colours get a communicator together, ordered by key and then by rank. A member
// with no colour gets none; nor, on an intercommunicator, does one whose colour the other side
// lacks.
std::optional<Communicator> split(Communicator& parent, std::optional<std::uint64_t> color,
                                  int key);

// One rank's arguments to a split. Public for callers that gather the entries themselves.
struct SplitEntry {
  static constexpr int no_color = -1;

  std::uint64_t color;
  int key;
  int rank;  // Or `no_color`.
};
// The members of `group` that gave `color`, ordered by key and then by rank.
std::shared_ptr<const Group> group_of_color(const std::shared_ptr<const Group>& group,
                                            std::vector<SplitEntry> entries, std::uint64_t color);

// The members of `group`, a subset of the parent's own, get a communicator.
std::optional<Communicator> create(Communicator& parent, const std::shared_ptr<const Group>& group);

// Collective over `group` alone. Calls that may be under way at once need different names.
Communicator create_among(World& world, const std::shared_ptr<const Group>& group, Context name,
                          CommunicatorRecord::Options options = {});

// How the leader of one group reaches the leader of another.
struct Bridge {
  Context name;
  Member* remote_leader;
  CommunicatorRecord::Options options;
};

// Makes an intercommunicator. Collective over both groups; only the leaders need the bridge.
// Nothing if the groups are from different worlds; see runtime/bridge_world.h.
std::optional<Communicator> join(Communicator& local, int leader, const Bridge& bridge);
// Collective in the same way. Returns what the other group's leader has passed as `ours`.
std::string swap_with_other_group(Communicator& local, int leader, const Bridge& bridge,
                                  const std::string& ours);

// MPI_Intercomm_merge. The side that is high comes second.
Communicator merge(Communicator& parent, bool is_high);

Context context_named(std::string_view name);

}  // namespace troupe
