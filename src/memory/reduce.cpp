#include "memory/reduce.h"

#include <algorithm>
#include <memory>

namespace troupe {
namespace {

constexpr std::size_t host_piece_bytes = 64 << 10;   // Stays in the cache.
constexpr std::size_t device_piece_bytes = 1 << 20;  // Pays for a trip to the device.

// A program's operation may unpack its operands into copies, so it gets a piece at a time.
void reduce_on_host(const Reduction& reduction, const std::byte* left, const std::byte* right,
                    std::byte* result, std::size_t bytes) {
  if (reduction.kernel != nullptr) return reduction.kernel(left, right, result, bytes);
  const std::size_t piece = reduction.whole_elements_in(host_piece_bytes);
  for (std::size_t at = 0; at < bytes; at += piece)
    reduction.apply(left + at, right + at, result + at, std::min(piece, bytes - at));
}

}  // namespace

void reduce(const Reduction& reduction, const Buffer& left, const Buffer& right,
            const Buffer& result) {
  if (result.empty()) return;
  DeviceMemory* kind = result.device_memory();
  const auto is_like_result = [kind](const Buffer& buffer) {
    return buffer.is_contiguous() && buffer.device_memory() == kind;
  };
  if (!is_like_result(left) || !is_like_result(right) || !result.is_contiguous())
    return reduce_staged(reduction, left, right, result);
  if (kind != nullptr) return kind->reduce(reduction, left, right, result);
  reduce_on_host(reduction, left.data(), right.data(), result.data(), result.size());
}

void reduce_staged(const Reduction& reduction, const Buffer& left, const Buffer& right,
                   const Buffer& result) {
  const bool uses_device = left.device_memory() != nullptr || right.device_memory() != nullptr ||
                           result.device_memory() != nullptr;
  const std::size_t piece =
      std::min(reduction.whole_elements_in(uses_device ? device_piece_bytes : host_piece_bytes),
               result.size());
  const auto packed_left = std::make_unique_for_overwrite<std::byte[]>(piece);
  const auto packed_right = std::make_unique_for_overwrite<std::byte[]>(piece);
  for (std::size_t at = 0; at < result.size(); at += piece) {
    const std::size_t bytes = std::min(piece, result.size() - at);
    left.read(at, {packed_left.get(), bytes});
    right.read(at, {packed_right.get(), bytes});
    reduce_on_host(reduction, packed_left.get(), packed_right.get(), packed_right.get(), bytes);
    result.write(at, {packed_right.get(), bytes});
  }
}

}  // namespace troupe
