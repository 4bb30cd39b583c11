#include "window/segment.h"

#include <sys/mman.h>
#include <unistd.h>

#include "base/error.h"
#include "base/limits.h"
#include "communicator/consensus.h"
#include "communicator/sharing.h"
#include "transport/local_sockets.h"
#include "transport/shm/handshake.h"

namespace troupe::window {
namespace {

// The kernel allocates pages on first touch, so it would map any size and kill the process later.
void refuse_excess(std::size_t bytes) {
  if (bytes / static_cast<std::size_t>(sysconf(_SC_PAGESIZE)) >
      static_cast<std::size_t>(sysconf(_SC_PHYS_PAGES)))
    fail(ErrorClass::no_memory, "the window needs {} bytes on this node, which is too much{}",
         bytes, memory_limits());
}

}  // namespace

shm::Mapping<std::byte> map_privately(std::size_t bytes) {
  refuse_excess(bytes);
  void* address = mmap(nullptr, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (address == MAP_FAILED) fail_system_call("map memory for a window");
  return {static_cast<std::byte*>(address), shm::Unmap{bytes}};
}

// The node's first rank creates the memory, and passes its descriptor to each of the others over a
// Unix socket.
shm::Mapping<std::byte> map_shared(Communicator& members, std::span<const int> neighbours,
                                   std::size_t bytes) {
  struct Address {
    std::uint64_t identity = random_number();
    std::uint64_t secret = random_number();
  } const own;
  const bool is_maker = neighbours.front() == members.rank();
  Descriptor listener;
  do_together(members, [&] {
    refuse_excess(bytes);
    if (!is_maker) listener = shm::listen_as(own.identity, uses_socket_folder());
  });
  const std::unique_ptr<const Descriptor, void (*)(const Descriptor*)> tidier(
      &listener, [](const Descriptor* socket) { remove_socket_file(*socket); });
  const std::vector<Address> addresses = share_all(members, own);

  Descriptor memory;
  do_together(members, [&] {
    if (!is_maker) return;
    memory = shm::create_memory("troupe-window", bytes);
    for (const int rank : neighbours.subspan(1)) {
      const Address& address = addresses[static_cast<std::size_t>(rank)];
      shm::leave_memory(address.identity, address.secret, memory);
    }
  });
  shm::Mapping<std::byte> mapping;
  do_together(members, [&] {
    if (!is_maker) memory = shm::collect_memory(listener, own.secret, bytes);
    mapping = {static_cast<std::byte*>(shm::map_memory(memory, bytes)), shm::Unmap{bytes}};
  });
  return mapping;
}

}  // namespace troupe::window
