#pragma once

#include "mpi/entry.h"

namespace troupe::mpi {

// The body of a function that Troupe does not implement. The error names it.
void refuse_call(Call& /*call*/, auto... /*arguments*/) {
  fail(ErrorClass::unsupported, "Troupe does not implement this function");
}

}  // namespace troupe::mpi
