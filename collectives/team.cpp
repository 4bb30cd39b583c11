#include "collectives/team.h"

#include <type_traits>

#include "base/error.h"
#include "topology/caches.h"

namespace troupe::collectives {

// A batch never destroys its requests.
static_assert(std::is_trivially_destructible_v<SendRequest> &&
              std::is_trivially_destructible_v<ExactReceive>);

// Ranks are numbered afresh in a stage, so it needs a context of its own.
Team Team::stage(const Group& group, int rank, Stage which) const {
  Team stage = *this;
  stage.group_ = &group;
  stage.rank_ = rank;
  stage.context_ = stage_of(context_, which);
  return stage;
}

void Team::enter_history() const {
  engine_->auditor().skips.enter_collective(*ledger_->history);
  if (is_blocking() && is_held_back())
    engine_->block_until([&] { return !is_held_back(); },
                         [&](Needs& needs) { needs.push_back(need()); });
}

Team Team::own_domain() const {
  const Group& domain = division()->own_domain;
  return stage(domain, domain.own_rank(), Stage::domain);
}

Team Team::leaders(int root) const {
  const Division& parts = *division();
  const int root_domain = parts.seats[static_cast<std::size_t>(root)].domain;
  int rank = parts.leaders.own_rank();
  if (parts.seats[static_cast<std::size_t>(rank_)].domain == root_domain) {
    rank = rank_ == root ? root_domain : Group::no_rank;
  }
  Team leaders = stage(parts.leaders, rank, Stage::leaders);
  leaders.stand_in_rank_ = root_domain;
  leaders.stand_in_ = group_->peer(root);
  leaders.are_leaders_ = true;
  leaders.leaders_span_nodes_ = parts.level == Level::node;
  return leaders;
}

void Team::expect_result_of(std::size_t bytes) {
  constexpr int most_ranks_a_cache = 8;
  const int sharers = spans_nodes() ? 1 : std::min(size(), most_ranks_a_cache);
  is_vast_ |= outgrows_the_cache(bytes * static_cast<std::size_t>(sharers));
}

void Team::copy_to_result(const Buffer& from, const Buffer& to) const {
  if (!is_vast_ || from == to || !from.is_plain() || !to.is_plain()) return copy(from, to);
  stream_bytes(to.data(), from.data(), from.size());
}

void Team::report_mismatch(const ExactReceive& request) const {
  if (*verdict_) return;
  const PeerId sender = peer(request.matched.source);
  std::string text = fmt::format("rank {} of the world sent {} bytes where this rank expected {}",
                                 rank_of(sender), request.sent_bytes, request.expected_bytes);
  const Ledger::Entry* own = ledger_ != nullptr ? ledger_->find(tag_) : nullptr;
  if (own != nullptr && own->data.empty()) {
    const bool is_alike = request.sent_type == type_in(signature_);
    text = fmt::format("{}: {} sent {} but {} expected {}",
                       ledger_->title_of_call(own->account().call, tag_), ledger_->title_of(sender),
                       describe_data(request.sent_bytes, request.sent_type,
                                     is_alike ? own->element : std::nullopt),
                       ledger_->title_of(engine_->self_in(world())),
                       describe_data(request.expected_bytes, type_in(signature_), own->element));
  }
  *verdict_ = std::make_exception_ptr(
      Error(request.is_truncated() ? ErrorClass::truncate : ErrorClass::not_same,
            text + "; pass counts and types that agree on every rank"));
  // Unless only this pair knows the size, later steps would pass the wrong data on.
  if (own != nullptr && own->bytes) {
    const Error error = as_error(*verdict_);
    engine_->revoke(ledger_->members(), context_, {ErrorClass::not_same, error.what()});
  }
}

void Team::report_failure() const {
  if (!*verdict_)
    *verdict_ = std::make_exception_ptr(engine_->error_of(group_->peer(0), context_).error());
}

void Team::check_usable() const {
  if (const Failure* failure = engine_->failure_of(world(), context_)) throw failure->error();
}

void Step::combine_staged() const {
  const std::byte* own = combine_.own.data();
  const std::byte* arrived = staging_.bytes().data();
  combine_.reduction->apply(own_is_left() ? own : arrived, own_is_left() ? arrived : own,
                            combine_.into.data(), combine_.into.size());
}

void Batch::add(const Send& send) {
  void* place = sends_.bytes().data() + send_count_++ * sizeof(SendRequest);
  team_.start(*new (place) SendRequest, join_, send);
}

void Batch::send_to_all(const Buffer& data) {
  const std::uint64_t edition = team_.size() > 2 ? team_.engine().new_edition() : 0;
  for (int distance = 1; distance < team_.size(); ++distance)
    add(Send{team_.rank_at(distance), data, edition});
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
