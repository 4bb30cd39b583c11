// Reading and making *plain* PyTorch tensors: dense ones on the host, of a common dtype and of no
// subclass. DLPack's C exchange interface does each in a tenth of the time that _arrays.py takes,
// which is what a tree of hundreds of small tensors would mostly cost. All of it takes the GIL.
#pragma once

#include <nanobind/nanobind.h>
#include <nanobind/ndarray.h>

#include "metadata.h"
#include "slabs.h"

namespace troupe::python {

// Call it once PyTorch is imported. Until then, or if it lacks the interface, no tensor is plain.
void enable_plain_tensors();

bool can_make_plain_tensor(const Metadata& wanted);
nb::object make_plain_tensor(const Metadata& wanted, Slabs::Room room);

struct PlainTensor {
  // False unless it is plain, and holds all of its data.
  bool read(nb::handle object);

  nb::dlpack::dltensor view;  // Its shape and strides last until Python code next runs.
  const Dtype* dtype = nullptr;
  nb::object storage;
};

}  // namespace troupe::python
