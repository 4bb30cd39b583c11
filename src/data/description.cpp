#include "data/description.h"

#include <unordered_map>

namespace troupe {
namespace {

class Describer {
 public:
  // Adds the pieces that hold the layout's first `bytes`, after the layouts that they repeat.
  void add(const Layout& layout, std::size_t bytes) {
    const auto end =
        std::ranges::lower_bound(layout.pieces(), bytes, {}, &Layout::Piece::packed_offset);
    const std::span needed(layout.pieces().begin(), end);
    for (const Layout::Piece& piece : needed) {
      if (!piece.inner || numbers_.contains(piece.inner.get())) continue;
      add(*piece.inner, piece.inner->bytes());
      numbers_.emplace(piece.inner.get(), static_cast<std::uint32_t>(numbers_.size() + 1));
    }
    for (const Layout::Piece& piece : needed) {
      const DescribedPiece next{{piece.displacement, piece.count, piece.stride, piece.item_bytes},
                                piece.inner ? numbers_.at(piece.inner.get()) : 0};
      if (!merge_with_last(next)) pieces.push_back(next);
    }
    pieces.back().ends_layout = 1;
  }

  std::vector<DescribedPiece> pieces;

 private:
  // An indexed type may list a regular pattern block by block.
  bool merge_with_last(const DescribedPiece& next) {
    if (pieces.empty()) return false;
    DescribedPiece& last = pieces.back();
    return last.ends_layout == 0 && last.inner == 0 && next.inner == 0 &&
           last.items.extend(next.items);
  }

  std::unordered_map<const Layout*, std::uint32_t> numbers_;
};

}  // namespace

Placement placement_of(const Buffer& view) {
  return {reinterpret_cast<std::ptrdiff_t>(view.base()), view.size(), view.item_stride()};
}

std::vector<DescribedPiece> describe(const Buffer& view) {
  if (view.is_contiguous() || view.empty()) return {};
  Describer describer;
  describer.add(*view.layout(), view.size());
  return std::move(describer.pieces);
}

const std::vector<DescribedPiece>& kept_description_of(const Layout& layout) {
  if (!layout.description_) {
    Describer describer;
    describer.add(layout, layout.bytes());
    layout.description_ =
        std::make_shared<std::vector<DescribedPiece>>(std::move(describer.pieces));
  }
  return *layout.description_;
}

DescribedView::DescribedView(Placement placement, std::span<const DescribedPiece> description)
    : placement_(placement) {
  std::vector<std::shared_ptr<const Layout>> layouts;
  Layout layout;
  for (const auto& [items, inner, ends_layout] : description) {
    if (inner == 0) {
      layout.append_runs(items.offset, items.count, items.stride, items.bytes);
    } else {
      layout.append(items.offset, items.count, items.stride, layouts.at(inner - 1));
    }
    if (ends_layout != 0)
      layouts.push_back(std::make_shared<const Layout>(std::exchange(layout, {})));
  }
  if (!layouts.empty()) layout_ = layouts.back();
}

Buffer DescribedView::at(const std::byte* base) const {
  const auto [offset, bytes, item_stride] = placement_;
  if (!layout_) return {displaced(base, offset), bytes};
  const std::size_t count = (bytes + layout_->bytes() - 1) / layout_->bytes();
  return Buffer(displaced(base, offset), count, item_stride, *layout_).slice(0, bytes);
}

}  // namespace troupe
