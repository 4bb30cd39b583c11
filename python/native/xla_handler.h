// The function that XLA calls for each collective of troupe.jax.
#pragma once

#include <nanobind/nanobind.h>

namespace troupe::python {

// With the GIL. JAX runs compiled functions in the background, so a call that must come after their
// collectives first waits for those that this thread has dispatched.
void wait_for_jax();

void define_xla_handler(nanobind::module_& module);

}  // namespace troupe::python
