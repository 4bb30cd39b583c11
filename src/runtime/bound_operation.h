// Runs a user-defined reduction (MPI_Op_create) on the packed bytes that collectives work with.
#pragma once

#include "data/reduction.h"
#include "runtime/objects.h"

namespace troupe {

// A user-defined operation together with a datatype. The program's function expects its operands
// laid out as the datatype says, and overwrites one, so this unpacks and copies them as needed.
class BoundOperation final : public ObjectOf<Object::Kind::operation>, public CustomReduceOp {
 public:
  BoundOperation(UserOperation& operation, UserDatatype& type)
      : operation_(operation), type_(type) {}

  Reduction reduction() const {
    return {.custom = this,
            .element_bytes = std::max<std::size_t>(type_->size(), 1),
            .is_commutative = operation_->is_commutative};
  }

  void apply(const std::byte* left, const std::byte* right, std::byte* result,
             std::size_t bytes) const override;

 private:
  Reference<UserOperation> operation_;
  Reference<UserDatatype> type_;
};

}  // namespace troupe
