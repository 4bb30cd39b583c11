#pragma once

#include <memory>
#include <string>

#include "boundary.h"

namespace troupe::python {

// What is behind a Python communicator. It has a context of its own, so that arrays never meet the
// messages of MPI code on the same members.
class Channel {
 public:
  // With the engine's lock. The last owner must let go of it with the GIL instead.
  static std::shared_ptr<Channel> open(const Communicator& for_mpi, std::string name);
  // With the engine's lock, for a world that has been left but stays open for MPI.
  static void close_all_in(WorldId world);

  const std::string& name() const { return ledger.name(); }
  // The same rank, after a check.
  int checked_rank(int rank, std::string_view noun) const;

  const Communicator for_mpi;
  Communicator members;
  const Communicator payloads;  // For those that follow their labels.
  Ledger ledger;
  collectives::Cliques cliques;
  std::uint32_t payload_count = 0;
  std::uint64_t split_count = 0;
  nb::object mpi4py;  // Made on first need.

 private:
  Channel(const Communicator& for_mpi, std::string name);
};

}  // namespace troupe::python
