#pragma once

#include <memory>
#include <vector>

#include "engine/request.h"
#include "transport/shm/mapping.h"

namespace troupe {

class Area;
class CommunicatorRecord;
class Group;

// The areas for one series of a communicator's calls, such as its blocking ones: one for its
// members on this node, and two for each level below that. They lie in one mapping.
//
// Making them costs as much as many calls save, so a communicator has none until it has been used
// that much. One that is made, used once and freed costs nothing.
class AreaSet {
 public:
  // Below the area at an index come those of the leaders and of this member's own domain.
  static constexpr int to_leaders = 1;
  static constexpr int to_domain = 2;

  // Those of one persistent request leave room for communicators' own.
  explicit AreaSet(bool is_for_one_request);
  AreaSet() : AreaSet(false) {}
  AreaSet(const AreaSet&) = delete;
  AreaSet& operator=(const AreaSet&) = delete;
  ~AreaSet();

  // Null if there is none.
  Area* find(int index) const {
    return index < std::ssize(areas_) ? areas_[static_cast<std::size_t>(index)].get() : nullptr;
  }
  const std::vector<std::unique_ptr<Area>>& all() const { return areas_; }
  bool is_open() const { return !areas_.empty(); }
  World& world() const { return *world_; }

  // Takes one of the process's places for a set, if there is one. `close` gives it back.
  bool reserve(World& world);
  void close();
  void warn_of_unmatched_calls(bool is_leaving) const;

  // For the members of `node`.
  static std::size_t bytes_for(const Group& node, const World& world);
  void open(CommunicatorRecord& record, const Group& node, shm::Mapping<std::byte> memory,
            bool has_membarrier, bool is_crowded);
  // For a world that has closed. The addresses stay valid, since a thread may be in a callback.
  void release_memory();

  // Until it is open. The members count alike, and so all try to open it in the same call.
  std::uint64_t use = 0;
  int refusal_count = 0;

  // A non-blocking call's place in the queue; see collectives/turn.h.
  struct Queued : Join {
    Queued* earlier = nullptr;
    Queued* later = nullptr;
  };
  Queued* last_turn = nullptr;

 private:
  bool is_for_one_request_;
  World* world_ = nullptr;  // From when it is reserved.
  shm::Mapping<std::byte> memory_;
  std::vector<std::unique_ptr<Area>> areas_;
};

}  // namespace troupe
