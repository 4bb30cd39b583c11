#include "io/independent.h"

#include <optional>

#include "data/stretches.h"

namespace troupe::io {
namespace {

constexpr std::size_t most_bytes_at_once = 4 << 20;
// A view with gaps is taken a chunk of the file at a time, each in the way that suits it.
constexpr std::int64_t chunk_bytes = 2 << 20;

// One system call for each run. A write touches no byte between them, which may be another rank's.
std::size_t transfer_runs(DiskFile& file, Direction direction, const Buffer& places,
                          std::span<std::byte> packed) {
  std::size_t moved = 0;
  bool is_at_end = false;
  for_each_stretch(places, [&](const Stretch& each) {
    for (std::size_t run = 0; run < each.count && !is_at_end; ++run) {
      std::span<std::byte> bytes = packed.subspan(moved, each.bytes);
      if (direction == Direction::write) {
        file.write(each.offset_of(run), bytes);
      } else {
        bytes = bytes.first(file.read(each.offset_of(run), bytes));
      }
      moved += bytes.size();
      is_at_end = bytes.size() < each.bytes;
    }
  });
  return moved;
}

std::size_t transfer_run_by_run(DiskFile& file, Direction direction, const Buffer& places,
                                const Buffer& data) {
  if (data.is_host_contiguous()) return transfer_runs(file, direction, places, data.bytes());
  const std::size_t step = std::min(data.size(), most_bytes_at_once);
  const auto scratch = std::make_unique_for_overwrite<std::byte[]>(step);
  std::size_t moved = 0;
  while (moved < data.size()) {
    const std::span packed(scratch.get(), std::min(step, data.size() - moved));
    if (direction == Direction::write) data.read(moved, packed);
    const std::size_t count =
        transfer_runs(file, direction, places.slice(moved, packed.size()), packed);
    if (direction == Direction::read) copy(packed.first(count), data.slice(moved, count));
    moved += count;
    if (count < packed.size()) break;
  }
  return moved;
}

std::size_t transfer_chunk(DiskFile& file, Direction direction, const Buffer& places,
                           const Buffer& data) {
  if (direction == Direction::read) {
    if (const auto count = try_to_read_close_runs(file, places, data)) return *count;
  } else if (try_to_write_close_runs(file, places, data)) {
    return data.size();
  }
  return transfer_run_by_run(file, direction, places, data);
}

}  // namespace

std::size_t transfer_independently(DiskFile& file, const Portion& portion) {
  if (portion.data.empty()) return 0;
  const Direction direction = portion.direction;
  const Buffer places = portion.places();
  const bool is_whole = places.is_contiguous() || !portion.view->is_ascending();
  const bool must_lock = direction == Direction::write && file.locks_writes();
  std::optional<DiskFile::Lock> whole_lock;
  if (portion.is_atomic || (must_lock && is_whole))
    whole_lock.emplace(file, Footprint(places).span, direction);
  if (is_whole) return transfer_run_by_run(file, direction, places, portion.data);

  std::size_t moved = 0;
  while (moved < places.size()) {
    const std::int64_t offset = portion.view->offset_of(portion.position + moved);
    const std::int64_t end = (offset / chunk_bytes + 1) * chunk_bytes;
    const std::size_t bytes = bytes_below(places.clipped_slice(moved, chunk_bytes), end);
    std::optional<DiskFile::Lock> lock;
    if (must_lock && !whole_lock) {
      const std::int64_t last = portion.view->offset_of(portion.position + moved + bytes - 1);
      lock.emplace(file, Bounds{offset, last + 1}, direction);
    }
    const std::size_t count = transfer_chunk(file, direction, places.slice(moved, bytes),
                                             portion.data.slice(moved, bytes));
    moved += count;
    if (count < bytes) break;
  }
  return moved;
}

}  // namespace troupe::io
