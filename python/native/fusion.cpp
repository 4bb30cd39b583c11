#include "fusion.h"

#include <algorithm>

namespace troupe::python {
namespace {

Buffer buffer_in(const Piece& piece) {
  return piece.array->buffer.slice(piece.offset, piece.bytes);
}

}  // namespace

std::vector<Array*> leaves_of(std::span<Tree> trees) {
  std::vector<Array*> leaves;
  for (Tree& tree : trees) {
    for (Array& leaf : tree.leaves()) leaves.push_back(&leaf);
  }
  return leaves;
}

std::vector<Piece> pieces_of(const Tree& tree) {
  std::vector<Piece> pieces;
  pieces.reserve(tree.size());
  for (std::size_t position = 0; position < tree.size(); ++position)
    pieces.emplace_back(tree.at(position));
  return pieces;
}

Footprint::Footprint(std::span<Array* const> arrays) {
  spans_.reserve(arrays.size());
  for (Array* array : arrays) {
    if (!array->buffer.empty()) spans_.push_back({array->first_byte(), array->end_byte(), array});
  }
  std::ranges::sort(spans_, {}, &Span::first);
  for (std::size_t index = 1; index < spans_.size(); ++index)
    spans_[index].furthest_end =
        std::max(spans_[index].furthest_end, spans_[index - 1].furthest_end);
}

bool Footprint::overlaps(const Array& other) const {
  const auto later = std::ranges::lower_bound(spans_, other.end_byte(), {}, &Span::first);
  return later != spans_.begin() && std::prev(later)->furthest_end > other.first_byte();
}

std::vector<Array*> Footprint::aliases() const {
  std::vector<Array*> found;
  for (std::size_t index = 1; index < spans_.size(); ++index) {
    if (spans_[index].first < spans_[index - 1].furthest_end) found.push_back(spans_[index].array);
  }
  return found;
}

Fusion::Fusion(Pool& pool, std::span<Tree> inputs, std::span<Tree> outputs, bool is_in_place)
    : pool_(pool) {
  const std::vector<Array*> written = leaves_of(is_in_place ? inputs : outputs);
  const Footprint footprint(written);
  if (!is_in_place) {
    const std::vector<Array*> read = leaves_of(inputs);
    for (Array* leaf : read) {
      if (footprint.overlaps(*leaf) || (read.size() > 1 && !leaf->buffer.is_contiguous()))
        stage(*leaf, Access::read);
    }
  }
  const Access access = is_in_place ? Access::read_and_write : Access::write;
  for (Array* leaf : footprint.aliases()) stage(*leaf, access);
  for (Array* leaf : written) {
    if (written.size() > 1 && !leaf->buffer.is_contiguous()) stage(*leaf, access);
  }
}

void Fusion::stage(Array& leaf, Access access) {
  const Buffer room =
      scratch_.emplace_back(pool_, leaf.buffer.device_memory(), leaf.buffer.size()).buffer();
  if (access != Access::write) copy(leaf.buffer, room);
  if (access != Access::read) last_copies_.push_back({room, leaf.buffer});
  leaf.buffer = room;
}

Buffer Fusion::join(std::span<const Piece> pieces, Access access) {
  if (pieces.empty()) return {};
  const Piece& first = pieces.front();
  if (std::ranges::all_of(pieces, [&](const Piece& piece) { return piece.array == first.array; })) {
    const Piece& last = pieces.back();
    return first.array->buffer.slice(first.offset, last.offset + last.bytes - first.offset);
  }
  // Addresses are taken from a leaf's, as a null base would mean MPI_BOTTOM.
  const std::byte* base = nullptr;
  Layout& layout = layouts_.emplace_back();
  for (const Piece& piece : pieces) {
    if (piece.bytes == 0) continue;
    const Buffer& whole = piece.array->buffer;
    if (whole.device_memory() != nullptr)
      return join_on_device(pieces, access, whole.device_memory());
    if (base == nullptr) base = whole.data();
    const std::uintptr_t distance = reinterpret_cast<std::uintptr_t>(whole.data()) + piece.offset -
                                    reinterpret_cast<std::uintptr_t>(base);
    layout.append_run(static_cast<std::ptrdiff_t>(distance), piece.bytes);
  }
  return {base, 1, 0, layout};
}

// One run of device memory, which NCCL can take.
Buffer Fusion::join_on_device(std::span<const Piece> pieces, Access access, DeviceMemory* device) {
  std::size_t bytes = 0;
  for (const Piece& piece : pieces) bytes += piece.bytes;
  const Buffer whole = scratch_.emplace_back(pool_, device, bytes).buffer();
  for (std::size_t offset = 0; const Piece& piece : pieces) {
    const Buffer room = whole.slice(std::exchange(offset, offset + piece.bytes), piece.bytes);
    if (access != Access::write) copy(buffer_in(piece), room);
    if (access != Access::read) last_copies_.push_back({room, buffer_in(piece)});
  }
  return whole;
}

void Fusion::finish() const {
  std::for_each(last_copies_.rbegin(), last_copies_.rend(),
                [](const Copy& each) { copy(each.from, each.to); });
}

}  // namespace troupe::python
