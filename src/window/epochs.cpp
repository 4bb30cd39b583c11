// RMA synchronisation: the access and exposure epochs of fence, post-start-complete-wait (PSCW) and
// passive-target locks.
#include "base/error.h"
#include "collectives/blocking.h"
#include "communicator/consensus.h"
#include "data/stretches.h"
#include "window/window.h"

namespace troupe::window {
namespace {

// A program may wait by polling a mapped window. Every so many calls the engine then makes
// progress, so that messages still move and the CPU is shared.
constexpr unsigned calls_between_catching_up = 512;

Task receive_signals(const Wire& wire, std::vector<int> ranks, Tag tag) {
  for (const int rank : ranks) co_await receive(wire, rank, tag);
}

}  // namespace

const char* Window::open_access_epoch() const {
  if (has_locked_all_) return "MPI_Win_lock_all; call MPI_Win_unlock_all";
  if (lock_count_ > 0) return "MPI_Win_lock; call MPI_Win_unlock";
  if (started_) return "MPI_Win_start; call MPI_Win_complete";
  return has_fenced_access_ ? "MPI_Win_fence, and has made accesses; call MPI_Win_fence" : nullptr;
}

void Window::refuse_overlap(const char* epoch) const {
  if (epoch != nullptr)
    fail(ErrorClass::rma_sync, "this rank is still in the epoch of {} first", epoch);
}

void Window::require_no_epoch() const {
  if (members_.failure() != nullptr) return;  // A failed window's epochs cannot be ended.
  refuse_overlap(open_access_epoch());
  if (exposure_) refuse_overlap("MPI_Win_post; call MPI_Win_wait");
}

void Window::begin_first_access(int rank, const Buffer& target) {
  if (state_of(rank) != TargetState::none) return take_lock(rank, LockKind::shared);
  if (is_fenced_ && lock_count_ == 0 && !started_) return void(has_fenced_access_ = true);
  const Bounds span = span_of_items(target);
  const auto base = reinterpret_cast<std::ptrdiff_t>(part(rank).base);
  fail(ErrorClass::rma_sync,
       "this rank is in no epoch that gives access to {}rank {}'s window; call MPI_Win_fence, "
       "MPI_Win_lock or MPI_Win_lock_all first, or MPI_Win_start with a group that has that rank",
       target.size() == 0
           ? ""
           : fmt::format("bytes {} to {} of ", span.lower - base, span.upper - base - 1),
       rank);
}

void Window::synchronize() {
  std::atomic_thread_fence(std::memory_order_seq_cst);
  if (calls_until_catching_up_-- == 0) {
    calls_until_catching_up_ = calls_between_catching_up;
    members_.engine().progress.catch_up();
  } else if (server_) {
    members_.engine().progress.advance();
  }
  if (const Failure* failure = members_.failure()) [[unlikely]]
    throw failure->error();
}

void Window::complete_pending(int rank, bool is_local) {
  if (!pending_.is_idle()) {
    if (!is_local) pending_.ask_for_confirmation(rank);
    pending_.finish(rank);
  }
  synchronize();
}

void Window::barrier(std::string_view occasion) {
  using collectives::Team;
  collectives::run_to_completion(members_, collectives::barrier, [&](Team& team) {
    team.sign_as_step(collectives::signature_of_step(occasion));
  });
}

// Accesses are issued at once, not queued until the closing fence. So even the opening fence must
// be a barrier.
void Window::fence(bool opens_epoch) {
  has_fenced_access_ = false;
  require_no_epoch();
  const std::exception_ptr failure = attempt([&] { complete_operations(any); });
  is_fenced_ = opens_epoch;
  barrier("fence");
  if (failure) std::rethrow_exception(failure);
}

void Window::post(std::vector<int> origins, bool is_checked) {
  if (exposure_) refuse_overlap("MPI_Win_post; call MPI_Win_wait");
  synchronize();
  for (const int origin : origins) {
    if (is_checked) wire_.signal(origin, posted_tag);
  }
  exposure_ = receive_signals(wire_, std::move(origins), completed_tag);
}

void Window::wait() {
  if (!exposure_) fail(ErrorClass::rma_sync, "the window is not exposed; call MPI_Win_post first");
  const Task exposure = *std::exchange(exposure_, std::nullopt);
  wire_.finish(exposure);
}

bool Window::test() {
  if (exposure_ && !members_.engine().progress.test([&] { return exposure_->is_done(); }))
    return false;
  wait();
  return true;
}

void Window::begin_access(std::vector<int> targets, bool is_checked) {
  refuse_overlap(open_access_epoch());
  if (is_checked) wire_.finish(receive_signals(wire_, targets, posted_tag));
  for (const int target : targets) state_of(target) = TargetState::started;
  started_ = std::move(targets);
}

void Window::complete() {
  if (!started_) fail(ErrorClass::rma_sync, "no epoch has been started; call MPI_Win_start first");
  const std::vector<int> targets = *std::exchange(started_, std::nullopt);
  const std::exception_ptr failure = attempt([&] { complete_operations(any); });
  for (const int target : targets) {
    state_of(target) = TargetState::none;
    wire_.signal(target, completed_tag);
  }
  if (failure) std::rethrow_exception(failure);
}

// Several threads may wait here for one deferred lock.
void Window::take_lock(int rank, LockKind kind) {
  const bool is_first = std::exchange(state_of(rank), TargetState::asked) != TargetState::asked;
  if (const WindowLock& locks = part(rank).locks) {
    wire_.finish(locks.lock(wire_, kind, wait_entry_, first_wake_tag + rank));
  } else {
    if (is_first) pending_.ask_for_lock(rank, kind);
    pending_.finish(rank);
  }
  state_of(rank) = kind == LockKind::shared ? TargetState::shared : TargetState::exclusive;
}

void Window::give_up_lock(int rank) {
  const TargetState state = std::exchange(state_of(rank), TargetState::none);
  if (state < TargetState::shared) return;
  const LockKind kind = state == TargetState::shared ? LockKind::shared : LockKind::exclusive;
  if (const WindowLock& locks = part(rank).locks) return locks.unlock(wire_, kind);
  pending_.unlock(rank, kind);
}

void Window::lock(int rank, LockKind kind, bool is_checked) {
  if (lock_count_ == 0) refuse_overlap(open_access_epoch());
  if (state_of(rank) != TargetState::none) {
    fail(ErrorClass::rma_sync, "this rank has locked rank {}'s window already; unlock it first",
         rank);
  }
  ++lock_count_;
  if (is_checked) return take_lock(rank, kind);
  state_of(rank) = TargetState::unchecked;
}

void Window::unlock(int rank) {
  if (lock_count_ == 0 || state_of(rank) == TargetState::none) {
    fail(ErrorClass::rma_sync, "this rank has not locked rank {}'s window with MPI_Win_lock", rank);
  }
  --lock_count_;
  give_up_lock(rank);
  complete_operations(rank);
}

void Window::lock_all(bool is_checked) {
  refuse_overlap(open_access_epoch());
  has_locked_all_ = true;
  std::ranges::fill(target_states_, is_checked ? TargetState::deferred : TargetState::unchecked);
  for (int rank = 0; is_checked && rank < members_.size(); ++rank) {
    if (part(rank).locks) take_lock(rank, LockKind::shared);
  }
}

void Window::unlock_all() {
  if (!std::exchange(has_locked_all_, false))
    fail(ErrorClass::rma_sync, "this rank has not locked the window with MPI_Win_lock_all");
  for (int rank = 0; rank < members_.size(); ++rank) give_up_lock(rank);
  complete_operations(any);
}

void Window::require_lock(int rank) {
  if (!has_locked_all_ &&
      (lock_count_ == 0 || (rank != any && state_of(rank) == TargetState::none))) {
    fail(ErrorClass::rma_sync,
         "this rank has not locked {} window; call MPI_Win_lock or MPI_Win_lock_all first",
         rank == any ? "the" : fmt::format("rank {}'s", rank));
  }
}

}  // namespace troupe::window
