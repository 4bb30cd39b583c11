#include "data/stretches.h"

#include <algorithm>

namespace troupe {
namespace {

// Of `count` copies of `item`, `stride` apart from `offset`.
Bounds span_of_copies(Bounds item, std::ptrdiff_t offset, std::size_t count,
                      std::ptrdiff_t stride) {
  return Stretch{offset + item.lower, count, stride, static_cast<std::size_t>(item.extent())}
      .span();
}

Bounds span_of_layout(const Layout& layout) {
  std::optional<Bounds> span;
  for (const Layout::Piece& piece : layout.pieces()) {
    const Bounds item = piece.inner ? span_of_layout(*piece.inner)
                                    : Bounds{0, static_cast<std::ptrdiff_t>(piece.item_bytes)};
    const Bounds own = span_of_copies(item, piece.displacement, piece.count, piece.stride);
    span = hull(span.value_or(own), own);
  }
  return span.value();
}

}  // namespace

bool Stretch::extend(const Stretch& next) {
  if (count == 1 && next.count == 1 && end_of(0) == next.offset) {
    bytes += next.bytes;
    return true;
  }
  const std::ptrdiff_t distance = next.offset - offset_of(count - 1);
  if (next.bytes != bytes || (count > 1 && stride != distance) ||
      (next.count > 1 && next.stride != distance))
    return false;
  stride = distance;
  count += next.count;
  return true;
}

void for_each_stretch(const Buffer& view, const std::function<void(const Stretch&)>& visit) {
  std::optional<Stretch> last;
  view.for_each_run([&](const Buffer::Runs& runs) {
    const Stretch next{reinterpret_cast<std::ptrdiff_t>(runs.first), runs.count, runs.stride,
                       runs.bytes};
    if (last && last->extend(next)) return;
    if (last) visit(*last);
    last = next;
  });
  if (last) visit(*last);
}

std::vector<Stretch> stretches_of(const Buffer& view) {
  std::vector<Stretch> stretches;
  for_each_stretch(view, [&](const Stretch& each) { stretches.push_back(each); });
  return stretches;
}

Bounds span_of_items(const Buffer& view) {
  const auto offset = reinterpret_cast<std::ptrdiff_t>(view.base());
  if (view.is_contiguous() || view.empty())
    return {offset, offset + static_cast<std::ptrdiff_t>(view.size())};
  const Layout& layout = *view.layout();
  return span_of_copies(span_of_layout(layout), offset,
                        (view.size() + layout.bytes() - 1) / layout.bytes(), view.item_stride());
}

std::size_t bytes_below(const Buffer& view, std::ptrdiff_t offset) {
  const auto is_below = [&](std::size_t position) {
    std::ptrdiff_t found = 0;
    view.slice(position, 1).for_each_run([&](const Buffer::Runs& byte) {
      found = reinterpret_cast<std::ptrdiff_t>(byte.first);
    });
    return found < offset;
  };
  if (view.empty() || is_below(view.size() - 1)) return view.size();
  std::size_t first = 0;
  for (std::size_t end = view.size() - 1; first < end;) {
    const std::size_t middle = first + (end - first) / 2;
    is_below(middle) ? first = middle + 1 : end = middle;
  }
  return first;
}

Layout layout_of(std::span<const Stretch> stretches) {
  Layout layout;
  for (const Stretch& each : stretches)
    layout.append_runs(each.offset, each.count, each.stride, each.bytes);
  return layout;
}

}  // namespace troupe
