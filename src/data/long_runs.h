// Buffers that list long runs of host memory, such as the arrays of a Python tree. Each run is
// worth the treatment of a contiguous buffer, where any other layout is better packed.
#pragma once

#include <utility>

#include "data/buffer.h"
#include "data/layout.h"

namespace troupe {

inline constexpr std::size_t fewest_long_run_bytes = 1024;

// It goes by the average, so that it costs the same for any layout.
inline bool has_long_runs(const Buffer& buffer) {
  const Layout* layout = buffer.layout();
  return layout != nullptr && buffer.device_memory() == nullptr &&
         layout->pieces().front().is_one_run() &&
         layout->bytes() >= layout->pieces().size() * fewest_long_run_bytes;
}

// Calls visit(offset, part) for parts that cover the buffer in order: each long run, as a
// contiguous buffer, and whatever lies between those.
void for_each_part(const Buffer& buffer, const auto& visit) {
  if (!has_long_runs(buffer)) return visit(0, buffer);
  std::size_t visited = 0;
  std::size_t offset = 0;
  buffer.for_each_run([&](const Buffer::Runs& runs) {
    const std::size_t start = std::exchange(offset, offset + runs.count * runs.bytes);
    if (runs.bytes < fewest_long_run_bytes) return;
    if (visited < start) visit(visited, buffer.slice(visited, start - visited));
    for (std::size_t run = 0; run < runs.count; ++run) {
      const std::byte* first =
          displaced(runs.first, static_cast<std::ptrdiff_t>(run) * runs.stride);
      visit(start + run * runs.bytes, Buffer(first, runs.bytes));
    }
    visited = offset;
  });
  if (visited < offset) visit(visited, buffer.slice(visited, offset - visited));
}

}  // namespace troupe
