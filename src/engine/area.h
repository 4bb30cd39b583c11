// Memory that the members of a team in one node share, so that their collectives need no messages.
//
// All members go through the same numbered *steps*. In each, a member may *post* some data, which
// any of the others may read, and then it *finishes* the step. Every line has one writer. A post's
// room is used again once all members have finished its step.
//
// A post carries its call's signature, as a message does, and a *digest* of all the calls so far.
// Members compare digests too when they look how far the others have got, which finds a mismatch
// in which nobody reads the other side's post.
//
// A core writes quickest to lines that it has just read. So between two members, a post goes in a
// swap buffer if its writer has one, and that buffer then belongs to its reader.
#pragma once

#include <span>
#include <vector>

#include "data/bulk_copy.h"
#include "engine/area_layout.h"
#include "engine/communicator_record.h"
#include "engine/waiter.h"

namespace troupe {

class Area {
 public:
  static constexpr std::size_t most_bytes = AreaLayout::half_bytes;  // Of a post.

  // What the members have agreed on.
  struct Traits {
    bool has_membarrier = true;  // All have; see transport/shm/waking.h.
    bool is_crowded = false;     // Some share a CPU.
    std::size_t core_cache_bytes = 0;
  };

  Area(CommunicatorRecord& record, const Group& group, std::byte* memory, Traits traits);

  const Traits& traits() const { return traits_; }

  // Begins a call, or a phase of one. All members pass the same `bytes`.
  void enter(Context context, std::int32_t tag, Signature signature, std::size_t bytes) {
    context_ = context;
    tag_ = tag;
    request_.signature = signature;
    const std::uint64_t call = call_in(signature) + bytes + static_cast<std::uint32_t>(tag);
    digest_ = digest_ * 2'654'435'761U + static_cast<std::uint32_t>(call ^ call >> 32);
  }

  // Each of these sets what this member is waiting for: room for a post, or the posts of a range of
  // ranks, less its own. Types need not agree for a post of which it may want nothing.
  void want_room(std::size_t bytes) { want_ = {.is_room = true, .bytes = bytes}; }
  void want_posts(int first, int end, bool compares_types = true) {
    want_ = {.compares_types = compares_types,
             .is_of_all = end - first == size_,
             .rank = first,
             .end = end};
  }
  // Whether the wait is over, as it also is once the call cannot succeed.
  [[gnu::always_inline]] bool is_ready() {
    if (world_.has_failures && find_failure()) [[unlikely]]
      return true;
    return want_.is_room ? find_room() : find_posts();
  }
  bool has_failed() const { return has_failed_; }

  // Once there is room: packs a part of the post, and then publishes it.
  [[gnu::always_inline]] void fill(std::size_t offset, const Buffer& part) const {
    if (part.size() < fewest_bytes_to_overwrite) return part.read(0, {room_ + offset, part.size()});
    if (!part.is_host_contiguous()) return fill_in_parts(offset, part);
    overwrite_lines(room_ + offset, part.data(), part.size());
  }
  void post();
  // Of a post that has been waited for.
  [[gnu::always_inline]] std::span<const std::byte> data_of(int rank) const {
    const Post& post = post_of(rank, step_);
    return {post.bytes <= post.data.size() ? post.data.data() : shared_.start + post.offset,
            post.bytes};
  }
  void finish_step();
  // If so, a member must wait for every post, even one that it has no use for.
  bool swaps_buffers() const { return size_ == 2; }

  // For Areas, which resumes the task:

  Join join;
  // Adds some of the members that it waits for.
  void list_awaited(Dependencies& dependencies);
  int awaited_rank() const { return want_.rank; }
  void set_asleep(bool is_asleep);
  // Has the mismatch checker look into any call that the members have disagreed on.
  void compare_digests();
  // The same at a tick. It revokes the communicator itself if no post says which call that was.
  void tick();
  // For a member that will make no more calls. Returns whether it has printed a warning.
  bool warn_of_unmatched_calls(bool is_leaving);

 private:
  using Post = AreaLayout::Post;
  static constexpr std::size_t slot_count = AreaLayout::slot_count;
  // The string move takes a while to start.
  static constexpr std::size_t fewest_bytes_to_overwrite = 4096;

  void fill_in_parts(std::size_t offset, const Buffer& data) const;

  struct Want {
    bool is_room = false;
    bool is_granted = false;  // The room, which asking again must not take twice.
    bool compares_types = true;
    bool is_of_all = false;
    int rank = 0;  // The one that it waits for now.
    int end = 0;
    std::size_t bytes = 0;
  };

  [[gnu::always_inline]] Post& post_of(int rank, std::uint64_t step) const {
    return shared_.posts[step % slot_count * members_.size() + static_cast<std::size_t>(rank)];
  }
  Member& member(int rank) const { return *members_[static_cast<std::size_t>(rank)]; }
  [[gnu::always_inline]] bool has_posted(int rank) const {
    return post_of(rank, step_).step.load(std::memory_order_acquire) == step_;
  }
  [[gnu::always_inline]] bool agrees(const Post& post) const {
    return post.digest == digest_ && post.tag == tag_ &&
           (post.signature == request_.signature ||
            !are_at_odds(post.signature, request_.signature,
                         want_.compares_types ? post.bytes : 0));
  }

  bool find_posts();
  bool find_room();
  bool take_room();
  bool reclaim_room();
  std::uint64_t last_finished_by(int rank);
  void wake_any_sleepers();
  void wake_sleepers();
  bool find_failure();
  void dispute(int rank);
  void dispute_stray_posts();
  void trace(int rank, std::size_t bytes) const;

  World& world_;
  CommunicatorRecord& record_;
  std::vector<Member*> members_;
  int rank_;
  int size_;
  AreaLayout shared_;
  Traits traits_;
  bool is_traced_;

  // Of the call.
  Context context_ = 0;
  std::int32_t tag_ = 0;
  std::uint32_t digest_ = 0;
  Request request_;
  Want want_;
  bool has_failed_ = false;

  std::uint64_t step_ = 1;
  std::uint64_t finished_by_all_ = 0;  // As far as this member knows.
  std::uint64_t heard_all_in_ = 0;     // The last step in which it read every member's post.
  std::byte* room_ = nullptr;
  std::uint64_t written_ = 0;  // To its buffer. It counts up for ever.
  struct Finished {
    std::uint64_t written = 0;
    std::uint32_t digest = 0;
  };
  std::array<Finished, slot_count> finished_{};  // By step.
  std::vector<std::uint32_t> swap_buffers_;  // This member's, by offset. It read the last one last.
  std::uint32_t arriving_swap_buffer_ = 0;   // It becomes this member's as the step ends.

  bool has_disagreed_ = false;
  int ticks_since_disagreement_ = 0;
};

[[gnu::always_inline]] inline bool Area::find_posts() {
  for (; want_.rank < want_.end; ++want_.rank) {
    if (want_.rank == rank_) continue;
    if (!has_posted(want_.rank)) return false;
    const Post& post = post_of(want_.rank, step_);
    // The call goes on waiting, and so passes nothing wrong on, until the communicator is revoked.
    if (!agrees(post)) [[unlikely]] {
      dispute(want_.rank);
      return false;
    }
    if (post.bytes > post.data.size() && post.offset >= shared_.swap_offset)
      arriving_swap_buffer_ = post.offset;
    if (is_traced_) [[unlikely]]
      trace(want_.rank, post.bytes);
  }
  if (want_.is_of_all) {  // Whoever has posted in this step has finished the last.
    finished_by_all_ = step_ - 1;
    heard_all_in_ = step_;
  }
  return true;
}

[[gnu::always_inline]] inline bool Area::find_room() {
  Post& post = post_of(rank_, step_);
  if (want_.bytes > post.data.size() || step_ - finished_by_all_ > slot_count)
    return take_room() || reclaim_room();
  room_ = post.data.data();
  return true;
}

[[gnu::always_inline]] inline void Area::post() {
  Post& post = post_of(rank_, step_);
  post.signature = request_.signature;
  post.tag = tag_;
  post.digest = digest_;
  post.bytes = static_cast<std::uint32_t>(want_.bytes);
  if (want_.bytes > post.data.size())
    post.offset = static_cast<std::uint32_t>(room_ - shared_.start);
  post.step.store(step_, std::memory_order_release);
  wake_any_sleepers();
  if (is_traced_) [[unlikely]]
    trace(rank_, want_.bytes);
}

[[gnu::always_inline]] inline void Area::finish_step() {
  finished_[step_ % slot_count] = {written_, digest_};
  shared_.statuses[rank_].finished.store(
      std::uint64_t{digest_} << 32 | static_cast<std::uint32_t>(step_), std::memory_order_release);
  ++step_;
  if (arriving_swap_buffer_ != 0) swap_buffers_.push_back(std::exchange(arriving_swap_buffer_, 0));
  wake_any_sleepers();
}

[[gnu::always_inline]] inline void Area::wake_any_sleepers() {
  if (!traits_.has_membarrier) std::atomic_thread_fence(std::memory_order_seq_cst);
  std::atomic_signal_fence(std::memory_order_seq_cst);
  if (shared_.statuses[rank_].is_awaited.load(std::memory_order_relaxed)) [[unlikely]]
    wake_sleepers();
}

}  // namespace troupe
