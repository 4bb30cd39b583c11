// MPICH's ABI; current.h explains the members. A predefined handle is an int whose high bits give
// its kind and whose low byte is an index, and it is the same number in Fortran.
#pragma once

#include <mpi.h>

#include <cstddef>
#include <cstdint>
#include <optional>

namespace troupe::mpi {

struct Abi {
  static std::uint8_t hash_of(std::uintptr_t number) { return static_cast<std::uint8_t>(number); }
  static int fortran_integer_of(std::uintptr_t number) { return static_cast<int>(number); }

  static constexpr int fortran_key_offset = 1;
  // Which types exist depends on how the MPICH that the program was built with was configured.
  static constexpr bool has_fixed_fortran_types = false;
  static constexpr std::optional<int> logical_type_class = std::nullopt;

  // The size has 63 bits. Its high ones share an int with the flag, which is the lowest bit.
  static std::size_t bytes_in(const MPI_Status& status) {
    return std::size_t{static_cast<unsigned>(status.count_hi_and_cancelled) >> 1} << 32 |
           static_cast<unsigned>(status.count_lo);
  }
  static bool is_cancelled(const MPI_Status& status) {
    return (status.count_hi_and_cancelled & 1) != 0;
  }
  static void set_hidden_fields(MPI_Status& status, std::size_t bytes, bool cancelled) {
    status.count_lo = static_cast<int>(bytes);
    status.count_hi_and_cancelled = static_cast<int>(bytes >> 32 << 1 | (cancelled ? 1 : 0));
  }
};

}  // namespace troupe::mpi
