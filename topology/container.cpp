#include "topology/container.h"

#include <sys/socket.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <set>

#include "base/hash.h"
#include "base/system.h"

namespace troupe {
namespace {

// Linux has it from 5.14, and the C library's headers may be older.
constexpr int netns_cookie_option = 71;

// A socket's whole path has 107 bytes at most.
constexpr std::size_t longest_folder_name = 70;

std::array<std::string, 2> folder_names() {
  const std::string_view temporary = environment_value("TMPDIR");
  const bool is_usable = temporary.starts_with('/') && temporary.size() <= longest_folder_name;
  return {"/dev/shm", std::string(is_usable ? temporary : "/tmp")};
}

std::uint64_t key_of_file(const char* path) {
  struct stat facts{};
  return stat(path, &facts) == 0 ? hash_together(facts.st_dev, facts.st_ino) : 0;
}

std::uint64_t network_namespace_of(int socket) {
  std::uint64_t cookie = 0;
  socklen_t size = sizeof cookie;
  getsockopt(socket, SOL_SOCKET, netns_cookie_option, &cookie, &size);
  return cookie;
}

}  // namespace

Container Container::of_this_process() {
  Container container{.network_namespace = key_of_file("/proc/self/ns/net")};
  std::ranges::transform(folder_names(), container.folders.begin(), [](const std::string& name) {
    return access(name.c_str(), W_OK) == 0 ? key_of_file(name.c_str()) : 0;
  });
  return container;
}

bool share_a_network_namespace(std::span<const Container> containers) {
  std::set<std::uint64_t> namespaces;
  for (const Container& container : containers) namespaces.insert(container.network_namespace);
  namespaces.erase(0);
  return namespaces.size() <= 1;
}

std::optional<std::string> common_folder(std::span<const Container> containers) {
  for (std::size_t index = 0; index < containers.front().folders.size(); ++index) {
    const std::uint64_t key = containers.front().folders.at(index);
    const auto has_it = [&](const Container& each) { return each.folders.at(index) == key; };
    if (key != 0 && std::ranges::all_of(containers, has_it)) return folder_names().at(index);
  }
  return std::nullopt;
}

bool is_from_another_network_namespace(int socket) {
  const Descriptor own(::socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0));
  const std::uint64_t theirs = network_namespace_of(socket);
  return theirs != 0 && theirs != network_namespace_of(own.get());
}

}  // namespace troupe
