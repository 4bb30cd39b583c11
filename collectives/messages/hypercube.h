#pragma once

#include <bit>

#include "engine/group.h"

namespace troupe::collectives {

// Places p ranks at the corners of a hypercube, whose size is a power of two. The first few corners
// take two neighbouring ranks each: one is *active*, and the other hands over its data and waits.
//
// Corners keep rank order, and every algorithm here crosses the lowest dimension first. So all of
// them group operands in the same way: they suit an operation that does not commute, and they round
// alike, whatever the count and the root.
class Hypercube {
 public:
  // The root is always active.
  explicit Hypercube(int ranks, int root = 0)
      : size_(static_cast<int>(std::bit_floor(static_cast<unsigned>(ranks)))),
        shared_corners_(ranks - size_),
        root_(root) {}

  int size() const { return size_; }
  int corner_of(int rank) const {
    return rank < 2 * shared_corners_ ? rank / 2 : rank - shared_corners_;
  }

  int active_rank_at(int corner) const {
    if (corner == corner_of(root_)) return root_;
    return corner < shared_corners_ ? 2 * corner : corner + shared_corners_;
  }
  bool is_active(int rank) const { return active_rank_at(corner_of(rank)) == rank; }

  // The other rank at the same corner, if there is one.
  int mate_of(int rank) const { return rank < 2 * shared_corners_ ? rank ^ 1 : Group::no_rank; }

 private:
  int size_;
  int shared_corners_;
  int root_;
};

}  // namespace troupe::collectives
