// What an algorithm is written against: a team of ranks, and steps that it can await.
#pragma once

#include <exception>
#include <optional>
#include <span>

#include "data/bulk_copy.h"
#include "data/reduction.h"
#include "diagnosis/skip_checker.h"
#include "engine/communicator.h"
#include "engine/task.h"
#include "memory/scratch_buffer.h"

namespace troupe::collectives {

struct Send {
  int to;
  Buffer data;
};

struct Receive {
  int from;
  Buffer into;
};

// Receives a partial result and reduces it with `own`. The lower rank's is the left operand.
struct Combine {
  int from;
  Buffer own;
  Buffer into;  // May be `own`.
  const Reduction* reduction;
};

struct ExactReceive : ReceiveRequest {
  std::size_t expected_bytes = 0;
  bool is_mismatched() const { return sent_bytes != expected_bytes; }
};

// The outcome of one collective call. When a message has the wrong size or fails, the algorithm
// carries on, so that no partner is left waiting, and the error is kept here for the end.
using FirstError = std::exception_ptr;

// For a collective that the library makes for itself, whose ranks need agree only on its name.
constexpr Signature signature_of_step(std::string_view name) {
  return signature_of(number_for(name), 0, 0, 0, any_type);
}

// The ranks that take part in one collective call, or in one phase of it. Cheap to copy.
class Team {
 public:
  // Counts as the communicator's next collective call.
  Team(Communicator& communicator, FirstError& first_error, bool is_blocking = true)
      : engine_(&communicator.engine()),
        world_(&communicator.world()),
        group_(&communicator.group()),
        remote_(communicator.remote_group().get()),
        record_(communicator.record()),
        first_error_(&first_error),
        context_(for_collectives(communicator.context())),
        tag_(static_cast<std::int32_t>(communicator.number_next_collective(is_blocking) &
                                       0x7fffffff)),
        rank_(communicator.rank()) {}

  // Has the members check that they agree on this call; see diagnosis/mismatch_checker.h.
  [[gnu::always_inline]] void sign(Signature signature, const char* call, const auto& make_entry) {
    if (record_ == nullptr) return;
    if (signature != refusal_signature) signature ^= engine_->forcing.salt;
    signature_ = signature;
    record_->history.enter(tag_, signature, call, make_entry);
    engine_->progress.request_tick();
    if (record_->skip_history) [[unlikely]]
      enter_history();
  }
  // Whether the call must wait before it sends or receives; see turn.h. For a blocking call,
  // `sign` has waited already.
  bool is_held_back() const {
    return record_ != nullptr &&
           (record_->history.is_postponed(tag_) ||
            (record_->skip_history &&
             record_->skip_history->checker.holds_back(*record_->skip_history)));
  }
  // For a step of a call that is not itself a collective, such as MPI_Comm_split or MPI_Win_fence.
  void sign_as_step(Signature signature = signature_of_step("step")) {
    const char* call = engine_->progress.caller.name;
    sign(signature, call, [&] { return CollectiveHistory::Entry{call}; });
  }
  Dependency dependency() const {
    return {Dependency::Kind::collective, &world_->self(), context_, tag_};
  }

  int rank() const { return rank_; }
  int size() const { return group_->size(); }
  // The rank `distance` away, going round; the distance is at most the size either way.
  int rank_at(int distance) const {
    const int rank = rank_ + distance;
    if (rank < 0) return rank + size();
    return rank >= size() ? rank - size() : rank;
  }
  Engine& engine() const { return *engine_; }
  World& world() const { return *world_; }
  int rank_in_world() const { return world_->options.rank; }
  Pool& pool() const { return engine_->pool(); }
  // Host memory, for data that only passes through on its way from one transport to another.
  Scratch scratch(std::size_t bytes) const { return {pool(), bytes}; }
  // Memory of the same kind as `model`, for data that is reduced with it.
  ScratchBuffer scratch_like(const Buffer& model, std::size_t bytes) const {
    return {pool(), model.device_memory(), bytes};
  }

  // Declares that every rank writes a result of this size, and does not read it again in this
  // call. If the results outgrow both the cores' caches and the one they share, non-temporal stores
  // write them.
  void expect_result_of(std::size_t bytes) {
    if (bytes >= least_bulk_bytes) is_non_temporal_ |= results_outgrow_the_cache(bytes);
  }
  [[gnu::always_inline]] void copy_to_result(const Buffer& from, const Buffer& to) const {
    if (!from.is_host_contiguous() || !to.is_host_contiguous()) return copy(from, to);
    if (from.data() == to.data()) return;
    if (is_non_temporal_) return stream_bytes(to.data(), from.data(), from.size());
    copy_whole(to.data(), from.data(), from.size());
  }

  // Leaders, and the ranks of a lane, are each in a domain of their own, so they never divide
  // again.
  [[gnu::always_inline]] const Hierarchy* hierarchy() const {
    return are_leaders_ ? nullptr : group_->locality(*world_).hierarchy.get();
  }
  [[gnu::always_inline]] bool spans_nodes() const {
    return are_leaders_ ? leaders_span_nodes_ : group_->locality(*world_).spans_nodes;
  }

  // The subteams of a team with a hierarchy. The root stands in as the leader of its domain, which
  // saves a hop. A rank that leads nothing has no rank among `leaders`.
  Team own_domain() const;
  Team leaders(int root) const;
  Team own_lane(int lane_count) const;
  // How many teams like this one are using the same links at the same time.
  int lane_count() const { return lane_count_; }
  // The members on this node, in a context of its own, for making their areas.
  Team node_apart() const;

  // Lets the call use these areas, or none. It must be the only call that uses them until it ends.
  void use_areas(AreaSet* areas) { areas_ = areas; }
  // Those of the communicator's blocking calls, or of its others. Null if it can have none.
  AreaSet* communicator_areas() const {
    return record_ == nullptr || is_inter() ? nullptr : &record_->areas[is_blocking() ? 0 : 1];
  }
  AreaSet* areas() const { return areas_; }
  // Null unless this team has one.
  [[gnu::always_inline]] Area* area() const {
    return areas_ == nullptr || spans_nodes() ? nullptr : areas_->find(area_index_);
  }
  // Null for a call that the library makes on a communicator of its own.
  CommunicatorRecord* record() const { return record_; }
  const Group& group() const { return *group_; }
  Context context() const { return context_; }
  std::int32_t tag() const { return tag_; }
  Signature signature() const { return signature_; }
  Member& member(int rank) const {
    return world_->member(rank == stand_in_rank_ ? stand_in_ : group_->peer(rank));
  }

  bool is_inter() const { return remote_ != nullptr; }
  // On an intercommunicator, a team is the local group. This one addresses the remote group.
  Team across() const { return subteam(*remote_, rank_, Subcontext::across); }

  void start(SendRequest& request, Join& join, const Send& send) const {
    enlist(request, join);
    engine_->messaging.start_send(request, member(send.to), {context_, rank_, tag_}, send.data);
  }
  // The request brings its destination.
  void start(ExactReceive& request, Join& join, int from) const {
    request.expected_bytes = request.destination.buffer.size();
    request.destination.is_non_temporal = is_non_temporal_;
    enlist(request, join);
    engine_->messaging.start_receive(request, member(from), {context_, from, tag_});
  }
  bool is_blocking() const { return tag_ % 2 == 0; }
  bool has_failed() const { return *first_error_ != nullptr; }
  void report_mismatch(int from, std::size_t sent_bytes, TypeCode sent_type,
                       std::size_t expected_bytes) const;
  void report_mismatch(const ExactReceive& request) const {
    report_mismatch(request.matched.source, request.sent_bytes, request.sent_type,
                    request.expected_bytes);
  }
  // The communicator has failed, so every later step will fail at once.
  void report_failure() const;
  void check_usable() const;

 private:
  void enter_history() const;
  bool results_outgrow_the_cache(std::size_t bytes) const;
  void enlist(Request& request, Join& join) const {
    request.signature = signature_;
    request.join = &join;
    ++join.pending;
  }
  Team subteam(const Group& group, int rank, Subcontext which) const;

  Engine* engine_;
  World* world_;
  const Group* group_;
  const Group* remote_;
  CommunicatorRecord* record_;
  AreaSet* areas_ = nullptr;
  FirstError* first_error_;
  Context context_;
  std::int32_t tag_;
  Signature signature_ = 0;
  int rank_;
  int stand_in_rank_ = Group::no_rank;
  PeerId stand_in_ = 0;
  int lane_count_ = 1;
  std::uint8_t area_index_ = 0;
  bool are_leaders_ = false;
  bool leaders_span_nodes_ = false;
  bool is_non_temporal_ = false;
};

// Transfers that start when they are made, and that a task must await before they go out of scope.
class Transfers {
 public:
  Transfers(const Transfers&) = delete;
  Transfers& operator=(const Transfers&) = delete;

  bool await_ready() const { return join_.pending == 0; }
  void await_suspend(std::coroutine_handle<> task) { join_.task = task; }

 protected:
  explicit Transfers(const Team& team) : team_(team) {}
  ~Transfers() {
    if (join_.pending > 0) team_.engine().progress.abandon_requests();  // An exception is passing.
  }

  const Team& team_;
  Join join_;
};

// At most one send and one receive, at once: if every rank waited on its send first, a ring could
// deadlock.
class Step : public Transfers {
 public:
  Step(const Team& team, const Send& send) : Transfers(team) { team.start(send_, join_, send); }
  Step(const Team& team, const Receive& receive) : Transfers(team) { start(receive); }
  Step(const Team& team, const Combine& combine) : Transfers(team) { start(combine, true); }
  Step(const Team& team, const Send& send, const Receive& receive) : Step(team, send) {
    start(receive);
  }
  // `combine.into` may be the very data that is sent.
  Step(const Team& team, const Send& send, const Combine& combine) : Step(team, send) {
    start(combine, send_.is_done || send.data.data() != combine.into.data());
  }

  void await_resume() const {
    if (join_.has_failed) [[unlikely]]
      return team_.report_failure();
    if (receive_.is_mismatched()) return team_.report_mismatch(receive_);
    if (combine_) combine_staged();
  }

 private:
  void start(const Receive& receive) {
    receive_.destination.buffer = receive.into;
    team_.start(receive_, join_, receive.from);
  }
  // The transport reduces fragments as they arrive if it can. Otherwise they are staged, and
  // reduced once all have come.
  void start(const Combine& combine, bool may_write_yet) {
    Destination& destination = receive_.destination;
    if (may_write_yet && combine.reduction->suits_fragments() && combine.own.is_host_contiguous() &&
        combine.into.is_host_contiguous()) {
      // Field by field, because copying a struct that was just written would stall.
      destination.buffer = Buffer(combine.into.data(), combine.into.size());
      destination.kernel = combine.reduction->kernel;
      destination.operand = combine.own.data();
      destination.operand_is_left = team_.rank() < combine.from;
    } else {
      combine_ = combine;
      staging_ = team_.scratch_like(combine.into, combine.into.size());
      destination.buffer = staging_.buffer();
    }
    team_.start(receive_, join_, combine.from);
  }

  void combine_staged() const;

  SendRequest send_;
  ExactReceive receive_;
  std::optional<Combine> combine_;  // If it is staged.
  ScratchBuffer staging_;
};

// Any number of sends and receives at once.
class Batch : public Transfers {
 public:
  Batch(const Team& team, std::size_t most_sends, std::size_t most_receives)
      : Transfers(team),
        sends_(team.scratch(most_sends * sizeof(SendRequest))),
        receives_(team.scratch(most_receives * sizeof(ExactReceive))) {}

  void add(const Send& send);
  void add(const Receive& receive);
  void await_resume() const;

 private:
  Scratch sends_;
  Scratch receives_;
  std::size_t send_count_ = 0;
  std::size_t receive_count_ = 0;
};

}  // namespace troupe::collectives
