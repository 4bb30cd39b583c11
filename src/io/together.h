// Collective reads and writes, which merge the members' small pieces into large ones.
//
// The file is cut into *stripes*. In each *round* a few members, the *clerks*, take one stripe
// each. Every member tells a clerk where its pieces of that stripe are, and the data goes straight
// between the member's buffer and those places in the clerk's copy. A clerk writes each unbroken
// run of what it has received with one system call. It never writes a gap back, so it needs no
// lock.
#pragma once

#include "collectives/team.h"
#include "io/alone.h"

namespace troupe::io {

// The same on all members.
struct Striping {
  std::size_t stripe_bytes;
  int clerk_count;
};

// `moved` is as from `transfer_alone`. If one member fails, all do. If one comes with a failure,
// its portion is ignored and nobody moves anything.
Task transfer_together(const collectives::Team& team, DiskFile& file, Striping striping,
                       Portion portion, std::exception_ptr failure, std::size_t& moved);

}  // namespace troupe::io
