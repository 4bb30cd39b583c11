#include "communicator/agreement.h"

#include <algorithm>
#include <cstring>

#include "communicator/sharing.h"

namespace troupe {
namespace {

// The layout of a Report. Flags are stored inverted, so that every byte is merged by OR.
constexpr std::size_t outcome_at = 2 * sizeof(int);
constexpr std::size_t member_flags_at = outcome_at + 1;
// How many further agreements a finished one is kept for after its communicator is freed. Another
// rank needs it only if the coordinator died while sending the outcome.
constexpr std::uint64_t starts_to_outlast_a_communicator = 64;
enum MemberFlag : std::uint8_t { lost = 1, unacknowledged = 2 };
enum Tag : std::uint8_t { report_tag, outcome_tag, watch_tag };

int tag_for(std::uint32_t number, Tag tag) {
  return static_cast<int>(number << 2 & 0x7fffffff) | tag;
}

bool comes_first(const Communicator& communicator) {
  return communicator.member(0).rank <= communicator.partner(0).rank;
}

std::shared_ptr<const Group> both_groups(const Communicator& communicator) {
  if (!communicator.is_inter()) return communicator.shared_group();
  std::vector<PeerId> peers = communicator.group().peers();
  const std::vector<PeerId>& remote = communicator.partners().peers();
  peers.insert(comes_first(communicator) ? peers.end() : peers.begin(), remote.begin(),
               remote.end());
  return std::make_shared<const Group>(std::move(peers));
}

// Awaiting it says whether the receive succeeded.
class Arrival {
 public:
  Arrival(const Communicator& members, ReceiveRequest& receive, int source, int tag,
          const Buffer& buffer)
      : members_(members) {
    receive.join = &join_;
    members.start_receive(receive, source, tag, buffer);
  }
  bool await_ready() const { return join_.pending == 0; }
  void await_suspend(std::coroutine_handle<> task) { join_.task = task; }
  bool await_resume() const {
    if (const Failure* failure = members_.failure()) throw failure->error();
    return !join_.has_failed;
  }

 private:
  const Communicator& members_;
  Join join_{.pending = 1};
};

}  // namespace

Agreement::Agreement(const Communicator& communicator, std::uint32_t number, int flag)
    : parent_(communicator.world(), communicator.shared_group(), communicator.context(),
              communicator.remote_group()),
      members_(communicator.world(), both_groups(communicator),
               for_collectives(internal_context(communicator.context(), InternalUse::agreement))),
      number_(number),
      report_(member_flags_at + members_.group().peers().size()) {
  const int inverted = ~flag;
  std::memcpy(&report_[comes_first(parent_) ? 0 : sizeof flag], &inverted, sizeof inverted);
  std::span<const PeerId> acknowledged;
  if (const CommunicatorRecord* record = communicator.record())
    acknowledged = std::span(record->lost).first(record->acknowledged_count);
  for (std::size_t at = member_flags_at; const PeerId peer : members_.group().peers()) {
    if (std::ranges::count(acknowledged, peer) == 0) report_[at] |= unacknowledged;
    if (members_.world().member(peer).loss != nullptr) report_[at] |= lost;
    ++at;
  }
  task_ = take_part(*this);
}

bool Agreement::is_reached() const {
  const auto is_leaving = [](const auto& send) {
    return !send.second.is_done && !send.second.header.is_request();
  };
  return (is_reached_ || task_.is_done()) && std::ranges::none_of(sends_, is_leaving);
}

bool Agreement::is_lost(int rank) const { return members_.partner(rank).loss != nullptr; }

int Agreement::coordinator() const {
  int rank = 0;
  while (is_lost(rank)) ++rank;
  return rank;
}

Task Agreement::take_part(Agreement& self) {
  const Communicator& members = self.members_;
  const auto post = [&](int rank, Tag tag) {
    auto& [report, send] = self.sends_.emplace_back(self.report_, SendRequest());
    members.start_send(send, rank, tag_for(self.number_, tag), bytes_of(report));
  };
  for (int coordinator = self.coordinator(); coordinator != members.rank();
       coordinator = self.coordinator()) {
    post(coordinator, report_tag);
    if (!self.is_reached_) {
      Report outcome(self.report_.size());
      ReceiveRequest receive;
      Arrival arrival(members, receive, coordinator, tag_for(self.number_, outcome_tag),
                      bytes_of(outcome));
      const bool has_arrived = co_await arrival;
      if (!has_arrived) continue;
      self.report_ = std::move(outcome);
      self.adopt();
    }
    Arrival loss_of_coordinator(members, self.coordinator_watch_, coordinator,
                                tag_for(self.number_, watch_tag), {});
    co_await loss_of_coordinator;
    if (self.is_retired_) co_return;
  }
  if (!self.is_reached_) co_await coordinate(self);
  for (int rank = members.rank() + 1; rank < members.size(); ++rank) post(rank, outcome_tag);
}

Task Agreement::coordinate(Agreement& self) {
  const Communicator& members = self.members_;
  Report report(self.report_.size());
  for (int rank = 0; rank < members.size() && self.report_[outcome_at] == 0; ++rank) {
    bool is_present = rank == members.rank();
    if (rank > members.rank()) {
      ReceiveRequest receive;
      Arrival arrival(members, receive, rank, tag_for(self.number_, report_tag), bytes_of(report));
      is_present = co_await arrival;
      if (is_present) self.merge(report);
    }
    if (!is_present) self.report_[member_flags_at + static_cast<std::size_t>(rank)] |= lost;
  }
  self.report_[outcome_at] = 1;
  self.adopt();
}

void Agreement::merge(const Report& other) {
  if (other[outcome_at] != 0) {
    report_ = other;
  } else {
    std::ranges::transform(report_, other, report_.begin(), std::bit_or());
  }
}

// Accepts the outcome, which may name failed ranks that this process had not yet detected.
void Agreement::adopt() {
  for (int rank = 0; rank < members_.size(); ++rank) {
    if ((report_[member_flags_at + static_cast<std::size_t>(rank)] & lost) == 0 || is_lost(rank))
      continue;
    const int number = members_.member(rank).rank;
    members_.engine().faults.report(
        members_.world(),
        {ErrorClass::peer_lost, fmt::format("rank {} of the world has been lost", number), number});
  }
  is_reached_ = true;
}

void Agreement::retire() {
  is_retired_ = true;
  members_.engine().messaging.cancel(coordinator_watch_);
}

const Agreement::Report& Agreement::outcome() const {
  if (!is_reached_) task_.rethrow_failure();
  if (const Failure* failure = members_.failure()) throw failure->error();
  return report_;
}

int Agreement::flag() const {
  int inverted = 0;
  const bool takes_first = !parent_.is_inter() || !comes_first(parent_);
  std::memcpy(&inverted, &outcome()[takes_first ? 0 : sizeof inverted], sizeof inverted);
  return ~inverted;
}

const Failure* Agreement::unacknowledged_loss() const {
  const auto flags = std::span(outcome()).subspan(member_flags_at);
  const auto found = std::ranges::find(flags, lost | unacknowledged);
  if (found == flags.end()) return nullptr;
  return members_.member(static_cast<int>(found - flags.begin())).loss;
}

Communicator Agreement::survivors() const {
  std::set<PeerId> gone;
  for (std::size_t at = member_flags_at; const PeerId peer : members_.group().peers()) {
    if ((outcome()[at++] & lost) != 0) gone.insert(peer);
  }
  const auto without_them = [&](const Group& group) {
    std::vector<PeerId> peers = group.peers();
    std::erase_if(peers, [&](PeerId peer) { return gone.contains(peer); });
    if (peers.empty()) fail(ErrorClass::peer_lost, "all of the remote group has been lost");
    return std::make_shared<const Group>(std::move(peers));
  };
  Communicator left(parent_.world(), without_them(parent_.group()),
                    derive_context(members_.context(), number_),
                    parent_.is_inter() ? without_them(parent_.partners()) : nullptr);
  left.open_record({.failure_scope = both_groups(left)});
  return left;
}

std::shared_ptr<const Agreement> Agreements::start(const Communicator& communicator, int flag) {
  if (++start_count_ % starts_to_outlast_a_communicator == 0) retire_freed(communicator.engine());
  History& history = histories_[{communicator.world().number, communicator.context()}];
  history.last_use = start_count_;
  // A rank that took part in a later agreement has begun an earlier one, but may not have finished
  // it if it is non-blocking. So the last two that were reached are kept.
  prune(history, 2);
  return history.kept.emplace_front(
      std::make_shared<Agreement>(communicator, history.count++, flag));
}

void Agreements::prune(History& history, std::size_t spared_count) {
  std::size_t reached_count = 0;
  for (const std::shared_ptr<Agreement>& each : history.kept) {
    if (each->is_reached() && ++reached_count > spared_count) each->retire();
  }
  history.kept.remove_if([](const std::shared_ptr<Agreement>& old) {
    return old->task_.is_done() &&
           std::ranges::all_of(old->sends_, [](auto& send) { return send.second.is_done; });
  });
}

void Agreements::retire_freed(const Engine& engine) {
  for (auto entry = histories_.begin(); entry != histories_.end();) {
    History& history = entry->second;
    const bool is_old = start_count_ - history.last_use > starts_to_outlast_a_communicator &&
                        engine.faults.record_of(entry->first.second) == nullptr;
    if (is_old) prune(history, 0);
    entry = is_old && history.kept.empty() ? histories_.erase(entry) : std::next(entry);
  }
}

bool Agreements::has_any_in(WorldNumber world) const {
  const auto first = histories_.lower_bound({world, 0});
  return first != histories_.end() && first->first.first == world;
}

void Agreements::forget(WorldNumber world) {
  std::erase_if(histories_, [&](const auto& entry) { return entry.first.first == world; });
}

void wait_for(const Agreement& agreement, const Communicator& communicator) {
  communicator.engine().progress.block_until(
      [&] { return agreement.is_reached(); },
      [&](Dependencies& dependencies) {
        dependencies.push_back(communicator.dependency_on(Dependency::Kind::agreement));
      },
      2);
}

}  // namespace troupe
