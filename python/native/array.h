#pragma once

#include <nanobind/nanobind.h>
#include <nanobind/ndarray.h>

#include <memory>
#include <optional>

#include "data/datatype.h"
#include "metadata.h"
#include "slabs.h"

namespace troupe::python {

namespace nb = nanobind;

// A Python array of any framework, held so that its memory stays put. Making and destroying one
// take the GIL; the rest does not. What differs between frameworks is in _arrays.py.
class Array {
 public:
  // A *fresh* array is one of our own making, which nobody has seen yet.
  enum class Use : std::uint8_t { input, output, fresh };

  Array(nb::handle object, Use use);
  // A fresh one, on the device of `neighbour` if that is an array.
  Array(const Metadata& wanted, nb::handle neighbour);
  Array(Array&&) = default;
  Array& operator=(Array&&) = default;

  // The same for a leaf of a tree, which is quicker to make if it suits a slab.
  static Array fresh_leaf(const Metadata& wanted, nb::handle neighbour, Slabs& slabs);
  static bool suits_slab(const Metadata& wanted);

  // A neighbour that stands for the calling thread's GPU in each framework; None if there is none.
  static nb::object current_gpus();
  // If `neighbour` is an array, gives `wanted` its kind and its type of device.
  static void follow(nb::handle neighbour, Metadata& wanted);

  const Metadata& metadata() const { return metadata_; }
  nb::handle object() const { return object_; }
  // What the caller gets once it has been filled.
  nb::object result() const;
  // One that later changes to this do not reach.
  Array snapshot() const;
  void mark_as_pickle() { metadata_.contents = Contents::pickle; }

  // Its items in C order.
  Buffer buffer;
  bool overlaps(const Array& other) const { return first_ < other.end_ && other.first_ < end_; }
  const std::byte* first_byte() const { return first_; }
  const std::byte* end_byte() const { return end_; }

 private:
  Array(nb::object made, const Metadata& metadata, const void* data);

  bool take_numpy(nb::handle object, const Dtype* known, Use use);
  bool take_plain_tensor(nb::handle object, Use use);
  void take_capsule(nb::handle capsule, const Dtype* known, Use use);
  void lay_out(const void* data, Use use, auto stride_of);

  nb::object object_;
  Metadata metadata_;
  std::optional<Kind> kind_to_become_;
  nb::object neighbour_;  // Until it has become that kind.
  nb::object carrier_;    // What holds the memory, if the object is not NumPy's.
  nb::ndarray<nb::ro> tensor_;
  std::unique_ptr<Datatype> layout_;  // If it is not contiguous.
  const std::byte* first_ = nullptr;
  const std::byte* end_ = nullptr;
};

}  // namespace troupe::python
