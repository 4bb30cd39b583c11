// What two processes on one node share.
//
// A *ring* carries one direction between one pair. Its *cells* are cache lines that hold a stamp,
// a header and a small payload together, so a small message costs one line's transfer. A longer
// eager payload goes in the ring's *spill* area.
//
// Larger payloads go in *fragments* through the *slots* of the sender, which all its rings share;
// the reader empties one while the writer fills the next. If there are slots for all of it, a
// payload goes unasked as a *parcel*, and lies there until it is wanted. One that is in the
// sender's heap needs no slots; see borrowing.h.
#pragma once

#include <array>
#include <atomic>
#include <cstddef>
#include <cstdint>

#include "transport/transport.h"

namespace troupe::shm {

inline constexpr std::size_t line_bytes = 64;
inline constexpr std::uint32_t cell_count = 128;
inline constexpr std::size_t spill_bytes = 65536;
inline constexpr std::size_t largest_spill = spill_bytes / 4;
inline constexpr std::size_t slot_bytes = 32768;
inline constexpr std::size_t slot_count = 64;
inline constexpr std::size_t most_slots_in_a_parcel = 16;
inline constexpr std::size_t largest_parcel = most_slots_in_a_parcel * slot_bytes;

// The first two slots begin with *samples*, as do both halves of the spill area; see filler.h.
inline constexpr std::size_t slot_sample_bytes = 4096;
inline constexpr std::size_t spill_sample_bytes = 2048;
static_assert(spill_bytes == 2 * slot_bytes);
constexpr bool is_sample(std::size_t offset) { return offset == 0 || offset == slot_bytes; }

using Slot = std::uint8_t;
using SlotSet = std::uint64_t;  // A bit for each.
constexpr SlotSet only(Slot slot) { return SlotSet{1} << slot; }

// As a place in a heap.
inline constexpr std::uint64_t nowhere = ~std::uint64_t{0};

enum class CellKind : std::uint8_t {
  message,
  parcel,    // The payload lists its slots.
  filled,    // The latest parcel has the reference's bytes so far.
  offer,     // The reference's ticket names it, and its offset is in the heap or nowhere.
  fetch,     // Asks for the first bytes of that ticket: at an offset in the heap, or as fragments.
  fragment,  // Of the oldest unfinished fetch.
  placed,    // The oldest fetch into the heap has the reference's bytes, which are all or none.
  taken,     // The reader's offer with that ticket has been borrowed, and is done with.
};

enum class Storage : std::uint8_t { cell, spill, slot };

struct alignas(line_bytes) Cell {
  struct Reference {
    std::uint64_t offset;
    std::uint64_t bytes;
    Ticket ticket;
  };

  Header header() const { return {envelope, bytes, sequence, header_kind, signature}; }
  void set_header(const Header& header) {
    header_kind = static_cast<std::uint8_t>(header.kind);
    sequence = header.sequence;
    envelope = header.envelope;
    bytes = header.bytes;
    signature = header.signature;
  }

  // The count of cells written, this one included. It wraps, but differs from the last lap's.
  std::atomic<std::uint8_t> stamp;
  CellKind kind;
  Storage storage;
  // A Header, with its kind in one byte to leave room for the three above.
  std::uint8_t header_kind;
  std::uint32_t sequence;
  Envelope envelope;
  std::uint64_t bytes;
  std::uint64_t signature;
  union {
    std::array<std::byte, sizeof(Reference)> payload;
    std::array<Slot, most_slots_in_a_parcel> slots;
    Reference reference;
  };
};
static_assert(sizeof(Cell) == line_bytes && cell_count < 256);

struct Ring {
  // Two lines apart, because CPUs fetch lines in pairs.
  alignas(2 * line_bytes) std::atomic<std::uint32_t> cells_read;
  std::atomic<SlotSet> slots_returned;  // A slot's bit flips each time that it is returned.
  alignas(2 * line_bytes) std::atomic<bool> reader_is_asleep;
  std::atomic<bool> writer_is_asleep;
  // About the writer's heap.
  alignas(2 * line_bytes) std::atomic<bool> is_barred;
  std::atomic<bool> reader_is_placing;
  alignas(2 * line_bytes) std::array<Cell, cell_count> cells;
  std::array<std::byte, spill_bytes> spill;
};

using Slots = std::array<std::byte, slot_count * slot_bytes>;

}  // namespace troupe::shm
