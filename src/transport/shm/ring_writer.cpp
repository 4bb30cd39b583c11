#include "transport/shm/ring_writer.h"

#include <algorithm>
#include <bit>

namespace troupe::shm {
namespace {

// A reader that stays away from MPI must not hold all of the slots. But a ring goes through many,
// since a slot is quicker to refill once it has left the reader's own cache.
constexpr std::size_t most_slots_a_ring = slot_count * 7 / 8;
// And parcels that nobody wants yet must leave some for fragments.
constexpr std::size_t slots_kept_for_fragments = 8;

// A shorter payload crosses between any two cores sooner than it goes through memory.
constexpr std::size_t fewest_bytes_to_stream = 256;

constexpr std::size_t count_of(std::size_t bytes, std::size_t unit) {
  return (bytes + unit - 1) / unit;
}

}  // namespace

// The reader cannot start until the first fragment is in, and is alone with the last, so a payload
// is cut into several. Very small ones would cost more in cells, and in fences, than they gain.
std::size_t RingWriter::fragment_bytes(std::size_t payload_bytes) const {
  const std::size_t parts = slot_filler_.best() == Filler::streaming ? 4 : 8;
  return std::clamp<std::size_t>(std::bit_ceil(payload_bytes / parts), 4096, slot_bytes);
}

bool RingWriter::write(CellKind kind, const Cell::Reference& reference, const Header& header) {
  if (!has_room_for(0)) return false;
  Cell& cell = next_cell();
  cell.set_header(header);
  cell.reference = reference;
  publish(cell, kind);
  return true;
}

bool RingWriter::write_parcel(const Outgoing& outgoing) {
  const Buffer& payload = outgoing.payload;
  const std::size_t count = count_of(payload.size(), slot_bytes);
  const std::size_t step = fragment_bytes(payload.size());
  const auto has_cells = [&] {
    return cells_written_ - cells_reclaimed_ + count_of(payload.size(), step) < cell_count;
  };
  if (!has_cells()) reclaim_cells();
  if (!has_cells() || !may_take_slots(count, slots_kept_for_fragments)) return false;

  decltype(Cell::slots) slots{};
  std::size_t filled = 0;  // The first slots may have been filled for another reader.
  for (std::size_t index = 0, offset = 0; index < count; ++index, offset += slot_bytes) {
    const SlotPool::Contents contents{outgoing.edition, offset,
                                      std::min(slot_bytes, payload.size() - offset)};
    const std::optional<Slot> found = filled == offset ? find(contents) : std::nullopt;
    if (found) filled += contents.bytes;
    hold(slots[index] = found ? *found : pool_.assign(contents));
  }
  Cell& cell = next_cell();
  cell.set_header(outgoing.header);
  cell.slots = slots;
  publish(cell, CellKind::parcel);

  do {
    const std::size_t bytes = std::min(step, payload.size() - filled);
    if (bytes > 0) {
      fill_slot(slots[filled / slot_bytes] * slot_bytes + filled % slot_bytes,
                payload.slice(filled, bytes));
    }
    filled += bytes;
    next_cell().reference = {.bytes = filled};
    publish(next_cell(), CellKind::filled);
  } while (filled < payload.size());
  return true;
}

bool RingWriter::write_fragment(Outgoing& outgoing) {
  if (!has_room_for(0)) return false;
  const Buffer& payload = outgoing.payload;
  std::size_t bytes = std::min(fragment_bytes(payload.size()), payload.size() - outgoing.moved);
  Cell& cell = next_cell();

  if (may_take_slots(1, 0)) {
    const SlotPool::Contents contents{outgoing.edition, outgoing.moved, bytes};
    std::optional<Slot> slot = find(contents);
    if (!slot) {
      slot = pool_.assign(contents);
      fill_slot(*slot * slot_bytes, payload.slice(outgoing.moved, bytes));
    }
    hold(*slot);
    cell.storage = Storage::slot;
    cell.reference = {.offset = *slot * slot_bytes, .bytes = bytes};
  } else {
    // If others hold the slots, the spill area keeps this reader from waiting for them.
    reclaim_cells();
    if (slots_held_ != 0 && cells_reclaimed_ != cells_written_) return false;
    bytes = std::min(bytes, largest_spill);
    if (!fits(bytes)) return false;
    spill(cell, payload.slice(outgoing.moved, bytes));
  }
  publish(cell, CellKind::fragment);
  outgoing.moved += bytes;
  return true;
}

void RingWriter::fill_slot(std::size_t offset, const Buffer& part) {
  if (is_sample(offset) && part.size() >= slot_sample_bytes)
    return slot_filler_.fill_sample(pool_.data(), offset, part, slot_sample_bytes);
  slot_filler_.fill(pool_.data(), offset, part);
}

void RingWriter::spill(Cell& cell, const Buffer& payload) {
  constexpr std::uint32_t half = spill_bytes / 2;
  std::size_t bytes = count_of(payload.size(), line_bytes) * line_bytes;
  std::uint32_t start = spill_written_;
  if (const std::uint32_t until_end = half - start % half; bytes > until_end) start += until_end;
  const std::size_t offset = start % spill_bytes;

  if (is_sample(offset)) {
    spill_filler_.fill_sample(ring_->spill.data(), offset, payload, spill_sample_bytes);
    bytes = std::max(bytes, spill_sample_bytes);
  } else if (payload.size() >= fewest_bytes_to_stream) {
    spill_filler_.fill(ring_->spill.data(), offset, payload);
  } else {
    payload.read(0, std::span(ring_->spill).subspan(offset, payload.size()));
  }
  spill_written_ = start + static_cast<std::uint32_t>(bytes);
  cell.storage = Storage::spill;
  cell.reference = {.offset = offset, .bytes = payload.size()};
}

// The next payload is probably like the last, and its stores need not then wait for their lines.
void RingWriter::claim_spill_lines(std::size_t bytes) {
  if (bytes >= fewest_bytes_to_stream && spill_filler_.best() == Filler::streaming) return;
  for (std::size_t ahead = 0; ahead < bytes; ahead += line_bytes) {
    const std::size_t offset = (spill_written_ + ahead) % spill_bytes;
    if (is_sample(offset)) return;
    __builtin_prefetch(&ring_->spill[offset], 1);
  }
}

bool RingWriter::may_take_slots(std::size_t count, std::size_t reserve) {
  const auto has_enough = [&] {
    return static_cast<std::size_t>(std::popcount(slots_held_)) + count + reserve <=
               most_slots_a_ring &&
           count + reserve <= pool_.free_count();
  };
  if (!has_enough()) reclaim_slots();
  return has_enough();
}

// A ring can hold a slot only once.
std::optional<Slot> RingWriter::find(const SlotPool::Contents& contents) const {
  const std::optional<Slot> slot = pool_.find(contents);
  return slot && (slots_held_ & only(*slot)) == 0 ? slot : std::nullopt;
}

void RingWriter::hold(Slot slot) {
  pool_.hold(slot);
  slots_held_ |= only(slot);
}

void RingWriter::reclaim_cells() {
  const std::uint32_t cells_read = ring_->cells_read.load(std::memory_order_acquire);
  if (std::exchange(cells_reclaimed_, cells_read) != cells_read)
    spill_reclaimed_ = spill_ends_[(cells_read - 1) % cell_count];
}

void RingWriter::reclaim_slots() {
  const SlotSet flips = ring_->slots_returned.load(std::memory_order_acquire);
  const SlotSet returned = std::exchange(slots_returned_, flips) ^ flips;
  slots_held_ &= ~returned;
  pool_.give_back(returned);
}

}  // namespace troupe::shm
