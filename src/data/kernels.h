// The inner loops: copying and combining bytes, with the widest vectors that this CPU has.
#pragma once

#include <cstddef>
#include <cstdint>
#include <cstring>
#include <span>
#include <string_view>

#include "data/element.h"

namespace troupe {

#define TROUPE_OPERATIONS(X)      \
  X(sum, MPI_SUM)                 \
  X(product, MPI_PROD)            \
  X(minimum, MPI_MIN)             \
  X(maximum, MPI_MAX)             \
  X(logical_and, MPI_LAND)        \
  X(logical_or, MPI_LOR)          \
  X(logical_xor, MPI_LXOR)        \
  X(bitwise_and, MPI_BAND)        \
  X(bitwise_or, MPI_BOR)          \
  X(bitwise_xor, MPI_BXOR)        \
  X(minimum_location, MPI_MINLOC) \
  X(maximum_location, MPI_MAXLOC)

enum class ReduceOp : std::uint8_t {
#define TROUPE_ENUMERATOR(name, mpi_name) name,
  TROUPE_OPERATIONS(TROUPE_ENUMERATOR)
#undef TROUPE_ENUMERATOR
};
inline constexpr std::size_t operation_count =
    static_cast<std::size_t>(ReduceOp::maximum_location) + 1;

// result[i] = left[i] op right[i], over packed elements of any alignment. The result may be either
// operand, but may not overlap one otherwise.
using Kernel = void (*)(const std::byte* left, const std::byte* right, std::byte* result,
                        std::size_t bytes);

// Packs, or unpacks, the first of `count` runs that begin `stride` apart, several at a time.
// Returns how many it has done, which is none unless they are short and close. It never touches a
// gap.
using RunCopy = std::size_t (*)(std::byte* to, const std::byte* from, std::size_t count,
                                std::ptrdiff_t stride, std::size_t run_bytes);

// The kernels of one instruction set. Every set gives the same results.
struct VectorKernels {
  std::string_view name;
  void (*copy)(std::byte* to, const std::byte* from, std::size_t bytes);
  void (*stream)(std::byte* to, const std::byte* from, std::size_t bytes);
  Kernel (*find)(ReduceOp, Element);  // Null where vectors do not help.
  // Null without quick masked loads and stores.
  RunCopy pack = nullptr;
  RunCopy unpack = nullptr;
};

// The sets that this CPU can run, best first.
std::span<const VectorKernels> usable_vector_kernels();

// Null if the operation does not apply to the element.
Kernel find_scalar_kernel(ReduceOp operation, Element element);

void copy_many_bytes(std::byte* to, const std::byte* from, std::size_t bytes);
// The same, past the caches if the CPU has non-temporal stores.
void stream_bytes(std::byte* to, const std::byte* from, std::size_t bytes);
#ifdef __x86_64__
inline constexpr bool has_non_temporal_stores = true;
#else
inline constexpr bool has_non_temporal_stores = false;  // Arm's are only hints.
#endif

// Like memcpy, but null pointers are fine when there is nothing to copy.
inline void copy_bytes(std::byte* to, const std::byte* from, std::size_t bytes) {
  if (bytes > 16) {
    copy_many_bytes(to, from, bytes);
  } else if (bytes >= 8) {  // Two moves that may overlap cover any size up to twice theirs.
    std::memcpy(to, from, 8);
    std::memcpy(to + bytes - 8, from + bytes - 8, 8);
  } else if (bytes >= 4) {
    std::memcpy(to, from, 4);
    std::memcpy(to + bytes - 4, from + bytes - 4, 4);
  } else if (bytes > 0) {
    to[0] = from[0];
    to[bytes / 2] = from[bytes / 2];
    to[bytes - 1] = from[bytes - 1];
  }
}

}  // namespace troupe
