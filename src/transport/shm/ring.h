// What two processes on one node share.
//
// A *ring* carries one direction between one pair. Its *cells* are cache lines that hold a stamp,
// a header and a small payload together, so a small message costs one line's transfer. A longer
// eager payload goes in the ring's *spill* area. Large payloads go in *fragments* through the
// *slots* of the sender, which all its rings share; the reader empties one slot while the writer
// fills the next.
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
// One ring may hold half. A slot is quicker to refill once it has left the reader's own cache.
inline constexpr std::size_t slot_count = 64;

enum class CellKind : std::uint8_t {
  message,
  offer,     // The reference's ticket names it.
  fetch,     // Asks for the reference's bytes of the reference's ticket.
  fragment,  // Of the oldest unfinished fetch.
};

enum class Storage : std::uint8_t { cell, spill, slot };

struct alignas(line_bytes) Cell {
  struct Reference {
    std::uint64_t offset;
    std::uint64_t bytes;
    Ticket ticket;
  };

  std::atomic<std::uint32_t> stamp;  // The count of cells written, this one included.
  CellKind kind;
  Storage storage;
  Header header;
  union {
    std::array<std::byte, sizeof(Reference)> payload;
    Reference reference;
  };
};
static_assert(sizeof(Cell) == line_bytes);

struct Ring {
  // Two lines apart, because CPUs fetch lines in pairs.
  alignas(2 * line_bytes) std::atomic<std::uint32_t> cells_read;
  alignas(2 * line_bytes) std::atomic<bool> reader_is_asleep;
  std::atomic<bool> writer_is_asleep;
  alignas(2 * line_bytes) std::array<Cell, cell_count> cells;
  std::array<std::byte, spill_bytes> spill;
};

using Slots = std::array<std::byte, slot_count * slot_bytes>;

}  // namespace troupe::shm
