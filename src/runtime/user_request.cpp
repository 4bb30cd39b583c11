#include "runtime/user_request.h"

#include "base/error.h"

namespace troupe {

std::exception_ptr truncation_of(const ReceiveRequest& receive) {
  return std::make_exception_ptr(
      Error(ErrorClass::truncate,
            fmt::format("the message from rank {} with tag {} has {} bytes, but the receive buffer "
                        "holds {}; pass a larger count, or use MPI_Probe to learn the size",
                        receive.matched.source, receive.matched.tag, receive.sent_bytes,
                        receive.received_bytes())));
}

}  // namespace troupe
