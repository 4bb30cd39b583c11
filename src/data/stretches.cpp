#include "data/stretches.h"

#include <algorithm>

namespace troupe {
namespace {

// Returns whether `next` continues `last`, which then includes it.
bool extend(Stretch& last, const Stretch& next) {
  if (last.count == 1 && next.count == 1 && last.end_of(0) == next.offset) {
    last.bytes += next.bytes;
    return true;
  }
  const std::ptrdiff_t stride = next.offset - last.offset_of(last.count - 1);
  if (next.bytes != last.bytes || (last.count > 1 && last.stride != stride) ||
      (next.count > 1 && next.stride != stride))
    return false;
  last.stride = stride;
  last.count += next.count;
  return true;
}

}  // namespace

std::vector<Stretch> stretches_of(const Buffer& view) {
  std::vector<Stretch> stretches;
  view.for_each_run([&](const Buffer::Runs& runs) {
    const Stretch next{reinterpret_cast<std::ptrdiff_t>(runs.first), runs.count, runs.stride,
                       runs.bytes};
    if (stretches.empty() || !extend(stretches.back(), next)) stretches.push_back(next);
  });
  return stretches;
}

Bounds span_of(std::span<const Stretch> stretches) {
  if (stretches.empty()) return {};
  Bounds span{stretches[0].offset, stretches[0].offset};
  for (const Stretch& each : stretches) {
    span = {std::min({span.lower, each.offset, each.offset_of(each.count - 1)}),
            std::max({span.upper, each.end_of(0), each.end_of(each.count - 1)})};
  }
  return span;
}

Layout layout_of(std::span<const Stretch> stretches) {
  Layout layout;
  for (const Stretch& each : stretches)
    layout.append_runs(each.offset, each.count, each.stride, each.bytes);
  return layout;
}

}  // namespace troupe
