#include "io/independent.h"

#include <optional>

#include "data/stretches.h"

namespace troupe::io {
namespace {

constexpr std::size_t most_bytes_at_once = 4 << 20;
// Reading this many unwanted bytes costs about as much as one more system call.
constexpr std::size_t widest_gap_to_read = 8192;

// One system call for each run. A write touches no byte between them, which may be another rank's.
std::size_t transfer_runs(DiskFile& file, Direction direction, const Buffer& places,
                          std::span<std::byte> packed) {
  std::size_t moved = 0;
  for (const Stretch& each : stretches_of(places)) {
    for (std::size_t run = 0; run < each.count; ++run, moved += each.bytes) {
      const std::span<std::byte> bytes = packed.subspan(moved, each.bytes);
      if (direction == Direction::write) {
        file.write(each.offset_of(run), bytes);
      } else if (const std::size_t count = file.read(each.offset_of(run), bytes);
                 count < each.bytes) {
        return moved + count;
      }
    }
  }
  return moved;
}

std::size_t transfer_by_packing(DiskFile& file, const Portion& portion) {
  const Buffer& data = portion.data;
  const std::size_t step = std::min(data.size(), most_bytes_at_once);
  const auto scratch = std::make_unique_for_overwrite<std::byte[]>(step);
  std::size_t moved = 0;
  while (moved < data.size()) {
    const std::span packed(scratch.get(), std::min(step, data.size() - moved));
    if (portion.direction == Direction::write) data.read(moved, packed);
    const std::size_t count = transfer_runs(file, portion.direction,
                                            portion.places().slice(moved, packed.size()), packed);
    if (portion.direction == Direction::read) copy(packed.first(count), data.slice(moved, count));
    moved += count;
    if (count < packed.size()) break;
  }
  return moved;
}

// Data sieving: reads the gaps too, in large pieces, and copies the wanted runs out.
std::size_t sieve(const DiskFile& file, const Portion& portion, Bounds span) {
  const std::size_t step = std::min(static_cast<std::size_t>(span.extent()), most_bytes_at_once);
  const auto scratch = std::make_unique_for_overwrite<std::byte[]>(step);
  std::size_t moved = 0;
  while (moved < portion.data.size()) {
    const std::int64_t offset = portion.view->offset_of(portion.position + moved);
    std::span piece(scratch.get(), std::min(step, static_cast<std::size_t>(span.upper - offset)));
    piece = piece.first(file.read(offset, piece));
    if (piece.empty()) break;
    const std::size_t count = portion.bytes_before(offset + std::ssize(piece)) - moved;
    copy(portion.view->in(piece, offset, portion.position + moved, count),
         portion.data.slice(moved, count));
    moved += count;
  }
  return moved;
}

}  // namespace

Footprint::Footprint(const Buffer& places) : bytes(places.size()) {
  const std::vector<Stretch> stretches = stretches_of(places);
  span = span_of(stretches);
  for (const Stretch& each : stretches) run_count += each.count;
}

std::size_t transfer_independently(DiskFile& file, const Portion& portion) {
  if (portion.data.size() == 0) return 0;
  const Footprint footprint(portion.places());
  std::optional<DiskFile::Lock> lock;
  if (portion.is_atomic) lock.emplace(file, footprint.span, portion.direction);

  if (portion.direction == Direction::read && portion.view->is_ascending() &&
      footprint.run_count > 1 &&
      (static_cast<std::size_t>(footprint.span.extent()) - footprint.bytes) / footprint.run_count <=
          widest_gap_to_read)
    return sieve(file, portion, footprint.span);
  if (!portion.data.is_host_contiguous()) return transfer_by_packing(file, portion);
  return transfer_runs(file, portion.direction, portion.places(), portion.data.bytes());
}

}  // namespace troupe::io
