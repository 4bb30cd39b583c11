#pragma once

#include <functional>
#include <limits>
#include <numeric>
#include <string>

#include "collectives/team.h"
#include "data/datatype.h"

namespace troupe::collectives {

// What the ranks of a collective call must agree on. It is hashed into the header of every message,
// and recorded in words so that a mismatch can be reported.
struct CallSignature {
  static constexpr int no_root = -1;
  static constexpr std::uint64_t unequal = std::numeric_limits<std::uint64_t>::max();
  static constexpr unsigned no_op = 0;
  static constexpr unsigned user_op = 1;  // All of the program's own count as the same.
  static constexpr unsigned first_predefined_op = 2;

  // Every rank has this much data, or a block of this size.
  void set_data(std::size_t count, const Datatype& datatype) {
    bytes = count * datatype.size();
    type = datatype.code();
    element = datatype.element();
  }
  // Ranks have counts of their own, which each pair compares when a message arrives.
  void set_type(const Datatype& datatype) {
    set_data(1, datatype);
    forget_count();
  }
  void forget_count() { bytes = unequal; }
  // For data that is described by more than a count and a type, such as an array with a shape.
  // `words` is called at most once, when the call is signed.
  void set_described_data(std::uint64_t hash, const std::function<std::string()>& words) {
    bytes = hash >> 8;
    type = static_cast<TypeCode>(hash);
    describe = &words;
  }
  // Blocks may travel together, and then no message's size shows that two ranks cut them otherwise.
  void add_block_starts(std::span<const std::size_t> starts) {
    call += std::accumulate(starts.begin(), starts.end(), std::uint64_t{0}, hash_together) >> 32;
  }
  void set_op(std::optional<ReduceOp> predefined) {
    // Characters match any type when they are moved, but are numbers when they are reduced.
    if (element && element != Element::byte && type == any_type)
      type = TypeSignature(element == Element::c_unsigned_char ? Element::uint8 : Element::int8)
                 .code();
    op = predefined ? static_cast<unsigned>(*predefined) + first_predefined_op : user_op;
  }

  // `entry` gets a copy, so that this one can stay in registers.
  [[gnu::always_inline]] void sign(Team& team) const {
    team.sign(signature_of(call, root, op, bytes, type), name,
              [this] { return CallSignature(*this).entry(); });
    if (Tracer* tracer = team.engine().tracer.get();
        tracer != nullptr && bytes != unequal && describe == nullptr) [[unlikely]]
      tracer->declare(bytes);
  }

  const char* name = nullptr;  // As the program knows the call, such as "MPI_Ibcast".
  std::uint64_t call = 0;      // From `number_for`. Calls that may match each other have the same.
  int root = no_root;
  unsigned op = no_op;
  std::uint64_t bytes = unequal;
  TypeCode type = any_type;
  std::optional<Element> element;
  const std::function<std::string()>* describe = nullptr;

 private:
  [[gnu::noinline]] CollectiveHistory::Entry entry() const {
    CollectiveHistory::Entry made{.call = name, .element = element};
    if (op == user_op) made.operation = "an operation of its own";
    if (op > user_op) made.operation = name_of(static_cast<ReduceOp>(op - first_predefined_op));
    if (root != no_root) made.root = root;
    if (describe != nullptr) {
      made.data = (*describe)();
    } else if (bytes != unequal) {
      made.bytes = bytes;
    }
    return made;
  }
};

}  // namespace troupe::collectives
