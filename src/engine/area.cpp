#include "engine/area.h"

#include <fmt/core.h>

#include "data/long_runs.h"
#include "engine/engine.h"

namespace troupe {
namespace {

// While all keep in step, a member uses only this much of each half, which then stays in cache.
constexpr std::size_t warm_bytes = 16 << 10;
// Enough for a report to name, without a question from every member to every other.
constexpr std::size_t most_awaited_listed = 16;
// Time for a member that has found the mismatched call to say which it was.
constexpr int ticks_to_explain_disagreement = 10;

}  // namespace

Area::Area(CommunicatorRecord& record, const Group& group, std::byte* memory, Traits traits)
    : world_(record.world()),
      record_(record),
      rank_(group.own_rank()),
      size_(group.size()),
      shared_(memory, group.peers().size()),
      traits_(traits),
      is_traced_(world_.engine.tracer != nullptr) {
  for (const PeerId peer : group.peers()) members_.push_back(&world_.member(peer));
  request_.join = &join;
  for (auto index = static_cast<std::size_t>(rank_);
       swaps_buffers() && index < AreaLayout::swap_count; index += 2)
    swap_buffers_.push_back(
        static_cast<std::uint32_t>(shared_.swap_offset + index * AreaLayout::swap_bytes));
}

bool Area::take_room() {
  constexpr std::size_t half = AreaLayout::half_bytes;
  if (want_.is_granted) return true;
  if (step_ - finished_by_all_ > slot_count) return false;
  Post& post = post_of(rank_, step_);
  if (want_.bytes <= post.data.size()) {
    room_ = post.data.data();
    return true;
  }
  if (!swap_buffers_.empty() && want_.bytes <= AreaLayout::swap_bytes) {
    room_ = shared_.start + swap_buffers_.back();
    swap_buffers_.pop_back();
    return want_.is_granted = true;
  }
  const std::size_t bytes = (want_.bytes + shm::line_bytes - 1) / shm::line_bytes * shm::line_bytes;
  const std::uint64_t reclaimed = finished_[finished_by_all_ % slot_count].written;
  const auto fits_at = [&](std::uint64_t start) { return start + bytes - reclaimed <= 2 * half; };
  const std::size_t used = written_ % half;
  const std::uint64_t next_half = written_ - used + half;
  const bool stays_warm = heard_all_in_ + 2 >= step_ && used >= warm_bytes && fits_at(next_half);
  const std::uint64_t start = used + bytes > half || stays_warm ? next_half : written_;
  if (!fits_at(start)) return false;
  room_ = shared_.start + static_cast<std::size_t>(rank_) * 2 * half + start % (2 * half);
  written_ = start + bytes;
  return want_.is_granted = true;
}

// The others tell how far they have got in lines that they own, so we look only when we run out.
bool Area::reclaim_room() {
  std::uint64_t least = step_ - 1;
  for (int turn = 0, rank = want_.rank; turn < size_; ++turn, rank = (rank + 1) % size_) {
    const std::uint64_t finished = last_finished_by(rank);
    if (finished > least) continue;
    least = finished;
    want_.rank = rank;
    if (least <= finished_by_all_) return false;
  }
  finished_by_all_ = least;
  return take_room();
}

std::uint64_t Area::last_finished_by(int rank) {
  const std::uint64_t word = shared_.statuses[rank].finished.load(std::memory_order_acquire);
  const auto lead = static_cast<std::int32_t>(word - (step_ - 1));
  const std::uint64_t step = step_ - 1 + static_cast<std::uint64_t>(lead);
  if (lead <= 0 && lead > -static_cast<int>(slot_count) &&
      word >> 32 != finished_[step % slot_count].digest) [[unlikely]]
    dispute_stray_posts();
  return step;
}

void Area::set_asleep(bool is_asleep) {
  shared_.statuses[rank_].sleeps_on = is_asleep ? want_.rank + 1 : 0;
  if (is_asleep) shared_.statuses[want_.rank].is_awaited = true;
}

void Area::wake_sleepers() {
  shared_.statuses[rank_].is_awaited = false;
  for (int rank = 0; rank < size_; ++rank) {
    if (shared_.statuses[rank].sleeps_on == rank_ + 1) world_.engine.areas.wake(member(rank));
  }
}

// What a lost member has finished still counts, as do the messages that it had sent.
bool Area::find_failure() {
  has_failed_ |= world_.failure_of(context_) != nullptr;
  for (int rank = 0; rank < size_ && !has_failed_ && !record_.lost.empty(); ++rank) {
    if (member(rank).loss == nullptr || last_finished_by(rank) >= step_) continue;
    world_.engine.faults.apply_deferred_loss(member(rank), for_collectives(context_));
    has_failed_ = true;
  }
  return has_failed_;
}

void Area::list_awaited(Dependencies& dependencies) {
  const int end = want_.is_room ? want_.rank + 1 : want_.end;
  std::size_t count = 0;
  for (int rank = want_.rank; rank < end && count < most_awaited_listed; ++rank) {
    if (rank != want_.rank && (rank == rank_ || has_posted(rank))) continue;
    dependencies.push_back(
        {Dependency::Kind::receive, &member(rank), context_, tag_, false, &request_});
    ++count;
  }
}

void Area::dispute(int rank) {
  const Post& post = post_of(rank, step_);
  if (post.tag != tag_ || !are_at_odds(post.signature, request_.signature, post.bytes))
    return dispute_stray_posts();
  if (!std::exchange(has_disagreed_, true))
    world_.engine.messaging.on_mismatch(member(rank),
                                        {{context_, rank, tag_}, post.bytes, post.signature});
}

// Looks for the earliest post that does not fit this member's record of its call.
void Area::dispute_stray_posts() {
  if (std::exchange(has_disagreed_, true)) return;
  for (std::uint64_t step = std::max(step_, slot_count) - slot_count + 1; step <= step_; ++step) {
    for (int rank = 0; rank < size_; ++rank) {
      const Post& post = post_of(rank, step);
      if (post.step != step) continue;
      const CollectiveHistory::Entry* own = record_.history.find(post.tag);
      if (own == nullptr || call_in(own->signature) == call_in(post.signature)) continue;
      return world_.engine.messaging.on_mismatch(
          member(rank), {{context_, rank, post.tag}, post.bytes, post.signature});
    }
  }
}

void Area::compare_digests() {
  for (int rank = 0; rank < size_ && world_.failure_of(context_) == nullptr; ++rank)
    last_finished_by(rank);
}

void Area::tick() {
  compare_digests();
  if (!has_disagreed_ || ++ticks_since_disagreement_ != ticks_to_explain_disagreement) return;
  world_.engine.faults.revocations.revoke(
      world_, record_.members(), context_,
      {ErrorClass::not_same,
       fmt::format("the ranks of {} disagreed on collective {} or an earlier one; every rank must "
                   "make the same calls, with arguments that agree",
                   record_.title(), tag_ / 2 + 1)});
}

// Of two members that leave at once, at least one sees that the other has.
bool Area::warn_of_unmatched_calls(bool is_leaving) {
  if (world_.failure_of(context_) != nullptr || !record_.lost.empty()) return false;
  if (is_leaving) shared_.statuses[rank_].has_left = true;
  const std::uint64_t own = shared_.statuses[rank_].finished;
  for (int rank = 0; rank < size_; ++rank) {
    const bool has_left = shared_.statuses[rank].has_left;
    const std::uint64_t theirs = shared_.statuses[rank].finished;
    const auto lead = static_cast<std::int32_t>(theirs - own);
    if (theirs == own || (lead < 0 && !has_left)) continue;
    log_line(fmt::format(
        "rank {}: warning: a collective on {} was called by {}, but never matched by {}",
        world_.options.rank, record_.title(),
        lead < 0 ? "this rank" : record_.title_of(member(rank)),
        lead < 0 ? record_.title_of(member(rank)) : "this rank"));
    return true;
  }
  return false;
}

void Area::trace(int rank, std::size_t bytes) const {
  Tracer* tracer = world_.engine.tracer.get();
  if (tracer == nullptr) return;
  if (rank == rank_) return tracer->note_path(Tracer::shared_memory);
  tracer->note_transfer(member(rank), bytes);
  tracer->note_wait(member(rank));
}

void Area::fill_in_parts(std::size_t offset, const Buffer& data) const {
  for_each_part(data, [&](std::size_t start, const Buffer& part) {
    if (part.is_host_contiguous()) return fill(offset + start, part);
    part.read(0, {room_ + offset + start, part.size()});
  });
}

}  // namespace troupe
