// The collectives on parts whose first axes differ in length.
#pragma once

#include "calls.h"

namespace troupe::python {

inline bool is_list_of_parts(Any x) { return PyList_Check(x.ptr()) || PyTuple_Check(x.ptr()); }

nb::object allgather_ragged(Form form, Self self, Any x, Any out, Timeout timeout);
nb::object alltoall_ragged(Form form, Self self, Any parts, Any out, Timeout timeout);

}  // namespace troupe::python
