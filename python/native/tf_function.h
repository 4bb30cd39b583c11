// Inside tf.function a call is added to the graph, by _tf_function.py, and made when that runs.
#pragma once

#include "calls.h"

namespace troupe::python {

// Whether this thread is tracing one. It never imports TensorFlow.
bool is_in_tf_function();

// `arguments` has every parameter's value, in order. Returns null for a call that has no arrays to
// wait for, such as `split`, which is made at once.
nb::object add_to_graph(const char* call, Self self, const nb::tuple& arguments);

}  // namespace troupe::python
