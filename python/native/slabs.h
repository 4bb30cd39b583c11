// Host memory for results.
#pragma once

#include <nanobind/nanobind.h>

#include <cstddef>
#include <memory>

namespace troupe::python {

namespace nb = nanobind;

// Memory that other members on the node can map, or null. Any thread may let go of it.
std::shared_ptr<void> allocate_shared_memory(std::size_t bytes);

// A Python object that keeps the memory.
nb::object owner_of(std::shared_ptr<void> memory);

// Memory for the fresh leaves of one tree. Consecutive leaves share a *slab*, which costs one
// allocation and lets a collective write them as one run. Keeping a leaf keeps its slab, so slabs
// are of bounded size, and a leaf as small as a loss or a count has one to itself.
class Slabs {
 public:
  struct Room {
    void* data;
    std::shared_ptr<void> slab;
  };

  // Call the first for every leaf, and then the second.
  void expect(std::size_t bytes);
  Room take(std::size_t bytes);
  // The same as owner_of(room.slab), but made once for each slab.
  nb::object owner(const Room& room);

 private:
  std::size_t expected_bytes_ = 0;
  std::shared_ptr<void> slab_;
  nb::object owner_;
  std::size_t size_ = 0;
  std::size_t used_ = 0;
};

}  // namespace troupe::python
