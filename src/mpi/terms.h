#pragma once

#include <limits>
#include <numeric>

#include "collectives/team.h"
#include "data/datatype.h"

namespace troupe::mpi {

// What the ranks of a collective call must agree on.
struct Terms {
  static constexpr int no_root = -1;
  static constexpr std::uint64_t unequal = std::numeric_limits<std::uint64_t>::max();
  static constexpr unsigned no_operation = 0;
  static constexpr unsigned own_operation = 1;  // The program's all count as one.
  static constexpr unsigned first_predefined_operation = 2;

  // Every rank has that much: the data, or a block of it.
  void take_data(std::size_t count, const Datatype& datatype) {
    bytes = count * datatype.size();
    type = datatype.code();
    element = datatype.element();
  }
  // Ranks have counts of their own, which are compared for each pair.
  void take_type(const Datatype& datatype) {
    take_data(1, datatype);
    forget_count();
  }
  // Data may be cut up differently on two ranks and yet go as a whole, so that no size would show
  // it.
  void take_cuts(std::span<const std::size_t> starts) {
    call += std::accumulate(starts.begin(), starts.end(), std::uint64_t{0}, hash_together) >> 32;
  }
  void forget_count() { bytes = unequal; }
  void take_operation(std::optional<Operation> predefined) {
    // Characters that are reduced are numbers.
    if (element && element != Element::byte && type == any_type)
      type = TypeSignature(element == Element::c_unsigned_char ? Element::uint8 : Element::int8)
                 .code();
    operation = predefined ? static_cast<unsigned>(*predefined) + first_predefined_operation
                           : own_operation;
  }

  [[gnu::always_inline]] void sign(collectives::Team& team, const char* name) const {
    team.sign(signature_of(call, root, operation, bytes, type), name,
              [this, name] { return entry(name); });
    if (Tracer* tracer = team.engine().tracer.get(); tracer != nullptr && bytes != unequal)
        [[unlikely]]
      tracer->declare(bytes);
  }

  std::uint64_t call = 0;
  int root = no_root;
  unsigned operation = no_operation;
  std::uint64_t bytes = unequal;
  TypeCode type = any_type;
  std::optional<Element> element;

 private:
  [[gnu::noinline]] Ledger::Entry entry(const char* name) const {
    Ledger::Entry made{.call = name, .element = element};
    if (operation == own_operation) made.operation = "an operation of its own";
    if (operation > own_operation)
      made.operation = name_of(static_cast<Operation>(operation - first_predefined_operation));
    if (root != no_root) made.root = root;
    if (bytes != unequal) made.bytes = bytes;
    return made;
  }
};

// The number of a collective, which is the same in all its forms.
struct Named {
  consteval Named(const char* name) : number(number_for(name)) {}
  std::uint64_t number;
};

}  // namespace troupe::mpi
