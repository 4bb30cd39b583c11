// Accumulates and compare-and-swap on window memory that this process maps.
#include "window/access.h"

#include <algorithm>
#include <array>

namespace troupe::window {
namespace {

using Effect = Action::Effect;

// The most that is combined before the accumulate lock is released, since others spin on it.
constexpr std::size_t most_bytes_per_lock = 16384;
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

void swap(const Access& access) {
  const std::size_t bytes = access.target.size();
  const bool is_equal =
      std::ranges::equal(access.target.bytes(), access.operand.bytes().last(bytes));
  copy(access.target, access.result);
  if (is_equal) copy(access.operand.slice(0, bytes), access.target);
}

}  // namespace

void apply_atomically(const Access& access, const WindowLock& locks, const Communicator& members) {
  const Action& action = access.action;
  if (action.effect == Effect::swap_if_equal) {
    const WindowLock::AccumulateLock held(locks, members);
    return swap(access);
  }
  const Kernel kernel = action.effect == Effect::combine
                            ? predefined_reduction(action.operation, action.element).kernel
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

}  // namespace troupe::window
