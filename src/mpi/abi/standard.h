// The MPI 5.0 standard ABI; current.h explains the members. A predefined handle is a small number
// in a pointer type, and the same number in Fortran.
#pragma once

#include <mpi.h>

#include <cstdint>
#include <cstring>
#include <optional>

namespace troupe::mpi {

struct Abi {
  static std::uint8_t hash_of(std::uintptr_t number) { return static_cast<std::uint8_t>(number); }
  static int fortran_integer_of(std::uintptr_t number) { return static_cast<int>(number); }

  static constexpr int fortran_key_offset = 0;
  static constexpr bool has_fixed_fortran_types = true;
  static constexpr std::optional<int> logical_type_class = MPIX_TYPECLASS_LOGICAL;

  // The first two internal ints hold the size, and the third the flag.
  static std::size_t bytes_in(const MPI_Status& status) {
    std::size_t bytes = 0;
    std::memcpy(&bytes, status.MPI_internal, sizeof bytes);
    return bytes;
  }
  static bool is_cancelled(const MPI_Status& status) { return status.MPI_internal[2] != 0; }
  static void set_hidden_fields(MPI_Status& status, std::size_t bytes, bool cancelled) {
    std::memcpy(status.MPI_internal, &bytes, sizeof bytes);
    status.MPI_internal[2] = cancelled;
  }
};

}  // namespace troupe::mpi
