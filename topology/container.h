// What keeps the processes of one host apart when each is in a container.
#pragma once

#include <array>
#include <cstdint>
#include <optional>
#include <span>
#include <string>

namespace troupe {

struct Container {
  // Identifiers, equal for processes of one host that share the namespace or the folder. Zero if it
  // is unknown or cannot be used.
  std::uint64_t network_namespace = 0;
  std::array<std::uint64_t, 2> folders{};  // /dev/shm, and the one for temporary files.

  static Container of_this_process();
};

bool share_a_network_namespace(std::span<const Container> containers);
// One that all of them can write to.
std::optional<std::string> common_folder(std::span<const Container> containers);

// Whether a socket that this process has inherited was made in another network namespace.
bool is_from_another_network_namespace(int socket);

}  // namespace troupe
