#pragma once

#include <string>
#include <tuple>

#include "base/error.h"

namespace troupe {

// Why a world or a communicator can no longer be used, in a form that can be told to its members.
struct Failure {
  static constexpr int nobody = -1;
  static constexpr std::size_t most_text_bytes = 4000;

  ErrorClass error_class = ErrorClass::other;
  std::string text;
  int lost_rank = nobody;  // In the world. Nothing more will come from it.

  auto fields() { return std::tie(error_class, text, lost_rank); }
  Error error() const { return {error_class, text}; }
  // Whether the lost rank has left its world in good order, as opposed to dying.
  bool is_departure() const {
    return lost_rank != nobody && error_class == ErrorClass::communicator;
  }
  // For one that has come from another process.
  bool makes_sense(std::size_t world_size) const {
    return error_class != ErrorClass::success &&
           (lost_rank == nobody || static_cast<std::size_t>(lost_rank) < world_size);
  }
};

}  // namespace troupe
