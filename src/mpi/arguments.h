// Checks of plain arguments. `noun` is what a message calls the argument.
#pragma once

#include <mpi.h>

#include <algorithm>
#include <cstddef>
#include <limits>
#include <string_view>

#include "base/error.h"
#include "runtime/process.h"

namespace troupe::mpi {

using Count = MPI_Count;

inline constexpr int largest_tag = std::numeric_limits<int>::max();

// Checks a pointer to an output argument, and returns what it points to.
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

// Of memory or a file, in bytes.
inline std::size_t to_size(Count size, ErrorClass error_class = ErrorClass::argument) {
  if (size < 0) fail(error_class, "the size is {}, but must be 0 or more", size);
  return static_cast<std::size_t>(size);
}

// Throws if the array is in device memory. Managed memory is allowed.
[[gnu::cold]] inline void refuse_device_memory(const void* array, const char* noun) {
  const auto* memory = device::Gpu::Memory::of(Process::get().devices.locate({array, 1}));
  if (memory != nullptr && memory->is_resident)
    fail(ErrorClass::argument, "the array of {} is in device memory, but must be on the host",
         noun);
}

template <typename Value>
std::span<Value> to_array(Value* first, Count count, const char* noun) {
  if (first == nullptr && count > 0) {
    fail(ErrorClass::argument, "the array of {} is null, but must hold {}", noun, count);
  }
  if (count > 0 && Process::get().devices.may_be_in_use())
    refuse_device_memory(static_cast<const void*>(first), noun);
  return {first, to_count(count)};
}

// An array of counts or displacements, which are ints, or wider in a large-count function.
class Integers {
 public:
  Integers(const int* values) : narrow_(values) {}
  Integers(const std::int64_t* values) : wide_(values) {}

  // Checks that there is an array, if any of it is needed.
  const Integers& require(Count count, const char* noun) const {
    if (is_checked_) return *this;
    if (wide_ != nullptr) to_array(wide_, count, noun);
    if (wide_ == nullptr) to_array(narrow_, count, noun);
    is_checked_ = count > 0;
    return *this;
  }
  Count operator[](Count index) const { return wide_ != nullptr ? wide_[index] : narrow_[index]; }

 private:
  const int* narrow_ = nullptr;
  const std::int64_t* wide_ = nullptr;
  mutable bool is_checked_ = false;
};

inline int to_index(int index, std::size_t size, ErrorClass error_class, const char* noun) {
  if (index >= 0 && static_cast<std::size_t>(index) < size) return index;
  if (size == 0) fail(error_class, "the {} is {}, but there are none", noun, index);
  fail(error_class, "the {} is {}, but must be from 0 to {}", noun, index, size - 1);
}

inline int to_rank(int rank, const Group& group, const char* noun = "rank") {
  return to_index(rank, group.peers().size(), ErrorClass::rank, noun);
}

inline std::string_view to_text(const char* text, const char* noun) { return &output(text, noun); }

inline int to_destination(int rank, const Communicator& communicator,
                          const char* noun = "destination") {
  if (rank >= 0 && rank < communicator.partners().size()) return rank;
  if (rank == MPI_PROC_NULL) return nobody;
  fail(ErrorClass::rank, "the {} rank is {}, but must be from 0 to {}, or MPI_PROC_NULL", noun,
       rank, communicator.partners().size() - 1);
}

inline int to_target(int rank, const window::Window& window) {
  if (window.has_member(rank)) [[likely]]
    return rank;
  return to_destination(rank, window.members(), "target");
}

inline int to_source(int rank, const Communicator& communicator) {
  if (rank >= 0 && rank < communicator.partners().size()) return rank;
  if (rank == MPI_ANY_SOURCE) return any;
  if (rank == MPI_PROC_NULL) return nobody;
  fail(ErrorClass::rank,
       "the source rank is {}, but must be from 0 to {}, MPI_ANY_SOURCE or MPI_PROC_NULL", rank,
       communicator.partners().size() - 1);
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

// For functions whose `length` is the buffer's size on entry, and the size needed on return.
inline void write_string_and_size(std::string_view text, char* target, int& length) {
  if (target != nullptr && length > 0) write_string(text, target, static_cast<std::size_t>(length));
  length = static_cast<int>(text.size() + 1);
}

// Writes as many values as there is room for.
template <typename Values, typename Value>
void write_array(const Values& values, Value* target, Count room, const char* noun) {
  if (room < 0)
    fail(ErrorClass::argument, "the room for {} is {}, but must be 0 or more", noun, room);
  const auto written = to_array(target, std::min<Count>(room, std::ssize(values)), noun);
  std::copy_n(values.begin(), written.size(), written.begin());
}

}  // namespace troupe::mpi
