#pragma once

#include <optional>
#include <set>

#include "base/queue.h"
#include "transport/shm/heap.h"
#include "transport/shm/peer_memory.h"
#include "transport/shm/ring_reader.h"
#include "transport/shm/ring_writer.h"

namespace troupe::shm {

// All that this process has with one peer on its node. Each end makes its own ring on first use,
// and closes it once it has no more use for the peer.
struct Link {
  // A receive must not end with a step still queued, or its sender would wait for our next call.
  bool has_room_for_step() { return writer && unsent.empty() && writer->has_cells(1); }

  std::optional<RingWriter> writer;
  std::optional<RingReader> reader;
  PeerId peer = 0;
  std::uint64_t reader_number = 0;      // Tells the peer's ring from any that it had before.
  std::optional<HeapView> heap;         // The peer's, which comes with its ring.
  std::optional<PeerMemory> memory;     // So does this.
  std::set<WorldNumber> barred_worlds;  // Those whose transfers may not touch that heap again.
  Queue<Outgoing> unsent;               // Messages that found no room.
  bool is_backlogged = false;
  bool reader_has_hung_up = false;
  bool writer_has_hung_up = false;
};

}  // namespace troupe::shm
