#include "transport/shm/mapping.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/error.h"

namespace troupe::shm {
namespace {

// If it could shrink, touching it could raise SIGBUS.
constexpr int seals = F_SEAL_SHRINK | F_SEAL_GROW | F_SEAL_SEAL;
// F_SEAL_FUTURE_WRITE, of Linux 5.1, which older headers lack.
constexpr int seal_future_write = 0x10;

}  // namespace

Descriptor create_memory(const char* label, std::size_t bytes) {
  Descriptor memory(check_system_call(memfd_create(label, MFD_CLOEXEC | MFD_ALLOW_SEALING),
                                      "create shared memory"));
  check_system_call(ftruncate(memory.get(), static_cast<off_t>(bytes)), "size shared memory");
  check_system_call(fcntl(memory.get(), F_ADD_SEALS, seals), "seal shared memory");
  return memory;
}

bool is_safe_to_map(const Descriptor& memory, std::optional<std::size_t> bytes) {
  struct stat facts{};
  return (fcntl(memory.get(), F_GET_SEALS) & (seals | F_SEAL_WRITE | seal_future_write)) == seals &&
         (fcntl(memory.get(), F_GETFL) & O_ACCMODE) == O_RDWR && fstat(memory.get(), &facts) == 0 &&
         (!bytes || facts.st_size == static_cast<off_t>(*bytes));
}

void* map_memory(const Descriptor& memory, std::size_t bytes) {
  void* address = mmap(nullptr, bytes, PROT_READ | PROT_WRITE, MAP_SHARED, memory.get(), 0);
  if (address == MAP_FAILED) fail_system_call("map shared memory");
  return address;
}

void Unmap::operator()(const void* address) const { munmap(const_cast<void*>(address), bytes); }

}  // namespace troupe::shm
