// How an actor tells the engine of the calls of its methods; see diagnosis/skip_checker.h.
#pragma once

#include "boundary.h"

namespace troupe::python {

// With the GIL. Zero if Python's current context belongs to none.
MethodCalls::Id current_method_call();

void define_methods(nb::module_& module);

}  // namespace troupe::python
