// What two processes on one node share.
//
// A *ring* carries one direction between one pair. Its *cells* are cache lines that hold a stamp,
// a header and a small payload together, so a small message costs one line's transfer. A longer
// payload goes in the ring's *eager buffer*.
//
// Rendezvous protocols copy through the sender's *bounce buffers*, which all its rings share.
#pragma once

#include <array>
#include <atomic>
#include <cstddef>
#include <cstdint>

#include "transport/transport.h"

namespace troupe::shm {

inline constexpr std::size_t line_bytes = 64;
inline constexpr std::uint32_t cell_count = 128;
inline constexpr std::size_t eager_buffer_bytes = 65536;
inline constexpr std::size_t largest_eager_payload = eager_buffer_bytes / 4;
inline constexpr std::size_t bounce_bytes = 32768;
inline constexpr std::size_t bounce_count = 64;

// The first two bounce buffers begin with *samples*, as do both halves of the eager buffer; see
// copy_strategy.h.
inline constexpr std::size_t bounce_sample_bytes = 4096;
inline constexpr std::size_t eager_sample_bytes = 2048;
static_assert(eager_buffer_bytes == 2 * bounce_bytes);
constexpr bool is_sample(std::size_t offset) { return offset == 0 || offset == bounce_bytes; }

using BounceIndex = std::uint8_t;
using BounceSet = std::uint64_t;  // A bit for each.
constexpr BounceSet only(BounceIndex index) { return BounceSet{1} << index; }

// As an offset in a heap.
inline constexpr std::uint64_t nowhere = ~std::uint64_t{0};

// Where a cell's payload is.
enum class Storage : std::uint8_t { cell, eager_buffer, bounce_buffer };

struct alignas(line_bytes) Cell {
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

  // The count of cells written, this one included. It wraps, but differs from the last lap's.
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
    std::uint64_t offset;  // In the eager buffer or the bounce buffers.
  };
};
static_assert(sizeof(Cell) == line_bytes && cell_count < 256);

struct Ring {
  // Two lines apart, because CPUs fetch lines in pairs.
  alignas(2 * line_bytes) std::atomic<std::uint32_t> cells_read;
  std::atomic<BounceSet> bounces_returned;  // A buffer's bit flips each time that it is returned.
  alignas(2 * line_bytes) std::atomic<bool> reader_is_asleep;
  std::atomic<bool> writer_is_asleep;
  // These two guard the writer's heap; see rendezvous/single_copy.cpp.
  alignas(2 * line_bytes) std::atomic<std::uint32_t> bar_count;
  std::atomic<bool> reader_is_putting;
  bool writer_has_membarrier;
  alignas(2 * line_bytes) std::array<Cell, cell_count> cells;
  std::array<std::byte, eager_buffer_bytes> eager_buffer;
};

using BounceBuffers = std::array<std::byte, bounce_count * bounce_bytes>;

}  // namespace troupe::shm
