#include "window/access.h"

#include <algorithm>
#include <array>

namespace troupe::window {
namespace {

using Effect = Action::Effect;

// Others wait for the latch meanwhile.
constexpr std::size_t most_bytes_a_turn = 16384;
using Room = std::array<std::byte, most_bytes_a_turn>;

std::span<std::byte> packed(const Buffer& view, Room& room) {
  if (view.is_host_contiguous()) return view.bytes();
  const std::span bytes(room.data(), view.size());
  view.read(0, bytes);
  return bytes;
}

void combine(Kernel kernel, const Buffer& operand, const Buffer& target) {
  Room operand_room;
  Room target_room;
  const std::span<std::byte> values = packed(target, target_room);
  kernel(values.data(), packed(operand, operand_room).data(), values.data(), values.size());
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

void apply_atomically(const Access& access, const Guard& guard, const Communicator& members) {
  const Action& action = access.action;
  if (action.effect == Effect::swap_if_equal) {
    const Guard::Latched latched(guard, members);
    return swap(access);
  }
  const Kernel kernel = action.effect == Effect::combine
                            ? predefined_reduction(action.operation, action.element).kernel
                            : nullptr;
  const std::size_t whole = access.target.size();
  const std::size_t step =
      whole <= most_bytes_a_turn
          ? whole
          : most_bytes_a_turn - most_bytes_a_turn % facts_of(action.element).bytes;
  for (std::size_t offset = 0; offset < whole; offset += step) {
    const auto part_of = [&](const Buffer& view) {
      return view.slice(offset, std::min(step, view.size() - offset));
    };
    const Guard::Latched latched(guard, members);
    if (action.fetches) copy(part_of(access.target), part_of(access.result));
    if (offset >= access.operand.size()) continue;
    const Buffer operand = part_of(access.operand);
    const Buffer target = access.target.slice(offset, operand.size());
    kernel != nullptr ? combine(kernel, operand, target) : copy(operand, target);
  }
}

}  // namespace troupe::window
