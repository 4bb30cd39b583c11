#include "base/system.h"

#include <fcntl.h>
#include <poll.h>
#include <pthread.h>
#include <sys/eventfd.h>
#include <sys/random.h>
#include <sys/un.h>
#include <sys/utsname.h>
#include <unistd.h>

#include <cerrno>
#include <cstdlib>
#include <filesystem>
#include <fstream>
#include <mutex>
#include <set>
#include <sstream>

#include "base/error.h"

namespace troupe {

Descriptor::~Descriptor() {
  if (number_ >= 0) close(number_);
}

namespace {

struct PrivateDescriptors {
  std::mutex mutex;
  std::set<int> numbers;
};

PrivateDescriptors& private_descriptors() {
  static auto& all = *new PrivateDescriptors;
  // The child still has the objects that own these numbers, and will close them. So each is
  // replaced by a dummy, to keep it from being reused.
  const auto in_child = [] {
    const Descriptor filler(eventfd(0, EFD_CLOEXEC));
    for (const int number : all.numbers) dup3(filler.get(), number, O_CLOEXEC);
    all.mutex.unlock();
  };
  [[maybe_unused]] static const int once =
      pthread_atfork([] { all.mutex.lock(); }, [] { all.mutex.unlock(); }, in_child);
  return all;
}

}  // namespace

PrivateDescriptor::PrivateDescriptor(const std::function<int()>& open) {
  const std::scoped_lock lock(private_descriptors().mutex);
  descriptor_ = Descriptor(open());
  if (descriptor_) private_descriptors().numbers.insert(get());
}

PrivateDescriptor::~PrivateDescriptor() {
  if (!descriptor_) return;
  const std::scoped_lock lock(private_descriptors().mutex);
  private_descriptors().numbers.erase(get());
  descriptor_ = {};
}

Doorbell::Doorbell()
    : event_(check_system_call(eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK), "create an eventfd")) {}

void Doorbell::ring() const { eventfd_write(event_.get(), 1); }

void Doorbell::silence() const {
  eventfd_t rings = 0;
  eventfd_read(event_.get(), &rings);
}

bool write_all(int descriptor, std::string_view bytes) {
  while (!bytes.empty()) {
    const ssize_t written = write(descriptor, bytes.data(), bytes.size());
    if (written >= 0) {
      bytes.remove_prefix(static_cast<std::size_t>(written));
    } else if (errno == EAGAIN) {  // Whoever shares the descriptor may have made it non-blocking.
      pollfd writable{.fd = descriptor, .events = POLLOUT, .revents = 0};
      poll(&writable, 1, -1);
    } else if (errno != EINTR) {
      return false;
    }
  }
  return true;
}

std::uint64_t random_number() {
  std::uint64_t number = 0;
  check_system_call(getrandom(&number, sizeof number, 0), "get random bytes");
  return number;
}

std::string host_name() {
  utsname names{};
  check_system_call(uname(&names), "get the host's name");
  return names.nodename;
}

std::uint64_t host_key() {
  std::string boot;
  std::ifstream("/proc/sys/kernel/random/boot_id") >> boot;
  if (boot.empty()) boot = host_name();
  std::error_code unknown;
  const std::string network = std::filesystem::read_symlink("/proc/self/ns/net", unknown);
  return std::hash<std::string>()(fmt::format("{} {} {}", boot, network, geteuid()));
}

std::string_view environment_value(const char* name) {
  const char* value = std::getenv(name);
  return value == nullptr ? "" : value;
}

pid_t parent_of(pid_t process) {
  std::string line;
  std::getline(std::ifstream(fmt::format("/proc/{}/stat", process)), line, '\0');
  char state = 0;
  pid_t parent = 0;
  // The state and the parent follow the command's name, which is in parentheses.
  std::istringstream(line.substr(line.rfind(')') + 1)) >> state >> parent;
  return parent;
}

bool is_with_own_user(const Descriptor& connection) {
  ucred other{};
  socklen_t size = sizeof other;
  return getsockopt(connection.get(), SOL_SOCKET, SO_PEERCRED, &other, &size) == 0 &&
         other.uid == geteuid();
}

int at_abstract_address(std::string_view name, decltype(connect) call, const Descriptor& socket) {
  sockaddr_un address{.sun_family = AF_UNIX, .sun_path = {}};
  // The leading zero makes it abstract.
  const std::size_t length = name.copy(address.sun_path + 1, sizeof address.sun_path - 1);
  return call(socket.get(), reinterpret_cast<const sockaddr*>(&address),
              static_cast<socklen_t>(offsetof(sockaddr_un, sun_path) + 1 + length));
}

}  // namespace troupe
