#include "transport/shm/peer_memory.h"

#include <sched.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <sys/utsname.h>
#include <sys/wait.h>
#include <unistd.h>

#include <cerrno>
#include <climits>
#include <csignal>
#include <cstring>
#include <utility>
#include <vector>

namespace troupe::shm {
namespace {

// Returns zero if the call works, as an exit status does.
int read_own_byte(void* /*argument*/) {
  std::byte from{};
  std::byte into{};
  const iovec remote{&from, 1};
  const iovec local{&into, 1};
  return syscall(SYS_process_vm_readv, syscall(SYS_getpid), &local, 1, &remote, 1, 0) == 1 ? 0 : 1;
}

int read_own_byte_with_no_core_dump(void* argument) {
  const rlimit one_byte{1, 1};  // Unlike zero, this also keeps the kernel from piping a dump.
  setrlimit(RLIMIT_CORE, &one_byte);
  return read_own_byte(argument);
}

// Before Linux 5.16, a signal that dumps core kills every process that shares the victim's memory.
bool may_share_memory_with_a_victim() {
  utsname system{};
  return uname(&system) == 0 && strverscmp(system.release, "5.16") >= 0;
}

// The child runs no fork handler, and its end sends the program no signal.
bool child_can_read() {
  std::vector<std::byte> stack(256 << 10);
  sigset_t all;
  sigset_t before;
  sigfillset(&all);
  pthread_sigmask(SIG_SETMASK, &all, &before);
  const pid_t child = clone(read_own_byte_with_no_core_dump, stack.data() + stack.size(),
                            may_share_memory_with_a_victim() ? CLONE_VM | CLONE_VFORK : 0, nullptr);
  int status = -1;
  if (child > 0) waitpid(child, &status, __WALL);
  pthread_sigmask(SIG_SETMASK, &before, nullptr);
  return status == 0;
}

// Runs that are read with one call. The kernel takes long over each place, so runs that are close
// are read as one, gaps and all.
class Batch {
 public:
  bool is_full() const { return places_.size() == IOV_MAX || staged_bytes_ >= most_staged_bytes; }

  void add(std::byte* run, std::size_t bytes) {
    const std::uintptr_t gap = reinterpret_cast<std::uintptr_t>(run) - end_;
    if (!places_.empty() && gap < smallest_page_bytes) {  // So the gap has no unmapped page.
      places_.back().iov_len += gap + bytes;
      staged_bytes_ += gap;
    } else {
      places_.push_back({run, bytes});
    }
    runs_.emplace_back(staged_bytes_, bytes);
    staged_bytes_ += bytes;
    end_ = reinterpret_cast<std::uintptr_t>(run) + bytes;
  }

  // Empties the batch, and moves `packed` past its runs.
  bool read(PeerMemory& memory, std::byte*& packed) {
    staged_.resize(std::exchange(staged_bytes_, 0));
    const bool has_read = memory.read(places_, staged_);
    for (const auto& [offset, bytes] : runs_)
      copy_bytes(std::exchange(packed, packed + bytes), &staged_[offset], bytes);
    places_.clear();
    runs_.clear();
    return has_read;
  }

 private:
  static constexpr std::size_t smallest_page_bytes = 4096;
  static constexpr std::size_t most_staged_bytes = 64 << 10;

  std::vector<iovec> places_;
  std::uintptr_t end_ = 0;
  std::vector<std::pair<std::size_t, std::size_t>> runs_;  // Where each is staged, and its size.
  std::size_t staged_bytes_ = 0;
  std::vector<std::byte> staged_;
};

}  // namespace

bool may_call_process_vm_readv() {
  static const bool may_call =
      prctl(PR_GET_SECCOMP) == 0 ? read_own_byte(nullptr) == 0 : child_can_read();
  return may_call;
}

pid_t PeerMemory::pid_at(const Descriptor& connection) {
  ucred peer{};
  socklen_t size = sizeof peer;
  return getsockopt(connection.get(), SOL_SOCKET, SO_PEERCRED, &peer, &size) == 0 ? peer.pid : 0;
}

bool PeerMemory::read(std::span<const iovec> places, std::span<std::byte> into) {
  if (is_out_of_reach()) return false;
  const iovec local{into.data(), into.size()};
  const ssize_t count = process_vm_readv(pid_, &local, 1, places.data(), places.size(), 0);
  if (count < 0 && errno != EFAULT && errno != ENOMEM) pid_ = 0;
  return count == std::ssize(into);
}

bool PeerMemory::gather(const Buffer& from, std::span<std::byte> into) {
  if (from.is_contiguous()) return read(from.data(), into);
  Batch batch;
  std::byte* packed = into.data();
  bool has_failed = false;
  from.for_each_run([&](const Buffer::Runs& runs) {
    for (std::size_t run = 0; run < runs.count && !has_failed; ++run) {
      has_failed = batch.is_full() && !batch.read(*this, packed);
      batch.add(displaced(runs.first, static_cast<std::ptrdiff_t>(run) * runs.stride), runs.bytes);
    }
  });
  return !has_failed && batch.read(*this, packed);
}

}  // namespace troupe::shm
