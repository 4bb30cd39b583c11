#include "transport/local_sockets.h"

#include <sys/un.h>
#include <unistd.h>

#include <cerrno>

namespace troupe {
namespace {

std::string& socket_folder() {
  static auto& folder = *new std::string;
  return folder;
}

std::string path_of(std::string_view name) { return socket_folder() + "/" + std::string(name); }

int at_file(std::string_view name, decltype(connect) call, const Descriptor& socket) {
  sockaddr_un address{.sun_family = AF_UNIX};
  path_of(name).copy(address.sun_path, sizeof address.sun_path - 1);
  return call(socket.get(), reinterpret_cast<const sockaddr*>(&address), sizeof address);
}

}  // namespace

void use_socket_folder(const std::string& folder) { socket_folder() = folder; }
bool uses_socket_folder() { return !socket_folder().empty(); }

int bind_locally(std::string_view name, const Descriptor& socket, bool is_file) {
  return is_file ? at_file(name, bind, socket) : at_abstract_address(name, bind, socket);
}

int connect_locally(std::string_view name, const Descriptor& socket) {
  if (uses_socket_folder()) {
    const int result = at_file(name, connect, socket);
    if (result == 0 || errno != ENOENT) return result;
  }
  return at_abstract_address(name, connect, socket);
}

bool has_socket_file(std::string_view name) { return access(path_of(name).c_str(), F_OK) == 0; }

void remove_socket_file(const Descriptor& listener) {
  sockaddr_un address{};
  socklen_t size = sizeof address;
  if (getsockname(listener.get(), reinterpret_cast<sockaddr*>(&address), &size) == 0 &&
      address.sun_family == AF_UNIX && address.sun_path[0] != '\0')
    unlink(address.sun_path);
}

}  // namespace troupe
