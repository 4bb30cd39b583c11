// An access to a mapped window takes less time than a Call takes to set up. These do the usual
// ones without it: a predefined type on both sides, with nothing wrong and nothing to wait for.
// Each returns false, having done nothing, if it must be left to the call's body.
#pragma once

#include "data/bulk_copy.h"
#include "mpi/entry.h"

namespace troupe::mpi::shortcut {

[[gnu::always_inline]] inline UserWindow* find_window(MPI_Win handle) {
  Process& process = Process::get();
  if (process.engine.progress.lock().is_enabled() || !process.is_in_use() ||
      process.devices.may_be_in_use()) [[unlikely]]
    return nullptr;
  return process.handles.find<UserWindow>(number_of(handle));
}

inline bool is_usual(const void* address) { return address != nullptr && address != MPI_IN_PLACE; }

// The target's bytes, or none.
[[gnu::always_inline]] inline std::span<std::byte> reach(UserWindow* window, int rank,
                                                         MPI_Aint displacement, int count,
                                                         std::optional<Element> element) {
  if (window == nullptr || !element || count < 0) return {};
  const Datatype& type = Process::get().datatype(*element);
  if (!type.is_dense()) return {};
  return window->reach(rank, displacement, static_cast<std::size_t>(count) * type.size());
}

[[gnu::always_inline]] inline std::span<std::byte> reach(const void* address, int count,
                                                         MPI_Datatype type, int rank,
                                                         MPI_Aint displacement, int target_count,
                                                         MPI_Datatype target_type, MPI_Win handle) {
  if (!is_usual(address) || count != target_count || type != target_type) return {};
  return reach(find_window(handle), rank, displacement, count,
               predefined_datatypes.find(number_of(type)));
}

[[gnu::always_inline]] inline bool put(const void* address, auto... rest) {
  const std::span<std::byte> target = reach(address, rest...);
  if (target.empty()) return false;
  copy_whole(target.data(), static_cast<const std::byte*>(address), target.size());
  return true;
}

[[gnu::always_inline]] inline bool get(void* address, auto... rest) {
  const std::span<std::byte> target = reach(address, rest...);
  if (target.empty()) return false;
  copy_whole(static_cast<std::byte*>(address), target.data(), target.size());
  return true;
}

[[gnu::always_inline]] inline bool fetch_and_op(const void* address, void* result,
                                                MPI_Datatype type, int rank, MPI_Aint displacement,
                                                MPI_Op operation, MPI_Win handle) {
  UserWindow* window = find_window(handle);
  const std::optional<Element> element = predefined_datatypes.find(number_of(type));
  const std::optional<ReduceOp> known = to_predefined_operation(operation);
  const std::span<std::byte> target = reach(window, rank, displacement, 1, element);
  if (target.empty() || !known || !is_usual(address) || !is_usual(result)) return false;
  const Kernel kernel = find_kernel(*known, *element);
  return kernel != nullptr &&
         window->part(rank).locks.try_with_accumulate_lock(window->members(), [&] {
           copy_bytes(static_cast<std::byte*>(result), target.data(), target.size());
           kernel(target.data(), static_cast<const std::byte*>(address), target.data(),
                  target.size());
         });
}

[[gnu::always_inline]] inline bool flush(int rank, MPI_Win handle) {
  UserWindow* window = find_window(handle);
  return window != nullptr && window->try_flush_inline(rank);
}

}  // namespace troupe::mpi::shortcut
