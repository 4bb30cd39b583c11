#pragma once

#include <algorithm>
#include <cstddef>
#include <memory>
#include <utility>
#include <vector>

namespace troupe {

struct DescribedPiece;

// Where the bytes of one item lie in memory, as a tree of strided repetitions. Its size follows the
// description and not the element count, and a walk can begin at any packed byte.
class Layout {
 public:
  // `count` items, `stride` apart: each a run of `item_bytes`, or else laid out as `inner`.
  struct Piece {
    std::ptrdiff_t displacement = 0;
    std::size_t count = 1;
    std::ptrdiff_t stride = 0;
    std::size_t item_bytes = 0;
    std::shared_ptr<const Layout> inner;
    std::size_t packed_offset = 0;  // Bytes in the pieces before this one.

    bool is_one_run() const { return count == 1 && inner == nullptr; }
  };

  void append_run(std::ptrdiff_t displacement, std::size_t bytes);
  // Neither the count nor the bytes are zero.
  void append_runs(std::ptrdiff_t displacement, std::size_t count, std::ptrdiff_t stride,
                   std::size_t bytes) {
    append_piece({displacement, count, stride, bytes});
  }
  void append(std::ptrdiff_t displacement, std::size_t count, std::ptrdiff_t stride,
              const std::shared_ptr<const Layout>& inner);

  std::size_t bytes() const { return bytes_; }
  const std::vector<Piece>& pieces() const { return pieces_; }

  // Calls visit(displacement, run_count, stride, run_bytes) for the runs that hold packed bytes
  // [skip, skip + bytes) of items that lie `stride` apart from `origin`, in packed order.
  //
  // A visitor that has take_items(layout, origin, stride, count) is first offered each sequence of
  // whole items, and returns whether it has dealt with them.
  template <typename Visitor>
  void walk(std::ptrdiff_t origin, std::ptrdiff_t stride, std::size_t skip, std::size_t bytes,
            Visitor& visit) const {
    origin += static_cast<std::ptrdiff_t>(skip / bytes_) * stride;
    [[maybe_unused]] bool may_offer = bytes / 2 >= bytes_;
    for (skip %= bytes_; bytes > 0; skip = 0, origin += stride) {
      if constexpr (requires { &Visitor::take_items; }) {
        if (skip == 0 && std::exchange(may_offer, false) &&
            visit.take_items(*this, origin, stride, bytes / bytes_)) {
          origin += static_cast<std::ptrdiff_t>(bytes / bytes_) * stride;
          bytes %= bytes_;
        }
      }
      auto piece = pieces_.begin();
      if (skip > 0) piece = std::ranges::upper_bound(pieces_, skip, {}, &Piece::packed_offset) - 1;
      for (skip -= piece->packed_offset; piece != pieces_.end() && bytes > 0; ++piece, skip = 0) {
        const std::size_t part = std::min(bytes, piece->count * piece->item_bytes - skip);
        if (piece->inner) {
          piece->inner->walk(origin + piece->displacement, piece->stride, skip, part, visit);
        } else {
          walk_runs(*piece, origin + piece->displacement, skip, part, visit);
        }
        bytes -= part;
      }
    }
  }

 private:
  // The rest of a run that was begun, then whole runs, then the start of another.
  template <typename Visitor>
  static void walk_runs(const Piece& piece, std::ptrdiff_t at, std::size_t skip, std::size_t bytes,
                        Visitor& visit) {
    if (piece.count == 1) return visit(at + static_cast<std::ptrdiff_t>(skip), 1, 0, bytes);
    const std::size_t run = piece.item_bytes;
    at += static_cast<std::ptrdiff_t>(skip / run) * piece.stride;
    if (const std::size_t begun = skip % run; begun > 0) {
      const std::size_t rest = std::min(bytes, run - begun);
      visit(at + static_cast<std::ptrdiff_t>(begun), 1, 0, rest);
      at += piece.stride;
      bytes -= rest;
    }
    visit(at, bytes / run, piece.stride, run);
    at += static_cast<std::ptrdiff_t>(bytes / run) * piece.stride;
    if (bytes % run > 0) visit(at, 1, 0, bytes % run);
  }

  void append_piece(Piece piece);

  std::vector<Piece> pieces_;  // None is empty.
  std::size_t bytes_ = 0;

  friend const std::vector<DescribedPiece>& kept_description_of(const Layout& layout);
  mutable std::shared_ptr<const std::vector<DescribedPiece>> description_;
};

}  // namespace troupe
