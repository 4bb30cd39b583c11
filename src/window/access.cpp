#include "window/access.h"

#include <algorithm>
#include <array>

namespace troupe::window {
namespace {

using Effect = Action::Effect;

using PackingBuffer = std::array<std::byte, most_bytes_per_lock>;

std::span<std::byte> packed(const Buffer& view, PackingBuffer& scratch) {
  if (view.is_host_contiguous()) return view.bytes();
  const std::span bytes(scratch.data(), view.size());
  view.read(0, bytes);
  return bytes;
}

void combine(Kernel kernel, const Buffer& operand, const Buffer& target) {
  PackingBuffer packed_operand;
  PackingBuffer packed_target;
  const std::span<std::byte> values = packed(target, packed_target);
  kernel(values.data(), packed(operand, packed_operand).data(), values.data(), values.size());
  if (!target.is_host_contiguous()) target.write(0, values);
}

void apply_atomically(const Access& access, const WindowLock& locks, const Communicator& members) {
  const Action& action = access.action;
  if (action.effect == Effect::swap_if_equal) {
    // The result may be in device memory.
    std::array<std::byte, largest_swapped_bytes> earlier;
    apply({action, nullptr, access.target.bytes(), access.operand.bytes(), earlier.data()}, locks,
          members);
    return access.result.write(0, std::span(earlier).first(access.target.size()));
  }
  const Kernel kernel = action.effect == Effect::combine
                            ? find_kernel(best_kernels(), action.operation, action.element)
                            : nullptr;
  const std::size_t whole = access.target.size();
  const std::size_t step =
      whole <= most_bytes_per_lock
          ? whole
          : most_bytes_per_lock - most_bytes_per_lock % facts_of(action.element).bytes;
  for (std::size_t offset = 0; offset < whole; offset += step) {
    const auto part_of = [&](const Buffer& view) {
      return view.slice(offset, std::min(step, view.size() - offset));
    };
    const WindowLock::AccumulateLock held(locks, members);
    if (action.fetches) copy(part_of(access.target), part_of(access.result));
    if (offset >= access.operand.size()) continue;
    const Buffer operand = part_of(access.operand);
    const Buffer target = access.target.slice(offset, operand.size());
    kernel != nullptr ? combine(kernel, operand, target) : copy(operand, target);
  }
}

}  // namespace

void apply(const Access& access, const WindowLock& locks, const Communicator& members) {
  const Buffer& from = access.action.fetches ? access.target : access.operand;
  const Buffer& to = access.action.fetches ? access.result : access.target;
  if (access.action.is_atomic) {
    apply_atomically(access, locks, members);
  } else if (from.is_host_contiguous() && to.is_host_contiguous()) {
    copy_whole(to.data(), from.data(), from.size());
  } else {
    copy(from, to);
  }
  // MPI_Rget completes with no flush. A program that has read a flag with it may read the data
  // next, and Arm would let that load go first.
  std::atomic_thread_fence(std::memory_order_acquire);
}

}  // namespace troupe::window
