#pragma once

#include <algorithm>
#include <vector>

#include "transport/shm/ring_reader.h"

namespace troupe::shm {

// The parcels that lie in one writer's slots. A parcel's ticket is its first slot.
class Parcels {
 public:
  // Other tickets are addresses.
  static bool has(Ticket ticket) { return ticket < slot_count; }

  Ticket add(const Cell& cell) {
    parcels_.resize(slot_count);
    latest_ = cell.slots.front();
    parcels_[latest_] = {.slots = cell.slots, .bytes = cell.bytes};
    return latest_;
  }

  // Each of these returns the fetch that it has finished, if any.
  Incoming* note_filled(RingReader& reader, std::size_t bytes) {
    parcels_[latest_].filled = bytes;
    return unpack(reader, parcels_[latest_]);
  }
  Incoming* fetch(RingReader& reader, Incoming& incoming) {
    parcels_[incoming.ticket].incoming = &incoming;
    return unpack(reader, parcels_[incoming.ticket]);
  }

 private:
  struct Parcel {
    decltype(Cell::slots) slots{};
    std::size_t bytes = 0;
    std::size_t filled = 0;
    Incoming* incoming = nullptr;
  };

  static Incoming* unpack(RingReader& reader, const Parcel& parcel) {
    if (parcel.incoming == nullptr) return nullptr;
    const Destination& destination = parcel.incoming->destination;
    std::size_t& moved = parcel.incoming->moved;
    while (moved < parcel.filled) {
      const Slot slot = parcel.slots[moved / slot_bytes];
      const std::size_t end = std::min(parcel.filled, (moved / slot_bytes + 1) * slot_bytes);
      if (const std::size_t wanted = std::min(end, destination.buffer.size()); wanted > moved)
        destination.write(moved, {reader.at(slot) + moved % slot_bytes, wanted - moved});
      moved = end;
      if (end % slot_bytes == 0 || end == parcel.bytes) reader.give_back(slot);
    }
    return moved == parcel.bytes ? parcel.incoming : nullptr;
  }

  std::vector<Parcel> parcels_;
  Slot latest_ = 0;
};

}  // namespace troupe::shm
