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
  return subteam(domain, domain.own_rank(), Subcontext::domain);
}

Team Team::leaders(int root) const {
  const Hierarchy& parts = *hierarchy();
  const int root_domain = parts.positions[static_cast<std::size_t>(root)].domain;
  int rank = parts.leaders.own_rank();
  if (parts.positions[static_cast<std::size_t>(rank_)].domain == root_domain) {
    rank = rank_ == root ? root_domain : Group::no_rank;
  }
  Team leaders = subteam(parts.leaders, rank, Subcontext::leaders);
  leaders.stand_in_rank_ = root_domain;
  leaders.stand_in_ = group_->peer(root);
  leaders.are_leaders_ = true;
  leaders.leaders_span_nodes_ = parts.level == Level::node;
  return leaders;
}

void Team::expect_result_of(std::size_t bytes) {
  constexpr int most_ranks_a_cache = 8;
  const int sharers = spans_nodes() ? 1 : std::min(size(), most_ranks_a_cache);
  is_non_temporal_ |= outgrows_the_cache(bytes * static_cast<std::size_t>(sharers));
}

void Team::copy_to_result(const Buffer& from, const Buffer& to) const {
  if (!is_non_temporal_ || from == to || !from.is_host_contiguous() || !to.is_host_contiguous())
    return copy(from, to);
  stream_bytes(to.data(), from.data(), from.size());
}

void Team::report_mismatch(const ExactReceive& request) const {
  if (*first_error_) return;
  const Member& sender = member(request.matched.source);
  std::string text = fmt::format("rank {} of the world sent {} bytes where this rank expected {}",
                                 sender.rank, request.sent_bytes, request.expected_bytes);
  const CollectiveHistory::Entry* own = record_ != nullptr ? record_->history.find(tag_) : nullptr;
  if (own != nullptr && own->data.empty()) {
    const bool is_alike = request.sent_type == type_in(signature_);
    text =
        fmt::format("{}: {} sent {} but {} expected {}",
                    record_->title_of_call(own->arguments().call, tag_), record_->title_of(sender),
                    describe_data(request.sent_bytes, request.sent_type,
                                  is_alike ? own->element : std::nullopt),
                    record_->title_of(world_->self()),
                    describe_data(request.expected_bytes, type_in(signature_), own->element));
  }
  *first_error_ = std::make_exception_ptr(
      Error(request.is_truncated() ? ErrorClass::truncate : ErrorClass::not_same,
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

void Batch::send_to_all(const Buffer& data) {
  const std::uint64_t payload_id = team_.size() > 2 ? team_.engine().messaging.new_payload_id() : 0;
  for (int distance = 1; distance < team_.size(); ++distance)
    add(Send{team_.rank_at(distance), data, payload_id});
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
