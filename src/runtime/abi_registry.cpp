#include "runtime/abi_registry.h"

namespace troupe {

void AbiHandles::join_registry() {
  static AbiHandles* const first = this;
  // In this order the ring is never open, so other threads may go on reading it.
  next_ = first->next();
  first->next_ = this;
}

}  // namespace troupe
