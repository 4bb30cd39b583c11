#include "engine/communicator_record.h"

#include <algorithm>

#include "engine/engine.h"

namespace troupe {

CommunicatorRecord::CommunicatorRecord(World& world, const Group& group, const Group* remote,
                                       Context context, Options&& options)
    : options(std::move(options)),
      maker(world.engine.progress.caller.name),
      world_(world),
      group_(&group),
      remote_(remote),
      context_(context) {
  if (world.options.is_bridge && this->options.deferral == Deferral::none)
    this->options.deferral = Deferral::departures;
  world.engine.faults.add(*this);
}

CommunicatorRecord::~CommunicatorRecord() {
  for (AreaSet& each : areas) each.close();
  world_.engine.faults.remove(*this);
}

std::vector<PeerId> CommunicatorRecord::members() const {
  std::vector<PeerId> peers = group_->peers();
  if (remote_) peers.insert(peers.end(), remote_->peers().begin(), remote_->peers().end());
  return peers;
}

bool CommunicatorRecord::has_member(PeerId peer) const {
  return group_->contains(peer) || (remote_ != nullptr && remote_->contains(peer));
}

std::string CommunicatorRecord::title() const {
  if (!options.name.empty()) return options.name;
  return fmt::format("a communicator of {} from {}", members().size(), maker);
}

std::string CommunicatorRecord::title_of(const Member& member) const {
  int rank = group_->rank_of_peer(member.peer);
  if (world_.options.is_bridge) {
    if (rank == Group::no_rank && remote_ != nullptr) rank = remote_->rank_of_peer(member.peer);
    if (rank != Group::no_rank) return fmt::format("rank {} ({})", rank, member.title());
  }
  if (rank == Group::no_rank || remote_ != nullptr) return member.title();
  if (rank == member.rank) return fmt::format("rank {}", rank);
  return fmt::format("rank {} ({} of the world)", rank, member.rank);
}

std::string CommunicatorRecord::title_of_call(std::string_view call, std::int32_t tag) const {
  return fmt::format("{} on {}, collective {}", call, title(), tag / 2 + 1);
}

void CommunicatorRecords::add(CommunicatorRecord& record) {
  recent_.push_back(&record);
  if (on_added) on_added(record);
}

void CommunicatorRecords::remove(CommunicatorRecord& record) {
  removed_[removed_count_++ % removed_.size()] = record.context();
  if (!recent_.empty() && recent_.back() == &record) return recent_.pop_back();
  all();
  by_context_.erase({record.context(), &record});
  if (record.options.parent) by_parent_.erase({*record.options.parent, &record});
}

const CommunicatorRecords::Index& CommunicatorRecords::all() const {
  for (CommunicatorRecord* record : recent_) {
    by_context_.emplace(record->context(), record);
    if (record->options.parent) by_parent_.emplace(*record->options.parent, record);
  }
  recent_.clear();
  return by_context_;
}

const CommunicatorRecord* CommunicatorRecords::find(Context context) const {
  const auto found = all().lower_bound({context, nullptr});
  return found != by_context_.end() && found->first == context ? found->second : nullptr;
}

std::vector<const CommunicatorRecord*> CommunicatorRecords::dependants_of(Context context) const {
  all();
  std::vector<const CommunicatorRecord*> dependants;
  for (auto each = by_parent_.lower_bound({context, nullptr});
       each != by_parent_.end() && each->first == context; ++each)
    dependants.push_back(each->second);
  return dependants;
}

bool CommunicatorRecords::was_recently_removed(Context context) const {
  return std::ranges::find(removed_, context) != removed_.end();
}

}  // namespace troupe
