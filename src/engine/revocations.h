// How one communicator fails, and how its members come to know. Each world keeps its own
// revocations, by a *key*: a family of contexts, or only the collectives of one.
#pragma once

#include <map>
#include <set>
#include <span>

#include "engine/control.h"
#include "engine/matcher.h"

namespace troupe {

class CommunicatorRecord;

class Revocations {
 public:
  explicit Revocations(Engine& engine);

  // Fails the communicator with that context, and tells those members. The first failure is kept.
  void revoke(World& world, std::span<const PeerId> members, Context context,
              const Failure& failure);
  // Whether that context's failure was another rank's finding.
  static bool was_found_by_another(const World& world, Context context);

  // For the rest of the engine:

  // Records one, and tells nobody. Its requests and messages are failed at the next `act`.
  void mark(const Member& teller, Context key, const Failure& failure);
  // Returns whether there were any to act on.
  bool act();
  bool is_idle() const { return fresh_.empty(); }
  // For a member that is lost, and may have died before it had told everybody.
  void repeat_news_from(const Member& teller, const CommunicatorRecord& record);
  void note_freed(World& world, Context context);
  // For a message whose context has failed.
  bool may_drop(const Message& message);

 private:
  struct Revoked {
    static constexpr ControlKind kind = ControlKind::revocation;
    Context key = 0;
    Failure failure;
    auto fields() { return std::tie(key, failure); }
  };

  // Of revocations whose communicators are not here, oldest first. Only the latest are kept.
  using Expiries = std::map<std::uint64_t, std::pair<WorldNumber, Context>>;

  void tell(World& world, std::span<const PeerId> members, Context key, const Failure& failure);
  void tell_once(const Member& member, Context key);
  void schedule_expiry(World& world, Context key, bool is_freed);

  Engine& engine_;
  std::set<std::pair<WorldNumber, Context>> fresh_;  // Marked, and not acted on yet.
  Expiries freed_;
  Expiries unknown_;
  std::uint64_t expiry_count_ = 0;
};

}  // namespace troupe
