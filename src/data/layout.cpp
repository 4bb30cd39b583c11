#include "data/layout.h"

namespace troupe {

void Layout::append_run(std::ptrdiff_t displacement, std::size_t bytes) {
  if (bytes > 0) append_piece({.displacement = displacement, .item_bytes = bytes});
}

void Layout::append(std::ptrdiff_t displacement, std::size_t count, std::ptrdiff_t stride,
                    const std::shared_ptr<const Layout>& inner) {
  if (count == 0 || inner->bytes() == 0) return;
  Piece piece{displacement, count, stride, inner->bytes(), inner};
  if (inner->pieces_.size() == 1) {
    // Two nested repetitions are one if either happens once, or the outer continues the inner.
    const Piece& only = inner->pieces_.front();
    const bool continues = static_cast<std::ptrdiff_t>(only.count) * only.stride == stride;
    if (count == 1 || only.count == 1 || continues) {
      piece = {displacement + only.displacement, count * only.count,
               only.count == 1 ? stride : only.stride, only.item_bytes, only.inner};
    }
  }
  append_piece(std::move(piece));
}

void Layout::append_piece(Piece piece) {
  description_.reset();
  const std::size_t bytes = piece.count * piece.item_bytes;
  if (!piece.inner && piece.stride == static_cast<std::ptrdiff_t>(piece.item_bytes)) {
    piece = {.displacement = piece.displacement, .item_bytes = bytes};
  }
  piece.packed_offset = bytes_;
  bytes_ += bytes;

  if (!pieces_.empty() && pieces_.back().is_one_run() && piece.is_one_run()) {
    Piece& last = pieces_.back();
    if (last.displacement + static_cast<std::ptrdiff_t>(last.item_bytes) == piece.displacement) {
      last.item_bytes += bytes;
      return;
    }
  }
  pieces_.push_back(std::move(piece));
}

}  // namespace troupe
