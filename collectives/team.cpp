#include "collectives/team.h"

#include <type_traits>

#include "base/error.h"
#include "memory/reduce.h"
#include "topology/caches.h"

namespace troupe::collectives {

// A batch never destroys its requests.
static_assert(std::is_trivially_destructible_v<SendRequest> &&
              std::is_trivially_destructible_v<ExactReceive>);

// Ranks are numbered afresh in a subteam, so it needs a context of its own.
Team Team::subteam(const Group& group, int rank, Subcontext which) const {
  Team subteam = *this;
  subteam.group_ = &group;
  subteam.rank_ = rank;
  subteam.context_ = subcontext_of(context_, which);
  return subteam;
}

void Team::enter_history() const {
  record_->skip_history->checker.enter_collective(*record_->skip_history);
  if (is_blocking() && is_held_back())
    engine_->progress.block_until(
        [&] { return !is_held_back(); },
        [&](Dependencies& dependencies) { dependencies.push_back(dependency()); });
}

Team Team::own_domain() const {
  const Group& domain = hierarchy()->own_domain;
  Team team = subteam(domain, domain.own_rank(), Subcontext::domain);
  if (!spans_nodes()) team.area_index_ += AreaSet::to_domain;
  return team;
}

Team Team::leaders(int root) const {
  const Hierarchy& parts = *hierarchy();
  const int root_domain = parts.position_of(root).domain;
  int rank = parts.leaders.own_rank();
  if (parts.position_of(rank_).domain == root_domain) {
    rank = rank_ == root ? root_domain : Group::no_rank;
  }
  Team leaders = subteam(parts.leaders, rank, Subcontext::leaders);
  leaders.stand_in_rank_ = root_domain;
  leaders.stand_in_ = group_->peer(root);
  leaders.are_leaders_ = true;
  leaders.leaders_span_nodes_ = parts.level == Level::node;
  leaders.area_index_ += AreaSet::to_leaders;
  if (leaders.stand_in_ != parts.leaders.peer(root_domain)) leaders.areas_ = nullptr;
  return leaders;
}

// Leaders never divide, so the contexts below theirs are free for these two.
Team Team::own_lane(int lane_count) const {
  const Group& group = hierarchy()->own_lane;
  Team lane = subteam(group, group.own_rank(), Subcontext::leaders);
  lane.context_ = subcontext_of(lane.context_, Subcontext::leaders);
  lane.are_leaders_ = true;
  lane.leaders_span_nodes_ = spans_nodes();
  lane.lane_count_ = lane_count;
  lane.areas_ = nullptr;
  return lane;
}

Team Team::node_apart() const {
  const Group& group = spans_nodes() ? hierarchy()->own_domain : *group_;
  Team node = subteam(group, group.own_rank(), Subcontext::leaders);
  node.context_ = subcontext_of(node.context_, Subcontext::domain);
  node.areas_ = nullptr;
  return node;
}

bool Team::results_outgrow_the_cache(std::size_t bytes) const {
  const int sharers = are_leaders_ ? 1 : group_->locality(*world_).cache_sharers;
  return outgrows_the_cache(bytes * static_cast<std::size_t>(sharers)) &&
         bytes > 2 * core_cache_bytes().value_or(0);
}

void Team::report_mismatch(int from, std::size_t sent_bytes, TypeCode sent_type,
                           std::size_t expected_bytes) const {
  if (*first_error_) return;
  const Member& sender = member(from);
  std::string text = fmt::format("rank {} of the world sent {} bytes where this rank expected {}",
                                 sender.rank, sent_bytes, expected_bytes);
  const CollectiveHistory::Entry* own = record_ != nullptr ? record_->history.find(tag_) : nullptr;
  if (own != nullptr && own->data.empty()) {
    const bool is_alike = sent_type == type_in(signature_);
    text =
        fmt::format("{}: {} sent {} but {} expected {}",
                    record_->title_of_call(own->arguments().call, tag_), record_->title_of(sender),
                    describe_data(sent_bytes, sent_type, is_alike ? own->element : std::nullopt),
                    record_->title_of(world_->self()),
                    describe_data(expected_bytes, type_in(signature_), own->element));
  }
  *first_error_ = std::make_exception_ptr(
      Error(sent_bytes > expected_bytes ? ErrorClass::truncate : ErrorClass::not_same,
            text + "; pass counts and types that agree on every rank"));
  // Unless only this pair knows the size, later steps would pass the wrong data on.
  if (own != nullptr && own->bytes) {
    const Error error = as_error(*first_error_);
    engine_->faults.revocations.revoke(*world_, record_->members(), context_,
                                       {ErrorClass::not_same, error.what()});
  }
}

void Team::report_failure() const {
  if (!*first_error_)
    *first_error_ = std::make_exception_ptr(engine_->faults.error_of(member(0), context_).error());
}

void Team::check_usable() const {
  if (const Failure* failure = world_->failure_of(context_)) throw failure->error();
}

void Step::combine_staged() const {
  const auto& [from, own, into, reduction] = *combine_;
  const Buffer arrived = staging_.buffer();
  const bool own_is_left = team_.rank() < from;
  reduce(*reduction, own_is_left ? own : arrived, own_is_left ? arrived : own, into);
}

void Batch::add(const Send& send) {
  void* place = sends_.bytes().data() + send_count_++ * sizeof(SendRequest);
  team_.start(*new (place) SendRequest, join_, send);
}

void Batch::add(const Receive& receive) {
  void* place = receives_.bytes().data() + receive_count_++ * sizeof(ExactReceive);
  auto& request = *new (place) ExactReceive;
  request.destination.buffer = receive.into;
  team_.start(request, join_, receive.from);
}

void Batch::await_resume() const {
  if (join_.has_failed) return team_.report_failure();
  const auto* first = reinterpret_cast<const ExactReceive*>(receives_.bytes().data());
  for (const ExactReceive& receive : std::span(first, receive_count_)) {
    if (receive.is_mismatched()) team_.report_mismatch(receive);
  }
}

}  // namespace troupe::collectives
