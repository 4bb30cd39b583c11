// Reading another process's private memory by *cross-memory attach*: process_vm_readv.
//
// The kernel allows that only where it would allow ptrace. Yama, a seccomp filter, a process that
// is not dumpable and a process in another pid namespace can each forbid it.
#pragma once

#include <sys/types.h>
#include <sys/uio.h>

#include <cstdint>
#include <span>

#include "base/system.h"
#include "data/buffer.h"

namespace troupe::shm {

// Whether this process can make the call at all. It is not harmed by a filter that kills for it.
bool may_call_process_vm_readv();

// The memory of the process that made a Unix socket's other end. Once that has exited, its pid may
// be another's, so whatever is read must be checked against something that only the first had.
class PeerMemory {
 public:
  explicit PeerMemory(const Descriptor& connection) : pid_(pid_at(connection)) {}

  // Fills all of `into` from those places, of which there may be IOV_MAX. Returns whether it could.
  bool read(std::span<const iovec> places, std::span<std::byte> into);
  bool read(const void* address, std::span<std::byte> into) {
    const iovec place{const_cast<void*>(address), into.size()};
    return read({&place, 1}, into);
  }
  // Packs a view whose addresses are the peer's.
  bool gather(const Buffer& from, std::span<std::byte> into);
  // Whether no read will succeed.
  bool is_out_of_reach() const { return pid_ == 0 || !may_call_process_vm_readv(); }

 private:
  static pid_t pid_at(const Descriptor& connection);

  pid_t pid_;  // In our namespace. Zero if it has none there, or once it has refused or gone.
};

}  // namespace troupe::shm
