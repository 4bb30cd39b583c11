// Recognising predefined handles, and converting them between ABIs and to and from Fortran.
//
// A handle's *number* is its bits, whether its type is an int or a pointer. A handle that the
// program has made has one 32-bit number in every ABI and in Fortran. A predefined one has a
// different number in each ABI, which may be an address. A front also accepts the *foreign* handles
// of the other fronts in the process, so that libraries built for different ABIs can share objects.
#pragma once

#include <mpi.h>

#include <array>
#include <cstdint>
#include <optional>
#include <type_traits>

#include "data/element.h"
#include "data/kernels.h"
#include "mpi/abi/current.h"
#include "mpi/named_handles.h"
#include "runtime/abi_registry.h"

namespace troupe::mpi {

template <typename Handle>
std::uintptr_t number_of(Handle handle) {
  if constexpr (std::is_pointer_v<Handle>) {
    return reinterpret_cast<std::uintptr_t>(handle);
  } else {
    return static_cast<std::uint32_t>(handle);
  }
}

template <typename Handle>
Handle handle_from(std::uintptr_t number) {
  if constexpr (std::is_pointer_v<Handle>) {
    return reinterpret_cast<Handle>(number);
  } else {
    return static_cast<Handle>(number);
  }
}

// A hash table from numbers to what they mean, for the look-ups that every message makes.
template <typename Meaning, auto hash_of = Abi::hash_of>
class PredefinedTable {
 public:
  PredefinedTable(std::initializer_list<std::pair<std::uintptr_t, Meaning>> handles) {
    for (const auto& [number, meaning] : handles) {
      std::uint8_t position = hash_of(number);
      while (entries_[position].meaning) ++position;
      entries_[position] = {number, meaning};
    }
  }

  const std::optional<Meaning>& find(std::uintptr_t number) const {
    std::uint8_t position = hash_of(number);
    if (entries_[position].number == number) [[likely]]
      return entries_[position].meaning;
    while (entries_[position].meaning && entries_[position].number != number) ++position;
    return entries_[position].meaning;
  }

 private:
  struct Entry {
    std::uintptr_t number = 0;
    std::optional<Meaning> meaning;
  };
  std::array<Entry, 256> entries_{};
};

// These hold only this ABI's handles.
[[gnu::visibility("hidden")]] extern const PredefinedTable<Element> predefined_datatypes;
[[gnu::visibility("hidden")]] extern const PredefinedTable<ReduceOp> predefined_operations;
[[gnu::visibility("hidden")]] extern const AbiHandles& own_handles;

// This ABI's number for a foreign handle. Any other number comes back as it is.
[[gnu::noinline]] std::uintptr_t own_number(Object::Kind kind, std::uintptr_t number);

// Whether a handle is the one of that name in TROUPE_NAMED_HANDLES, in any ABI.
#define TROUPE_IS(handle, name) is_named(handle, name, kind_of::handle_##name)

namespace kind_of {
// NOLINTBEGIN(readability-identifier-naming)
#define TROUPE_KIND(kind, name) inline constexpr auto handle_##name = Object::Kind::kind;
TROUPE_NAMED_HANDLES(TROUPE_KIND)
#undef TROUPE_KIND
// NOLINTEND(readability-identifier-naming)
}  // namespace kind_of

[[gnu::cold, gnu::pure, gnu::noinline]] bool is_foreign_twin(Object::Kind kind,
                                                             std::uintptr_t number,
                                                             std::uintptr_t own) noexcept;

template <typename Handle>
bool is_named(Handle handle, std::type_identity_t<Handle> own, Object::Kind kind) {
  return handle == own ||
         (!own_handles.is_alone() && is_foreign_twin(kind, number_of(handle), number_of(own)));
}

// Each takes a handle of any ABI, and gives this ABI's. An invalid handle stays invalid, for the
// call that uses it to refuse.
int to_fortran_integer(Object::Kind kind, std::uintptr_t number);
std::uintptr_t from_fortran_integer(Object::Kind kind, int integer);

}  // namespace troupe::mpi
