// What the processes of one node share.
//
// A *ring* carries one direction between one pair, and takes one page. Its *cells* are cache lines
// that hold a stamp, a header and a small payload together, so a small message costs one line's
// transfer. A few busy rings are *widened*, and then have more cells.
//
// All other memory is in the writer's *segment*, which its rings share, so it does not grow with
// the number of pairs. A longer eager payload goes in the segment's *eager pages*, and rendezvous
// protocols copy through its *bounce buffers*. Readers that stay away from MPI may hold all of
// those, so each ring also has a little *own room* for payloads.
#pragma once

#include <array>
#include <atomic>
#include <cstddef>
#include <cstdint>

#include "transport/transport.h"

namespace troupe::shm {

inline constexpr std::size_t line_bytes = 64;
inline constexpr std::uint32_t narrow_cell_count = 32;
inline constexpr std::uint32_t wide_cell_count = 128;
inline constexpr std::size_t own_room_bytes = 1664;
inline constexpr std::size_t eager_page_bytes = 4096;
inline constexpr std::size_t eager_page_count = 128;
inline constexpr std::size_t largest_eager_payload = 4 * eager_page_bytes;
inline constexpr std::size_t bounce_bytes = 32768;
inline constexpr std::size_t bounce_count = 64;
inline constexpr std::size_t reply_buffer_bytes = 4 * bounce_bytes;

// Bounce buffers and reply buffers begin in the middle of a page. A large array from malloc begins
// just past the start of one, and copying to it from the very start stalls on false dependencies.
inline constexpr std::size_t half_page_bytes = 2048;

// The first few bounce buffers begin with *samples*; see copy_strategy.h.
inline constexpr std::size_t sample_count = 3;
inline constexpr std::size_t bounce_sample_bytes = 4096;
constexpr bool is_bounce_sample(std::size_t offset) {
  return offset % bounce_bytes == 0 && offset < sample_count * bounce_bytes;
}

using BounceIndex = std::uint8_t;
using BounceSet = std::uint64_t;  // A bit for each.
constexpr BounceSet only(BounceIndex index) { return BounceSet{1} << index; }

// As an offset in a heap.
inline constexpr std::uint64_t nowhere = ~std::uint64_t{0};

// Where a cell's payload is.
enum class Storage : std::uint8_t {
  cell,
  own_room,
  eager_pages,
  bounce_buffer,
  part,      // Only a part of it is in the ring's own room, and the reader puts the parts together.
  sample,    // There is no message. The reader must read a bounce buffer's sample.
  widening,  // There is no message. The next cell is among the wide ones.
};

struct alignas(line_bytes) Cell {
  // It differs from the last lap's in a ring of either width, and from an unused cell's.
  static constexpr std::uint8_t stamp_of(std::uint32_t number) {
    return static_cast<std::uint8_t>(number / narrow_cell_count | 0x80);
  }

  bool is_whole_message() const { return storage < Storage::part; }
  Header header() const { return {envelope, bytes, signature, sequence, world, kind, code}; }
  void set_header(const Header& header) {
    kind = header.kind;
    code = header.code;
    sequence = header.sequence;
    envelope = header.envelope;
    bytes = static_cast<std::uint32_t>(header.bytes);
    world = header.world;
    signature = header.signature;
  }

  struct Place {
    std::uint32_t offset;  // In its storage.
    // Which bytes of the payload a part has.
    std::uint32_t part_begin;
    std::uint32_t part_end;
  };

  std::atomic<std::uint8_t> stamp;
  Storage storage;
  // A Header, packed.
  Header::Kind kind;
  std::uint8_t code;
  std::uint32_t sequence;
  Envelope envelope;
  std::uint32_t bytes;
  WorldNumber world;
  std::uint64_t signature;
  union {
    std::array<std::byte, 24> payload;
    Place place;
  };
};
static_assert(sizeof(Cell) == line_bytes);

// What a reader wants of its writer when a cell is written: none, or to set a bit in its ReadySet.
using Notice = std::uint8_t;
inline constexpr Notice no_notice = 0;
constexpr Notice notice_by(unsigned bit) { return static_cast<Notice>(bit + 1); }

// Says who may write to the heap of a ring's writer; see rendezvous/single_copy.cpp.
struct HeapGuard {
  static constexpr std::uint64_t no_ticket = 0;

  std::atomic<std::uint32_t> bar_count;
  std::atomic<std::uint64_t> last_ticket_claimed;
  std::atomic<std::uint64_t> ticket_being_put;  // By the reader.
};

struct Ring {
  // Two lines apart, because CPUs fetch lines in pairs.
  alignas(2 * line_bytes) std::atomic<std::uint32_t> cells_read;
  std::atomic<BounceSet> bounces_returned;  // A buffer's bit flips each time that it is returned.
  alignas(2 * line_bytes) std::atomic<Notice> wanted_notice;  // The writer clears it.
  std::atomic<bool> writer_is_asleep;
  alignas(2 * line_bytes) HeapGuard heap_guard;
  std::uint32_t number;  // Tells it from its writer's other rings, past ones included.
  bool writer_has_membarrier;
  alignas(2 * line_bytes) std::array<Cell, narrow_cell_count> narrow_cells;
  std::array<std::byte, own_room_bytes> own_room;
  // These take no memory until they are used.
  std::array<Cell, wide_cell_count> wide_cells;
  std::array<std::byte, half_page_bytes> padding;
  std::array<std::byte, reply_buffer_bytes> reply_buffer;  // See reply_buffer.h.
};
static_assert(offsetof(Ring, wide_cells) == 4096);

// Where writers tell a process of the rings that it is not polling; see watch_list.h.
struct ReadySet {
  static constexpr unsigned bit_count = 64;

  alignas(2 * line_bytes) std::atomic<std::uint64_t> bits;
  alignas(2 * line_bytes) std::atomic<bool> is_asleep;
};

struct Segment {
  std::array<std::byte, eager_page_count * eager_page_bytes> eager_pages;
  ReadySet ready_set;
  alignas(half_page_bytes) std::array<std::byte, bounce_count * bounce_bytes> bounce_buffers;
};

}  // namespace troupe::shm
