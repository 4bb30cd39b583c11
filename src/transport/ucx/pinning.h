// Verbs move a large payload straight between the program's buffers, which must be pinned in memory
// (registered) for that. The kernel refuses to pin a read-only mapping, a writable mapping of most
// files, or more than `ulimit -l`, and UCX then fails the connection or aborts. So each buffer is
// pinned here first, which UCX's registration cache makes cheap, and one that cannot be is copied
// instead.
#pragma once

#include <memory>
#include <optional>
#include <span>
#include <string>

#include "transport/ucx/library.h"

namespace troupe::ucx {

// Raises this process's limit on locked memory as far as it may, and says what is wrong if that is
// too little for UCX's own buffers.
std::optional<std::string> make_room_for_locked_memory();
// How many bytes the transfers in progress may keep pinned. UCX's registration cache may keep as
// many again. Nothing if locked memory has no limit.
std::optional<std::size_t> pinning_budget();

class Pinner {
 public:
  struct Unpin {
    Pinner* pinner;
    std::size_t bytes;
    void operator()(ucp_mem_h memory) const;
  };
  using Pin = std::unique_ptr<ucp_mem, Unpin>;

  Pinner(const Library& library, ucp_context_h context);
  Pinner(const Pinner&) = delete;
  Pinner& operator=(const Pinner&) = delete;
  ~Pinner();

  // Null if the bytes cannot be pinned, or are too few to be worth it.
  Pin pin(std::span<const std::byte> bytes);
  // UCX copies this datatype piece by piece through its own buffers. Its one element is a
  // `std::span<std::byte>`, which must not move or change until the transfer ends.
  ucp_datatype_t copied_span() const { return copied_span_; }

 private:
  const Library& library_;
  ucp_context_h context_;
  ucp_datatype_t copied_span_ = 0;
  std::size_t bytes_left_;
};

}  // namespace troupe::ucx
