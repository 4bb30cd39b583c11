#include "transport/shm/ring_writer.h"

#include <algorithm>
#include <bit>

namespace troupe::shm {
namespace {

// A reader that stays away from MPI must not hold all of the bounce buffers. But a ring goes
// through many, since a bounce buffer is quicker to refill once it has left the reader's own cache.
constexpr std::size_t most_bounce_buffers_a_ring = bounce_count * 7 / 8;
// A shorter payload crosses between any two cores sooner than it goes through memory.
constexpr std::size_t fewest_bytes_to_stream = 256;

constexpr std::size_t count_of(std::size_t bytes, std::size_t unit) {
  return (bytes + unit - 1) / unit;
}

}  // namespace

// The reader cannot start until the first fragment is in, and is alone with the last, so a payload
// is cut into several. Very small ones would cost more in cells, and in fences, than they gain.
std::size_t RingWriter::fragment_bytes(std::size_t payload_bytes) const {
  const std::size_t parts = bounce_strategy_.best() == CopyStrategy::non_temporal ? 4 : 8;
  return std::clamp<std::size_t>(std::bit_ceil(payload_bytes / parts), 4096, bounce_bytes);
}

bool RingWriter::has_cells(std::size_t count) {
  const auto has_enough = [&] { return cells_written_ - cells_reclaimed_ + count <= cell_count; };
  if (!has_enough()) reclaim_cells();
  return has_enough();
}

bool RingWriter::write_fragment(Header header, const Outgoing& outgoing, std::size_t& moved) {
  if (!has_room_for(0)) return false;
  const Buffer& payload = outgoing.payload;
  header.bytes = std::min(fragment_bytes(payload.size()), payload.size() - moved);
  Cell& cell = next_cell();
  if (may_take(1, 0)) {
    const BouncePool::Contents contents{outgoing.payload_id, moved, header.bytes};
    const std::optional<BounceIndex> filled = take_filled(contents);
    const std::size_t offset = (filled ? *filled : take_empty(contents)) * bounce_bytes;
    if (!filled) fill_bounce_buffer(offset, payload.slice(moved, header.bytes));
    cell.storage = Storage::bounce_buffer;
    cell.offset = offset;
  } else {
    // If other rings hold them all, the eager buffer keeps this reader from waiting for those.
    reclaim_cells();
    if (bounces_held_ != 0 && cells_reclaimed_ != cells_written_) return false;
    header.bytes = std::min(header.bytes, largest_eager_payload);
    if (!fits(header.bytes)) return false;
    fill_eager_buffer(cell, payload.slice(moved, header.bytes));
  }
  cell.set_header(header);
  publish(cell);
  moved += header.bytes;
  return true;
}

void RingWriter::fill_bounce_buffer(std::size_t offset, const Buffer& part) {
  if (is_sample(offset) && part.size() >= bounce_sample_bytes)
    return bounce_strategy_.fill_sample(pool_.data(), offset, part, bounce_sample_bytes);
  bounce_strategy_.fill(pool_.data(), offset, part);
}

void RingWriter::fill_eager_buffer(Cell& cell, const Buffer& payload) {
  constexpr std::uint32_t half = eager_buffer_bytes / 2;
  std::size_t bytes = count_of(payload.size(), line_bytes) * line_bytes;
  std::uint32_t start = eager_written_;
  if (const std::uint32_t until_end = half - start % half; bytes > until_end) start += until_end;
  const std::size_t offset = start % eager_buffer_bytes;

  if (is_sample(offset)) {
    eager_strategy_.fill_sample(ring_->eager_buffer.data(), offset, payload, eager_sample_bytes);
    bytes = std::max(bytes, eager_sample_bytes);
  } else if (payload.size() >= fewest_bytes_to_stream) {
    eager_strategy_.fill(ring_->eager_buffer.data(), offset, payload);
  } else {
    payload.read(0, std::span(ring_->eager_buffer).subspan(offset, payload.size()));
  }
  eager_written_ = start + static_cast<std::uint32_t>(bytes);
  cell.storage = Storage::eager_buffer;
  cell.offset = offset;
}

// The next payload is probably like the last, and its stores need not then wait for their lines.
void RingWriter::prefetch_eager_lines(std::size_t bytes) {
  if (bytes >= fewest_bytes_to_stream && eager_strategy_.best() == CopyStrategy::non_temporal)
    return;
  for (std::size_t ahead = 0; ahead < bytes; ahead += line_bytes) {
    const std::size_t offset = (eager_written_ + ahead) % eager_buffer_bytes;
    if (is_sample(offset)) return;
    __builtin_prefetch(&ring_->eager_buffer[offset], 1);
  }
}

bool RingWriter::may_take(std::size_t count, std::size_t reserve) {
  const auto has_enough = [&] {
    return static_cast<std::size_t>(std::popcount(bounces_held_)) + count + reserve <=
               most_bounce_buffers_a_ring &&
           count + reserve <= pool_.free_count();
  };
  if (!has_enough()) reclaim_bounce_buffers();
  return has_enough();
}

// A ring can hold a bounce buffer only once.
std::optional<BounceIndex> RingWriter::take_filled(const BouncePool::Contents& contents) {
  const std::optional<BounceIndex> index = pool_.find(contents);
  if (!index || (bounces_held_ & only(*index)) != 0) return std::nullopt;
  hold(*index);
  return index;
}

BounceIndex RingWriter::take_empty(const BouncePool::Contents& contents) {
  const BounceIndex index = pool_.assign(contents);
  hold(index);
  return index;
}

void RingWriter::hold(BounceIndex index) {
  pool_.hold(index);
  bounces_held_ |= only(index);
}

void RingWriter::reclaim_cells() {
  const std::uint32_t cells_read = ring_->cells_read.load(std::memory_order_acquire);
  if (std::exchange(cells_reclaimed_, cells_read) != cells_read)
    eager_reclaimed_ = eager_ends_[(cells_read - 1) % cell_count];
}

void RingWriter::reclaim_bounce_buffers() {
  const BounceSet flips = ring_->bounces_returned.load(std::memory_order_acquire);
  const BounceSet returned = std::exchange(bounces_returned_, flips) ^ flips;
  bounces_held_ &= ~returned;
  pool_.give_back(returned);
}

}  // namespace troupe::shm
