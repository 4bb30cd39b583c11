// The RMA synchronisation calls: fence, post-start-complete-wait, locks and flushes.
#include "mpi/entry.h"

namespace troupe::mpi {
namespace {

// Returns whether the call must do the checks that MPI_MODE_NOCHECK waives.
bool check_assertions(int given, int allowed, const char* names) {
  if ((given & ~allowed) != 0)
    fail(ErrorClass::assertion, "the assertion is {}, but must be 0 or made of {}", given, names);
  return (given & MPI_MODE_NOCHECK) == 0;
}

bool is_checked(int assertions) {
  return check_assertions(assertions, MPI_MODE_NOCHECK, "MPI_MODE_NOCHECK");
}

std::vector<int> to_ranks_in(const UserWindow& window, MPI_Group handle) {
  std::vector<int> ranks;
  for (const PeerId peer : to_group(handle).members->peers()) {
    if (ranks.emplace_back(window.members().group().rank_of_peer(peer)) == Group::no_rank) {
      fail(ErrorClass::group, "the group's rank {} must be a member of the window, but is not",
           ranks.size() - 1);
    }
  }
  return ranks;
}

void fence(Call& call, int assertions, MPI_Win handle) {
  UserWindow& window = call.window(handle);
  call.begin_collective(window.members(), true);
  // Programs pass MPI_MODE_NOCHECK here too, and other libraries let them.
  check_assertions(assertions & ~MPI_MODE_NOCHECK,
                   MPI_MODE_NOSTORE | MPI_MODE_NOPUT | MPI_MODE_NOPRECEDE | MPI_MODE_NOSUCCEED,
                   "MPI_MODE_NOSTORE, _NOPUT, _NOPRECEDE and _NOSUCCEED");
  window.fence((assertions & MPI_MODE_NOSUCCEED) == 0);
}

void post(Call& call, MPI_Group group, int assertions, MPI_Win handle) {
  UserWindow& window = call.window(handle);
  window.post(to_ranks_in(window, group),
              check_assertions(assertions, MPI_MODE_NOCHECK | MPI_MODE_NOSTORE | MPI_MODE_NOPUT,
                               "MPI_MODE_NOCHECK, _NOSTORE and _NOPUT"));
}

void start_access_epoch(Call& call, MPI_Group group, int assertions, MPI_Win handle) {
  UserWindow& window = call.window(handle);
  window.begin_access(to_ranks_in(window, group), is_checked(assertions));
}

void complete(Call& call, MPI_Win handle) { call.window(handle).complete(); }
void wait(Call& call, MPI_Win handle) { call.window(handle).wait(); }

void test(Call& call, MPI_Win handle, int* flag) {
  UserWindow& window = call.window(handle);
  int& result = output(flag, "flag");
  result = window.test();
}

void lock(Call& call, int type, int rank, int assertions, MPI_Win handle) {
  UserWindow& window = call.window(handle);
  if (type != MPI_LOCK_SHARED && type != MPI_LOCK_EXCLUSIVE) {
    fail(ErrorClass::lock_type,
         "the lock type is {}, but must be MPI_LOCK_SHARED or MPI_LOCK_EXCLUSIVE", type);
  }
  const auto kind =
      type == MPI_LOCK_SHARED ? window::LockKind::shared : window::LockKind::exclusive;
  if (to_target(rank, window) != nobody) window.lock(rank, kind, is_checked(assertions));
}

void unlock(Call& call, int rank, MPI_Win handle) {
  UserWindow& window = call.window(handle);
  if (to_target(rank, window) != nobody) window.unlock(rank);
}

void lock_all(Call& call, int assertions, MPI_Win handle) {
  UserWindow& window = call.window(handle);
  window.lock_all(is_checked(assertions));
}

void unlock_all(Call& call, MPI_Win handle) { call.window(handle).unlock_all(); }

template <bool is_local>
void flush(Call& call, int rank, MPI_Win handle) {
  UserWindow& window = call.window(handle);
  if (to_target(rank, window) != nobody) window.flush(rank, is_local);
}

template <bool is_local>
void flush_all(Call& call, MPI_Win handle) {
  call.window(handle).flush(any, is_local);
}

void synchronize(Call& call, MPI_Win handle) { call.window(handle).synchronize(); }

}  // namespace

TROUPE_ENTRY(MPI_Win_fence, 2, fence);
TROUPE_ENTRY(MPI_Win_post, 3, post);
TROUPE_ENTRY(MPI_Win_start, 3, start_access_epoch);
TROUPE_ENTRY(MPI_Win_complete, 1, complete);
TROUPE_ENTRY(MPI_Win_wait, 1, wait);
TROUPE_ENTRY(MPI_Win_test, 2, test);
TROUPE_ENTRY(MPI_Win_lock, 4, lock);
TROUPE_ENTRY(MPI_Win_unlock, 2, unlock);
TROUPE_ENTRY(MPI_Win_lock_all, 2, lock_all);
TROUPE_ENTRY(MPI_Win_unlock_all, 1, unlock_all);
TROUPE_INLINED_ENTRY(MPI_Win_flush, 2, flush<false>);
TROUPE_INLINED_ENTRY(MPI_Win_flush_local, 2, flush<true>);
TROUPE_INLINED_ENTRY(MPI_Win_flush_all, 1, flush_all<false>);
TROUPE_INLINED_ENTRY(MPI_Win_flush_local_all, 1, flush_all<true>);
TROUPE_ENTRY(MPI_Win_sync, 1, synchronize);

}  // namespace troupe::mpi
