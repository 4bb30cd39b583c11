#include "transport/shm/ring_writer.h"

#include <algorithm>

namespace troupe::shm {
namespace {

constexpr std::size_t whole_lines(std::size_t bytes) {
  return (bytes + line_bytes - 1) / line_bytes * line_bytes;
}

// The reader cannot start until the first fragment is in, and is alone with the last, so a payload
// is cut into several. Very small ones would cost more in cells than they gain.
constexpr std::size_t fragment_bytes(std::size_t payload_bytes) {
  return std::clamp<std::size_t>(whole_lines(payload_bytes / 4), 8192, slot_bytes);
}

}  // namespace

inline Cell* RingWriter::next_cell() {
  if (cells_written_ - cells_reclaimed_ == cell_count) {
    reclaim();
    if (cells_written_ - cells_reclaimed_ == cell_count) return nullptr;
  }
  return &ring_->cells[cells_written_ % cell_count];
}

inline void RingWriter::publish(Cell& cell, CellKind kind, std::uint32_t slot_offset) {
  cell.kind = kind;
  cell.stamp.store(cells_written_ + 1, std::memory_order_release);
  loans_[cells_written_++ % cell_count] = {spill_written_, slot_offset};
  waker_.wake_if(ring_->reader_is_asleep);
}

bool RingWriter::write_message_or_offer(Outgoing& outgoing) {
  Cell* cell = next_cell();
  if (cell == nullptr) return false;
  const Buffer& payload = outgoing.payload;
  if (outgoing.is_offer) {
    cell->reference.ticket = reinterpret_cast<Ticket>(&outgoing);
  } else if (payload.size() <= cell->payload.size()) {
    cell->storage = Storage::cell;
    payload.read(0, std::span(cell->payload).first(payload.size()));
  } else if (!spill(*cell, payload)) {
    return false;
  }
  cell->header = outgoing.header;
  publish(*cell, outgoing.is_offer ? CellKind::offer : CellKind::message);
  return true;
}

bool RingWriter::write_fetch(const Incoming& incoming) {
  Cell* cell = next_cell();
  if (cell == nullptr) return false;
  cell->reference = {.bytes = incoming.destination.buffer.size(), .ticket = incoming.ticket};
  publish(*cell, CellKind::fetch);
  return true;
}

bool RingWriter::write_fragment(Outgoing& outgoing) {
  Cell* cell = next_cell();
  if (cell == nullptr) return false;
  if (slots_held_ == most_slots || pool_.empty()) reclaim();
  const Buffer& payload = outgoing.payload;
  std::size_t bytes = std::min(fragment_bytes(payload.size()), payload.size() - outgoing.moved);

  if (slots_held_ < most_slots && !pool_.empty()) {
    const std::size_t offset = pool_.take();
    ++slots_held_;
    filler_.fill({pool_.at(offset), bytes}, payload, outgoing.moved);
    cell->storage = Storage::slot;
    cell->reference = {.offset = offset, .bytes = bytes};
    publish(*cell, CellKind::fragment, static_cast<std::uint32_t>(offset));
  } else {
    // If other readers hold every slot, the spill area keeps this one from waiting for them.
    bytes = std::min(bytes, largest_spill);
    if (slots_held_ > 0 || !spill(*cell, payload.slice(outgoing.moved, bytes))) return false;
    publish(*cell, CellKind::fragment);
  }
  outgoing.moved += bytes;
  return true;
}

bool RingWriter::spill(Cell& cell, const Buffer& payload) {
  const auto bytes = static_cast<std::uint32_t>(whole_lines(payload.size()));
  std::uint32_t start = spill_written_;
  // A payload is never split at the end of the area.
  const std::uint32_t until_end = spill_bytes - start % spill_bytes;
  if (bytes > until_end) start += until_end;
  if (start + bytes - spill_reclaimed_ > spill_bytes) {
    reclaim();
    if (start + bytes - spill_reclaimed_ > spill_bytes) return false;
  }
  spill_written_ = start + bytes;
  payload.read(0, std::span(ring_->spill).subspan(start % spill_bytes, payload.size()));
  cell.storage = Storage::spill;
  cell.reference = {.offset = start % spill_bytes, .bytes = payload.size()};
  return true;
}

void RingWriter::reclaim_up_to(std::uint32_t cells_read) {
  for (; cells_reclaimed_ != cells_read; ++cells_reclaimed_) {
    const Loan& loan = loans_[cells_reclaimed_ % cell_count];
    spill_reclaimed_ = loan.spill_end;
    if (loan.slot_offset != no_slot) {
      pool_.give_back(loan.slot_offset);
      --slots_held_;
    }
  }
}

}  // namespace troupe::shm
