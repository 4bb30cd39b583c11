// Asking about datatypes and addresses, and committing and freeing datatypes.
#include "mpi/array_constants.h"
#include "mpi/entry.h"

namespace troupe::mpi {
namespace {

template <typename Integer>
void type_size(Call& /*call*/, MPI_Datatype type, Integer* bytes) {
  output(bytes, "size") = or_undefined<Integer>(to_datatype(type).size());
}

template <Bounds (Datatype::*which)() const>
void extent(Call& /*call*/, MPI_Datatype type, Count* lower_bound, Count* bytes) {
  const Bounds bounds = (to_datatype(type).*which)();
  output(lower_bound, "lower bound") = bounds.lower;
  output(bytes, "extent") = bounds.extent();
}

void commit(Call& /*call*/, const MPI_Datatype* handle) {
  to_datatype(output(handle, "datatype")).is_committed = true;
}

void free_type(Call& call, MPI_Datatype* handle) {
  UserDatatype& type = to_datatype(output(handle, "datatype"));
  if (type.is_permanent)
    fail(ErrorClass::type,
         "the datatype is predefined, but only those that the program made can be freed");
  if (call.process.handles.is_last_use(type)) type.attributes.clear(type);
  call.process.handles.release(type);
  *handle = MPI_DATATYPE_NULL;
}

template <typename Integer>
void large_envelope(Call& /*call*/, MPI_Datatype type, Integer* integers, Integer* addresses,
                    Integer* large_counts, Integer* types, int* combiner) {
#define TROUPE_COMBINER_VALUE(name, mpi_name) int{mpi_name},
  constexpr std::array combiners{TROUPE_COMBINERS(TROUPE_COMBINER_VALUE)};
  const UserDatatype::Recipe& recipe = to_datatype(type).recipe;
  output(integers, "count") = or_undefined<Integer>(recipe.integers.size());
  output(addresses, "count") = or_undefined<Integer>(recipe.addresses.size());
  output(large_counts, "count") = or_undefined<Integer>(recipe.large_counts.size());
  output(types, "count") = or_undefined<Integer>(recipe.types.size());
  output(combiner, "combiner") = combiners.at(static_cast<std::size_t>(recipe.combiner));
}

void large_contents(Call& /*call*/, MPI_Datatype type, Count integer_room, Count address_room,
                    Count large_count_room, Count type_room, int* integers, MPI_Aint* addresses,
                    Count* large_counts, MPI_Datatype* types) {
  const UserDatatype::Recipe& recipe = to_datatype(type).recipe;
  if (recipe.combiner == Combiner::named)
    fail(ErrorClass::type, "the datatype is predefined, and so has no contents");
  if (integer_room < std::ssize(recipe.integers) || address_room < std::ssize(recipe.addresses) ||
      large_count_room < std::ssize(recipe.large_counts) || type_room < std::ssize(recipe.types)) {
    fail(ErrorClass::argument, "an array is too short; MPI_Type_get_envelope gives their lengths");
  }
  write_array(recipe.integers, integers, integer_room, "integers");
  for (const auto& [index, constant] : recipe.constants)
    integers[index] = array_constants.at(constant);
  write_array(recipe.addresses, addresses, address_room, "addresses");
  write_array(recipe.large_counts, large_counts, large_count_room, "large counts");
  std::ranges::transform(recipe.types,
                         to_array(types, std::ssize(recipe.types), "datatypes").begin(),
                         [](const auto& part) { return publish(*part); });
}

void require_small(MPI_Datatype type) {
  if (!to_datatype(type).recipe.large_counts.empty()) {
    fail(ErrorClass::type,
         "the datatype was made with large counts; use the _c form of this function");
  }
}

void envelope(Call& call, MPI_Datatype type, int* integers, int* addresses, int* types,
              int* combiner) {
  require_small(type);
  int none = 0;
  large_envelope(call, type, integers, addresses, &none, types, combiner);
}

void contents(Call& call, MPI_Datatype type, int integer_room, int address_room, int type_room,
              int* integers, MPI_Aint* addresses, MPI_Datatype* types) {
  require_small(type);
  large_contents(call, type, integer_room, address_room, 0, type_room, integers, addresses, nullptr,
                 types);
}

void match_size(Call& /*call*/, int type_class, int bytes, MPI_Datatype* handle) {
  using enum Element;
  std::vector<Element> candidates;
  if (type_class == MPI_TYPECLASS_INTEGER) {
    candidates = {integer1, integer2, integer4, integer8, integer16};
  } else if (type_class == MPI_TYPECLASS_REAL) {
    candidates = {real2, real4, real8, real16};
  } else if (type_class == MPI_TYPECLASS_COMPLEX) {
    candidates = {complex4, complex8, complex16, complex32};
  } else if (type_class == Abi::logical_type_class) {
    candidates = {logical1, logical2, logical4, logical8, logical16};
  }
  const auto found = std::ranges::find(candidates, static_cast<std::size_t>(bytes),
                                       [](Element element) { return facts_of(element).bytes; });
  if (found == candidates.end())
    fail(ErrorClass::argument, "there is no datatype of class {} with {} bytes", type_class, bytes);
  output(handle, "datatype") = handle_of(*found);
}

// Only the pairs that have names.
void value_and_index(Call& call, MPI_Datatype value, MPI_Datatype index, MPI_Datatype* handle) {
  const UserDatatype* value_type = &to_datatype(value);
  const UserDatatype* index_type = &to_datatype(index);
  output(handle, "datatype") = MPI_DATATYPE_NULL;
  for (std::size_t number = 0; number < element_count; ++number) {
    const auto element = static_cast<Element>(number);
    const ElementFacts& facts = facts_of(element);
    if (facts.is_pair() && &call.process.datatype(facts.value) == value_type &&
        &call.process.datatype(facts.location) == index_type)
      *handle = handle_of(element);
  }
}

void address_of(Call& /*call*/, const void* location, MPI_Aint* address) {
  output(address, "address") = reinterpret_cast<MPI_Aint>(location);
}

}  // namespace

TROUPE_ENTRY_AND_LARGE(MPI_Type_size, 2, type_size);
TROUPE_ENTRY(MPI_Type_size_x, 2, type_size);
TROUPE_ENTRY_AND_LARGE(MPI_Type_get_extent, 3, extent<&Datatype::bounds>);
TROUPE_ENTRY(MPI_Type_get_extent_x, 3, extent<&Datatype::bounds>);
TROUPE_ENTRY_AND_LARGE(MPI_Type_get_true_extent, 3, extent<&Datatype::true_bounds>);
TROUPE_ENTRY(MPI_Type_get_true_extent_x, 3, extent<&Datatype::true_bounds>);
TROUPE_ENTRY(MPI_Type_commit, 1, commit);
TROUPE_ENTRY(MPI_Type_free, 1, free_type);
TROUPE_ENTRY(MPI_Type_get_envelope, 5, envelope);
TROUPE_ENTRY(MPI_Type_get_envelope_c, 6, large_envelope);
TROUPE_ENTRY(MPI_Type_get_contents, 7, contents);
TROUPE_ENTRY(MPI_Type_get_contents_c, 9, large_contents);
TROUPE_ENTRY(MPI_Type_match_size, 3, match_size);
TROUPE_ENTRY(MPI_Type_get_value_index, 3, value_and_index);
TROUPE_ENTRY(MPI_Get_address, 2, address_of);

TROUPE_DEFINE(MPI_Aint_add, MPI_Aint)(MPI_Aint base, MPI_Aint disp) {
  return static_cast<MPI_Aint>(static_cast<std::uintptr_t>(base) +
                               static_cast<std::uintptr_t>(disp));
}

TROUPE_DEFINE(MPI_Aint_diff, MPI_Aint)(MPI_Aint addr1, MPI_Aint addr2) {
  return static_cast<MPI_Aint>(static_cast<std::uintptr_t>(addr1) -
                               static_cast<std::uintptr_t>(addr2));
}

}  // namespace troupe::mpi
