// Checks of plain arguments. `noun` is what a message calls the argument.
#pragma once

#include <mpi.h>

#include <algorithm>
#include <cstddef>
#include <limits>
#include <string_view>

#include "base/error.h"
#include "runtime/user_request.h"

namespace troupe::mpi {

using Count = MPI_Count;

inline constexpr int largest_tag = std::numeric_limits<int>::max();

// Where a result goes.
template <typename Value>
Value& output(Value* pointer, const char* noun) {
  if (pointer == nullptr)
    fail(ErrorClass::argument, "the pointer to the {} is null, but must not be", noun);
  return *pointer;
}

inline std::size_t to_count(Count count, const char* noun = "count") {
  if (count < 0) fail(ErrorClass::count, "the {} is {}, but must be 0 or more", noun, count);
  return static_cast<std::size_t>(count);
}

template <typename Value>
std::span<Value> to_array(Value* first, Count count, const char* noun) {
  if (first == nullptr && count > 0) {
    fail(ErrorClass::argument, "the array of {} is null, but must hold {}", noun, count);
  }
  return {first, to_count(count)};
}

inline int to_destination(int rank, const Communicator& communicator) {
  if (rank >= 0 && rank < communicator.size()) return rank;
  if (rank == MPI_PROC_NULL) return nobody;
  fail(ErrorClass::rank, "the destination rank is {}, but must be from 0 to {}, or MPI_PROC_NULL",
       rank, communicator.size() - 1);
}

inline int to_source(int rank, const Communicator& communicator) {
  if (rank >= 0 && rank < communicator.size()) return rank;
  if (rank == MPI_ANY_SOURCE) return any;
  if (rank == MPI_PROC_NULL) return nobody;
  fail(ErrorClass::rank,
       "the source rank is {}, but must be from 0 to {}, MPI_ANY_SOURCE or MPI_PROC_NULL", rank,
       communicator.size() - 1);
}

inline int to_send_tag(int tag) {
  if (tag < 0) fail(ErrorClass::tag, "the tag is {}, but must be from 0 to {}", tag, largest_tag);
  return tag;
}

inline int to_receive_tag(int tag) {
  if (tag >= 0) return tag;
  if (tag == MPI_ANY_TAG) return any;
  fail(ErrorClass::tag, "the tag is {}, but must be from 0 to {}, or MPI_ANY_TAG", tag,
       largest_tag);
}

// A size that the standard reports as MPI_UNDEFINED when it does not fit.
template <typename Integer>
Integer or_undefined(std::size_t value) {
  const auto largest = static_cast<std::size_t>(std::numeric_limits<Integer>::max());
  return value > largest ? MPI_UNDEFINED : static_cast<Integer>(value);
}

// Writes as much as fits in `room` with a terminating zero, and returns the length written.
inline int write_string(std::string_view text, char* target, std::size_t room) {
  const std::size_t length = text.copy(&output(target, "string"), room - 1);
  target[length] = '\0';
  return static_cast<int>(length);
}

}  // namespace troupe::mpi
