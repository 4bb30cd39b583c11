// Making datatypes.
#include <limits>

#include "data/arrays.h"
#include "mpi/array_constants.h"
#include "mpi/entry.h"

namespace troupe::mpi {
namespace {

using Builder = Datatype::Builder;

// Checks a constructor's arguments, and writes them down for MPI_Type_get_contents as it goes.
class Recorder {
 public:
  // The large-count forms record all counts and addresses as large counts.
  Recorder(const Call& call, Combiner combiner)
      : is_large_(std::string_view(call.name()).ends_with("_c")) {
    recipe_.combiner = combiner;
  }

  int integer(int value) { return recipe_.integers.emplace_back(value); }
  int constant(int value) {
    const auto* known = std::ranges::find(array_constants, value);
    if (known != array_constants.end())
      recipe_.constants.emplace_back(recipe_.integers.size(),
                                     static_cast<std::size_t>(known - array_constants.begin()));
    return integer(value);
  }
  Count number(Count value) {
    return is_large_ ? recipe_.large_counts.emplace_back(value) : integer(static_cast<int>(value));
  }
  Count address(Count value) {
    return (is_large_ ? recipe_.large_counts : recipe_.addresses).emplace_back(value);
  }
  std::size_t count(Count value, const char* noun = "count") {
    return to_count(number(value), noun);
  }
  const Datatype& type(MPI_Datatype handle) {
    return *recipe_.types.emplace_back(to_datatype(handle));
  }

  // Records each of an array with one of the above.
  void each(auto record, const Integers& values, Count count, const char* noun) {
    values.require(count, noun);
    for (Count index = 0; index < count; ++index) record(values[index]);
  }
  void numbers(const Integers& values, Count count, const char* noun) {
    each([&](Count value) { number(value); }, values, count, noun);
  }
  void integers(const int* values, int count, const char* noun) {
    each([&](Count value) { integer(static_cast<int>(value)); }, values, count, noun);
  }
  void displacements(const Integers& values, Count count, bool are_bytes) {
    each([&](Count value) { are_bytes ? address(value) : number(value); }, values, count,
         "displacements");
  }

  UserDatatype& give(Datatype type, MPI_Datatype* handle) {
    MPI_Datatype& result = output(handle, "new datatype");
    const auto made = make<UserDatatype>(std::move(type), std::move(recipe_));
    result = publish(*made);
    return *made;
  }

 private:
  bool is_large_;
  UserDatatype::Recipe recipe_;
};

void contiguous(Call& call, Count count, MPI_Datatype old, MPI_Datatype* handle) {
  Recorder record(call, Combiner::contiguous);
  record.give(Builder().add(0, record.count(count), record.type(old)).build(), handle);
}

template <bool in_bytes>
void vector(Call& call, Count count, Count length, Count stride, MPI_Datatype old,
            MPI_Datatype* handle) {
  Recorder record(call, in_bytes ? Combiner::byte_vector : Combiner::vector);
  const Datatype& item = record.type(old);
  const std::size_t blocks = record.count(count);
  const Datatype block = Builder().add(0, record.count(length, "block length"), item).build();
  const Count step =
      in_bytes ? record.address(stride) : checked_product(record.number(stride), item.extent());
  record.give(Builder().add(0, blocks, step, block).build(), handle);
}

Datatype blocks_of(const Datatype& item, Count count, auto length_of, const Integers& displacements,
                   bool in_bytes) {
  Builder builder;
  for (Count block = 0; block < count; ++block) {
    builder.add(checked_product(displacements[block], in_bytes ? 1 : item.extent()),
                to_count(length_of(block), "block length"), item);
  }
  return builder.build();
}

template <bool in_bytes>
void indexed(Call& call, Count count, Integers lengths, Integers displacements, MPI_Datatype old,
             MPI_Datatype* handle) {
  Recorder record(call, in_bytes ? Combiner::byte_indexed : Combiner::indexed);
  record.count(count);
  record.numbers(lengths, count, "block lengths");
  record.displacements(displacements, count, in_bytes);
  record.give(blocks_of(
                  record.type(old), count, [&](Count block) { return lengths[block]; },
                  displacements, in_bytes),
              handle);
}

template <bool in_bytes>
void indexed_block(Call& call, Count count, Count length, Integers displacements, MPI_Datatype old,
                   MPI_Datatype* handle) {
  Recorder record(call, in_bytes ? Combiner::byte_indexed_block : Combiner::indexed_block);
  record.count(count);
  record.count(length, "block length");
  record.displacements(displacements, count, in_bytes);
  record.give(blocks_of(
                  record.type(old), count, [&](Count /*block*/) { return length; }, displacements,
                  in_bytes),
              handle);
}

void structure(Call& call, Count count, Integers lengths, Integers displacements,
               const MPI_Datatype* types, MPI_Datatype* handle) {
  Recorder record(call, Combiner::structure);
  record.count(count);
  record.numbers(lengths, count, "block lengths");
  record.displacements(displacements, count, true);
  Builder builder;
  for (Count block = 0; MPI_Datatype type : to_array(types, count, "datatypes")) {
    builder.add(displacements[block], to_count(lengths[block], "block length"), record.type(type));
    ++block;
  }
  record.give(builder.build_struct(), handle);
}

void resized(Call& call, MPI_Datatype old, Count lower_bound, Count extent, MPI_Datatype* handle) {
  Recorder record(call, Combiner::resized);
  record.address(lower_bound);
  record.give(record.type(old).resized(lower_bound, record.address(extent)), handle);
}

void duplicate(Call& call, MPI_Datatype old, MPI_Datatype* handle) {
  Recorder record(call, Combiner::duplicate);
  UserDatatype& original = to_datatype(old);
  UserDatatype& copy = record.give(record.type(old), handle);
  copy.is_committed = original.is_committed;
  try {
    original.attributes.copy_to(copy.attributes, original);
  } catch (const Error&) {
    *handle = MPI_DATATYPE_NULL;
    copy.attributes.clear(copy);
    call.process.handles.release(copy);
    throw;
  }
}

void give_slice(Recorder& record, std::vector<Slicing> slicings, int order, MPI_Datatype old,
                MPI_Datatype* handle) {
  if (record.constant(order) != MPI_ORDER_C && order != MPI_ORDER_FORTRAN) {
    fail(ErrorClass::argument, "the order is {}, but must be MPI_ORDER_C or MPI_ORDER_FORTRAN",
         order);
  }
  if (order == MPI_ORDER_C) std::ranges::reverse(slicings);
  record.give(slice_of_array(record.type(old), slicings), handle).recipe.slicings =
      std::move(slicings);
}

int to_dimension_count(int count) {
  if (count < 1)
    fail(ErrorClass::argument, "the number of dimensions is {}, but must be 1 or more", count);
  return count;
}

void subarray(Call& call, int dimensions, Integers sizes, Integers lengths, Integers starts,
              int order, MPI_Datatype old, MPI_Datatype* handle) {
  Recorder record(call, Combiner::subarray);
  record.integer(to_dimension_count(dimensions));
  record.numbers(sizes, dimensions, "sizes");
  record.numbers(lengths, dimensions, "subsizes");
  record.numbers(starts, dimensions, "starts");
  std::vector<Slicing> slicings;
  for (int index = 0; index < dimensions; ++index) {
    const Slicing& slicing =
        slicings.emplace_back(Slicing{sizes[index], starts[index], lengths[index]});
    if (slicing.start < 0 || slicing.block_length < 0 || slicing.size < 0 ||
        slicing.block_length > slicing.size - slicing.start) {
      fail(ErrorClass::argument,
           "dimension {} takes {} from index {}, but must lie within its size of {}", index,
           slicing.block_length, slicing.start, slicing.size);
    }
  }
  give_slice(record, std::move(slicings), order, old, handle);
}

// What the process at `position` of `processes` gets of one dimension.
Slicing share_of(Count size, int distribution, int argument, int processes, int position) {
  const bool is_default = argument == MPI_DISTRIBUTE_DFLT_DARG;
  if (size < 0) fail(ErrorClass::argument, "a global size is {}, but must be 0 or more", size);
  if (distribution == MPI_DISTRIBUTE_NONE) return {size, 0, size};
  const Count fewest =
      distribution == MPI_DISTRIBUTE_BLOCK ? (size + processes - 1) / processes : 1;
  const Count length = is_default ? fewest : argument;
  if (length < fewest)
    fail(ErrorClass::argument, "a distribution's argument is {}, but must be at least {}", argument,
         fewest);
  if (distribution == MPI_DISTRIBUTE_BLOCK) return {size, position * length, length};
  if (distribution == MPI_DISTRIBUTE_CYCLIC)
    return {size, position * length, length, processes * length};
  fail(ErrorClass::argument,
       "a distribution is {}, but must be MPI_DISTRIBUTE_BLOCK, _CYCLIC or _NONE", distribution);
}

void distributed_array(Call& call, int size, int rank, int dimensions, Integers sizes,
                       const int* distributions, const int* arguments, const int* grid_sizes,
                       int order, MPI_Datatype old, MPI_Datatype* handle) {
  Recorder record(call, Combiner::distributed_array);
  to_index(rank, to_count(record.integer(size), "size"), ErrorClass::rank, "rank");
  record.integer(rank);
  record.integer(to_dimension_count(dimensions));
  record.numbers(sizes, dimensions, "sizes");
  for (const int each : to_array(distributions, dimensions, "distributions")) record.constant(each);
  for (const int each : to_array(arguments, dimensions, "distributions' arguments"))
    each == MPI_DISTRIBUTE_DFLT_DARG ? record.constant(each) : record.integer(each);
  record.integers(grid_sizes, dimensions, "process counts");

  const Grid grid{.sizes = {grid_sizes, grid_sizes + dimensions}};
  Count processes = 1;
  for (const int count : grid.sizes) processes = checked_product(processes, std::max(count, 0));
  if (processes != size)
    fail(ErrorClass::argument, "the process grid holds {}, but must hold the size of {}", processes,
         size);
  std::vector<Slicing> slicings;
  for (int index = 0; const int position : grid.coordinates_of(rank)) {
    slicings.push_back(share_of(sizes[index], distributions[index], arguments[index],
                                grid_sizes[index], position));
    ++index;
  }
  give_slice(record, std::move(slicings), order, old, handle);
}

// The smallest of gfortran's kinds with that many decimal digits and that decimal range.
void give_fortran_type(Call& call, Combiner combiner, int digits, int range, MPI_Datatype* handle) {
  struct Kind {
    Combiner combiner;
    int digits;
    int range;
    Element element;
  };
  using enum Combiner;
  using enum Element;
  constexpr bool has_kind_10 = std::numeric_limits<long double>::digits == 64;  // Only on x86.
  constexpr Element real10 = has_kind_10 ? c_long_double : real16;
  constexpr Element complex20 = has_kind_10 ? c_long_double_complex : complex32;
  constexpr std::array<Kind, 13> kinds{{{fortran_integer, 0, 2, integer1},
                                        {fortran_integer, 0, 4, integer2},
                                        {fortran_integer, 0, 9, integer4},
                                        {fortran_integer, 0, 18, integer8},
                                        {fortran_integer, 0, 38, integer16},
                                        {fortran_real, 6, 37, real4},
                                        {fortran_real, 15, 307, real8},
                                        {fortran_real, 18, 4931, real10},
                                        {fortran_real, 33, 4931, real16},
                                        {fortran_complex, 6, 37, complex8},
                                        {fortran_complex, 15, 307, complex16},
                                        {fortran_complex, 18, 4931, complex20},
                                        {fortran_complex, 33, 4931, complex32}}};
  const auto* kind = std::ranges::find_if(kinds, [&](const Kind& candidate) {
    return candidate.combiner == combiner && digits <= candidate.digits && range <= candidate.range;
  });
  if (kind == kinds.end() || (digits == MPI_UNDEFINED && range == MPI_UNDEFINED)) {
    fail(ErrorClass::argument, "no Fortran kind has a precision of {} and a range of {}", digits,
         range);
  }
  Reference<UserDatatype>& known = call.process.fortran_types[{combiner, digits, range}];
  if (!known) {
    UserDatatype::Recipe recipe{
        combiner, combiner == fortran_integer ? std::vector{range} : std::vector{digits, range}};
    known = make<UserDatatype>(Datatype(kind->element), std::move(recipe));
    known->is_permanent = known->is_committed = true;
  }
  output(handle, "new datatype") = publish(*known);
}

template <Combiner combiner>
void fortran_floating(Call& call, int digits, int range, MPI_Datatype* handle) {
  give_fortran_type(call, combiner, digits, range, handle);
}

void fortran_integer(Call& call, int range, MPI_Datatype* handle) {
  give_fortran_type(call, Combiner::fortran_integer, 0, range, handle);
}

}  // namespace

TROUPE_ENTRY_AND_LARGE(MPI_Type_contiguous, 3, contiguous);
TROUPE_ENTRY_AND_LARGE(MPI_Type_vector, 5, vector<false>);
TROUPE_ENTRY_AND_LARGE(MPI_Type_create_hvector, 5, vector<true>);
TROUPE_ENTRY_AND_LARGE(MPI_Type_indexed, 5, indexed<false>);
TROUPE_ENTRY_AND_LARGE(MPI_Type_create_hindexed, 5, indexed<true>);
TROUPE_ENTRY_AND_LARGE(MPI_Type_create_indexed_block, 5, indexed_block<false>);
TROUPE_ENTRY_AND_LARGE(MPI_Type_create_hindexed_block, 5, indexed_block<true>);
TROUPE_ENTRY_AND_LARGE(MPI_Type_create_struct, 5, structure);
TROUPE_ENTRY_AND_LARGE(MPI_Type_create_resized, 4, resized);
TROUPE_ENTRY_AND_LARGE(MPI_Type_create_subarray, 7, subarray);
TROUPE_ENTRY_AND_LARGE(MPI_Type_create_darray, 10, distributed_array);
TROUPE_ENTRY(MPI_Type_dup, 2, duplicate);
TROUPE_ENTRY(MPI_Type_create_f90_integer, 2, fortran_integer);
TROUPE_ENTRY(MPI_Type_create_f90_real, 3, fortran_floating<Combiner::fortran_real>);
TROUPE_ENTRY(MPI_Type_create_f90_complex, 3, fortran_floating<Combiner::fortran_complex>);

}  // namespace troupe::mpi
