#include "mpi/predefined_handles.h"

#include <algorithm>

#include "runtime/handle_table.h"

namespace troupe::mpi {
namespace {

const AbiHandles& register_own_handles() {
  auto* handles = new AbiHandles;  // Never freed: MPI may be called while the process exits.
  const auto add = [&](Object::Kind kind, std::uintptr_t number) {
    handles->add(kind, {number, Abi::fortran_integer_of(number)});
  };
#define TROUPE_ADD_NAMED(kind, name) add(Object::Kind::kind, number_of(name));
#define TROUPE_ADD_DATATYPE(name, mpi_name, ...) add(Object::Kind::datatype, number_of(mpi_name));
#define TROUPE_ADD_OPERATION(name, mpi_name) add(Object::Kind::operation, number_of(mpi_name));
  TROUPE_NAMED_HANDLES(TROUPE_ADD_NAMED)
  TROUPE_ELEMENTS(TROUPE_ADD_DATATYPE)
  TROUPE_OPERATIONS(TROUPE_ADD_OPERATION)
  handles->join_registry();
  return *handles;
}

// This ABI's entry for the handle whose `field` has that value in any ABI, or null. This ABI is
// searched first, so its own meaning wins if two ABIs use one value.
template <typename Value>
const AbiHandles::Handle* find_in_any_abi(Object::Kind kind, Value AbiHandles::Handle::* field,
                                          Value value) {
  const AbiHandles* each = &own_handles;
  do {
    const auto& handles = each->of(kind);
    const auto found = std::ranges::find(handles, value, field);
    if (found != handles.end()) return own_handles.of(kind).data() + (found - handles.begin());
    each = each->next();
  } while (each != &own_handles);
  return nullptr;
}

const AbiHandles::Handle* find_by_number(Object::Kind kind, std::uintptr_t number) {
  number = without_sign_extension(number);
  if (is_made_handle(number)) return nullptr;
  return find_in_any_abi(kind, &AbiHandles::Handle::number, number);
}

std::uint8_t low_byte_of(std::uintptr_t number) { return static_cast<std::uint8_t>(number); }

// A Fortran send converts its datatype, and there are too many of those to search a list.
#define TROUPE_BY_INTEGER(name, mpi_name, ...) \
  {number_of(Abi::fortran_integer_of(number_of(mpi_name))), number_of(mpi_name)},
const PredefinedTable<std::uintptr_t, low_byte_of> datatypes_by_fortran_integer{
    TROUPE_ELEMENTS(TROUPE_BY_INTEGER)};

}  // namespace

const AbiHandles& own_handles = register_own_handles();

#define TROUPE_DATATYPE(name, mpi_name, ...) {number_of(mpi_name), Element::name},
const PredefinedTable<Element> predefined_datatypes{TROUPE_ELEMENTS(TROUPE_DATATYPE)};

#define TROUPE_OPERATION(name, mpi_name) {number_of(mpi_name), ReduceOp::name},
const PredefinedTable<ReduceOp> predefined_operations{TROUPE_OPERATIONS(TROUPE_OPERATION)};

std::uintptr_t own_number(Object::Kind kind, std::uintptr_t number) {
  const AbiHandles::Handle* own = find_by_number(kind, number);
  return own != nullptr ? own->number : number;
}

bool is_foreign_twin(Object::Kind kind, std::uintptr_t number, std::uintptr_t own) noexcept {
  std::size_t position = 0;
  while (own_handles.of(kind)[position].number != own) ++position;
  for (const AbiHandles* each = own_handles.next(); each != &own_handles; each = each->next()) {
    if (each->of(kind)[position].number == number) return true;
  }
  return false;
}

int to_fortran_integer(Object::Kind kind, std::uintptr_t number) {
  const AbiHandles::Handle* own = find_by_number(kind, number);
  return own != nullptr ? own->fortran_integer : static_cast<int>(number);
}

std::uintptr_t from_fortran_integer(Object::Kind kind, int integer) {
  const std::uintptr_t number = number_of(integer);
  if (is_made_handle(number)) return number;
  if (kind == Object::Kind::datatype) {
    if (const auto own = datatypes_by_fortran_integer.find(number)) return *own;
  }
  const auto* own = find_in_any_abi(kind, &AbiHandles::Handle::fortran_integer, integer);
  return own != nullptr ? own->number : number;
}

}  // namespace troupe::mpi
