#include "transport/shm/ring_writer.h"

#include <sys/socket.h>

#include <algorithm>
#include <bit>

namespace troupe::shm {
namespace {

// The first rings that carry this many cells are widened, and so look less often at how far their
// reader is. The other wide ones are kept for rings that fill up.
constexpr std::uint32_t cells_of_a_busy_ring = 128;
constexpr unsigned most_busy_wide_rings = 8;
constexpr unsigned most_wide_rings = 24;
constexpr unsigned most_reply_buffers = 2;

// Measuring costs about 1% of moving this much. A new ring measures sooner, until it knows.
constexpr std::size_t bytes_between_measurements = 1 << 20;
constexpr unsigned early_measurement_count = 4;

constexpr std::size_t count_of(std::size_t bytes, std::size_t unit) {
  return (bytes + unit - 1) / unit;
}

}  // namespace

RingWriter::~RingWriter() {
  if (!ring_) return;
  close_window();
  outbox_.eager_pool.forget(*ring_);
  if (is_wide()) --outbox_.wide_ring_count;
  if (reply_buffer_) --outbox_.reply_buffer_count;
}

void RingWriter::stop_writing() {
  close_window();
  outbox_.bounce_pool.give_back(std::exchange(bounces_held_, 0));
  shutdown(connection().get(), SHUT_WR);
}

// The reader says that it is asleep and then looks at its set, and this does the reverse.
void RingWriter::give_notice() {
  const Notice notice = ring_->wanted_notice.exchange(no_notice);
  if (notice == no_notice) return;
  if (reader_ready_set != nullptr) reader_ready_set->bits |= std::uint64_t{1} << (notice - 1);
  if (reader_ready_set == nullptr || reader_ready_set->is_asleep) waker_.wake();
}

// How far the reader is, is told in a line that it owns, so we look only when we run out.
void RingWriter::reclaim_cells() {
  cells_reclaimed_ = ring_->cells_read.load(std::memory_order_acquire);
  cell_limit_ = cells_reclaimed_ + (is_wide() ? wide_cell_count : narrow_cell_count - 1);
}

bool RingWriter::find_cells(std::size_t count) {
  reclaim_cells();
  widen_if_due(free_cell_count() < count);
  return free_cell_count() >= count;
}

void RingWriter::widen_if_due(bool is_short_of_cells) {
  if (is_wide()) return;
  const bool is_busy = cells_written_ >= cells_of_a_busy_ring;
  if (outbox_.wide_ring_count >= (is_short_of_cells ? most_wide_rings
                                  : is_busy         ? most_busy_wide_rings
                                                    : 0))
    return;
  ++outbox_.wide_ring_count;
  Cell& cell = next_cell();
  cell.storage = Storage::widening;
  publish(cell);
  cells_ = ring_->wide_cells.data();
  cell_mask_ = wide_cell_count - 1;
  cell_limit_ = cells_reclaimed_ + wide_cell_count;
}

// The count may be from so long ago that it has been lapped.
bool RingWriter::has_read(std::uint32_t cell_count) {
  const auto is_past = [&] {
    return cells_written_ - cell_count >= cells_written_ - cells_reclaimed_;
  };
  if (!is_past()) reclaim_cells();
  return is_past();
}

// A narrow ring prefers its own room. A wide one prefers pages, which it can go on filling while
// earlier ones are read.
bool RingWriter::make_room_for(std::size_t payload_bytes) {
  if (!has_cells(1)) return false;
  if (fits(payload_bytes)) return true;
  close_window();
  const bool may_use_own_room = payload_bytes <= own_room_bytes;
  if (!is_wide()) {
    if (may_use_own_room && open_own_room()) return true;
    if (cells_written_ - cells_reclaimed_ >= narrow_cell_count / 2)
      find_cells(narrow_cell_count / 2);
  }
  const std::size_t count = count_of(payload_bytes, eager_page_bytes);
  return may_take_pages(count) && (open_pages(count) || (may_use_own_room && open_own_room()));
}

bool RingWriter::may_take_pages(std::size_t count) {
  return has_read(page_ends_[(pages_closed_ + count - 1) % most_pages_a_ring]);
}

bool RingWriter::open_own_room() {
  if (!has_read(own_room_end_)) return false;
  window_ = {Storage::own_room, 0, own_room_bytes};
  return true;
}

bool RingWriter::open_pages(std::size_t count) {
  const std::optional<EagerPool::Run> run = outbox_.eager_pool.take(count);
  if (!run) return false;
  window_ = {Storage::eager_pages, static_cast<std::uint32_t>(run->first * eager_page_bytes),
             static_cast<std::uint32_t>(count * eager_page_bytes), *run};
  return true;
}

void RingWriter::close_window() {
  outbox_.eager_pool.close(window_.pages, *ring_, cells_written_);
  for (std::size_t page = 0; page < window_.pages.count; ++page)
    page_ends_[pages_closed_++ % most_pages_a_ring] = cells_written_;
  window_ = {};
}

std::byte* RingWriter::window_data() const {
  const bool is_own = window_.storage == Storage::own_room;
  return (is_own ? ring_->own_room.data() : outbox_.eager_pool.data()) + window_.offset;
}

void RingWriter::fill_window(Cell& cell, const Buffer& payload) {
  payload.read(0, {window_data(), payload.size()});
  if (window_.storage == Storage::own_room) own_room_end_ = cells_written_ + 1;
  cell.storage = window_.storage;
  cell.place.offset = window_.offset;
  const auto bytes = static_cast<std::uint32_t>(count_of(payload.size(), line_bytes) * line_bytes);
  window_.offset += bytes;
  window_.bytes_left -= bytes;
}

// The next payload is probably like the last, and its stores need not then wait for their lines.
// But an open page is lost to the other rings for as long as this one is idle, so only wide rings
// keep one.
void RingWriter::prepare_for_another(std::size_t bytes) {
  if (window_.storage == Storage::own_room) return;
  if (!is_wide() || bytes > eager_page_bytes) return close_window();
  if (bytes > window_.bytes_left) {
    close_window();
    if (!may_take_pages(1) || !open_pages(1)) return;
  }
  const std::byte* next = window_data();
  for (std::size_t ahead = 0; ahead < bytes; ahead += line_bytes)
    __builtin_prefetch(next + ahead, 1);
}

// Parts are slow, so they wait until this reader has nothing left to free.
bool RingWriter::write_otherwise(const Header& header, const Buffer& payload) {
  if (part_end_ == 0 && !has_read(cells_written_)) return false;
  if (part_end_ > 0 || !has_room_for(payload.size())) return write_parts(header, payload);
  write(header, payload);
  return true;
}

bool RingWriter::write_parts(const Header& header, const Buffer& payload) {
  while (part_end_ < payload.size()) {
    close_window();
    if (!has_cells(1) || !open_own_room()) return false;
    const std::size_t begin = part_end_;
    part_end_ = std::min(begin + own_room_bytes, payload.size());
    Cell& cell = next_cell();
    fill_window(cell, payload.slice(begin, part_end_ - begin));
    cell.storage = Storage::part;
    cell.place.part_begin = static_cast<std::uint32_t>(begin);
    cell.place.part_end = static_cast<std::uint32_t>(part_end_);
    cell.set_header(header);
    publish(cell);
  }
  part_end_ = 0;
  return true;
}

// The reader cannot start until the first fragment is in, and is alone with the last, so a payload
// is cut into several. Very small ones would cost more in cells, and in fences, than they gain.
std::size_t RingWriter::fragment_bytes(std::size_t payload_bytes) const {
  const std::size_t parts = bounce_strategy_.best() == CopyStrategy::ordinary ? 8 : 4;
  return std::clamp<std::size_t>(std::bit_ceil(payload_bytes / parts), 8192, bounce_bytes);
}

bool RingWriter::write_fragment(Header header, const Outgoing& outgoing, std::size_t& moved) {
  if (!has_cells(1)) return false;
  const Buffer& payload = outgoing.payload;
  header.bytes = std::min(fragment_bytes(payload.size()), payload.size() - moved);
  if (may_take(1, 0)) {
    const std::size_t offset = take_bounce_buffer() * bounce_bytes;
    fill_bounce_buffer(offset, payload.slice(moved, header.bytes));
    Cell& cell = next_cell();
    cell.storage = Storage::bounce_buffer;
    cell.place.offset = static_cast<std::uint32_t>(offset);
    cell.set_header(header);
    publish(cell);
  } else {
    // If other rings hold them all, eager room keeps this reader from waiting for those.
    if (bounces_held_ != 0 && !has_read(cells_written_)) return false;
    header.bytes = std::min(header.bytes, largest_eager_payload);
    if (!has_room_for(header.bytes)) header.bytes = std::min(header.bytes, own_room_bytes);
    if (!has_room_for(header.bytes)) return false;
    write(header, payload.slice(moved, header.bytes));
  }
  moved += header.bytes;
  return true;
}

void RingWriter::open_reply_buffer(WorldNumber held_for) {
  if (reply_buffer_ || outbox_.reply_buffer_count == most_reply_buffers) return;
  reply_buffer_ = std::make_shared<ReplyBuffer>(ReplyBuffer{.ring = ring_, .held_for = held_for});
  ++outbox_.reply_buffer_count;
}

void RingWriter::measure_distance(std::size_t payload_bytes) {
  if (!has_non_temporal_stores) return;
  bytes_since_measuring_ += payload_bytes;
  if (bytes_since_measuring_ < bytes_between_measurements &&
      measurement_count_ >= early_measurement_count)
    return;
  bytes_since_measuring_ = 0;
  ++measurement_count_;
  reclaim_bounce_buffers();
  for (const CopyStrategy::Way way : {CopyStrategy::ordinary, CopyStrategy::non_temporal}) {
    if (!outbox_.bounce_pool.is_free(way) || !has_cells(1)) continue;
    hold(way);
    const auto offset = static_cast<std::uint32_t>(way * bounce_bytes);
    bounce_strategy_.fill_sample(way, outbox_.bounce_pool.data() + offset, {}, bounce_sample_bytes);
    Cell& cell = next_cell();
    cell.storage = Storage::sample;
    cell.place = {offset};
    publish(cell);
  }
}

void RingWriter::fill_bounce_buffer(std::size_t offset, const Buffer& part) {
  std::byte* buffers = outbox_.bounce_pool.data();
  if (!is_bounce_sample(offset) || part.size() < bounce_sample_bytes)
    return bounce_strategy_.fill(buffers, offset, part);
  static_assert(sample_count == CopyStrategy::way_count);
  const auto way = static_cast<CopyStrategy::Way>(offset / bounce_bytes);
  bounce_strategy_.fill_sample(way, buffers + offset, part, bounce_sample_bytes);
}

// A reader that stays away from MPI must not hold all of the bounce buffers. But a ring goes
// through many, since a bounce buffer is quicker to refill once it has left the reader's own cache.
bool RingWriter::may_take(std::size_t count, std::size_t reserve) {
  const std::size_t most = outbox_.bounce_pool.usable_count() * 7 / 8;
  const auto has_enough = [&] {
    return static_cast<std::size_t>(std::popcount(bounces_held_)) + count + reserve <= most &&
           count + reserve <= outbox_.bounce_pool.free_count();
  };
  if (!has_enough()) reclaim_bounce_buffers();
  return has_enough();
}

BounceIndex RingWriter::take_bounce_buffer() {
  const BounceIndex index = outbox_.bounce_pool.next_free();
  hold(index);
  return index;
}

void RingWriter::hold(BounceIndex index) {
  outbox_.bounce_pool.hold(index);
  bounces_held_ |= only(index);
}

void RingWriter::reclaim_bounce_buffers() {
  if (bounces_held_ == 0) return;
  const BounceSet flips = ring_->bounces_returned.load(std::memory_order_acquire);
  const BounceSet returned = std::exchange(bounces_returned_, flips) ^ flips;
  bounces_held_ &= ~returned;
  outbox_.bounce_pool.give_back(returned);
}

}  // namespace troupe::shm
