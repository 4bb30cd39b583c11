#pragma once

#include <mpi.h>

#include <array>

namespace troupe::mpi {

// The constants that describe a part of an array. Their values differ between the ABIs, so a
// datatype's recipe records their positions here.
inline constexpr std::array array_constants{MPI_ORDER_C,           MPI_ORDER_FORTRAN,
                                            MPI_DISTRIBUTE_NONE,   MPI_DISTRIBUTE_BLOCK,
                                            MPI_DISTRIBUTE_CYCLIC, MPI_DISTRIBUTE_DFLT_DARG};

}  // namespace troupe::mpi
