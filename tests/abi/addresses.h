// The ABI file for mpi.h in this folder; src/mpi/abi/current.h explains the members.
#pragma once

#include <mpi.h>

#include <optional>

namespace troupe::mpi {

struct Abi {
  static std::uint8_t hash_of(std::uintptr_t number) {
    return static_cast<std::uint8_t>(number / sizeof(PredefinedObject));
  }
  static int fortran_integer_of(std::uintptr_t number) {
    return reinterpret_cast<const PredefinedObject*>(number)->fortran_integer;
  }

  static constexpr int fortran_key_offset = 0;
  static constexpr bool has_fixed_fortran_types = false;
  static constexpr std::optional<int> logical_type_class = std::nullopt;

  static std::size_t bytes_in(const MPI_Status& status) { return status.bytes; }
  static bool is_cancelled(const MPI_Status& status) { return status.cancelled != 0; }
  static void set_hidden_fields(MPI_Status& status, std::size_t bytes, bool cancelled) {
    status.bytes = bytes;
    status.cancelled = cancelled;
  }
};

}  // namespace troupe::mpi
