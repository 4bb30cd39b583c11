#pragma once

#include <cstddef>
#include <memory>
#include <optional>

#include "base/system.h"

namespace troupe::shm {

// Zeroed memory with no name in any file system, which goes away with its last user.
Descriptor create_memory(const char* label, std::size_t bytes);

// Whether memory from another process is such as `create_memory` makes.
bool is_safe_to_map(const Descriptor& memory, std::optional<std::size_t> bytes);

void* map_memory(const Descriptor& memory, std::size_t bytes);

struct Unmap {
  std::size_t bytes;
  void operator()(const void* address) const;
};

template <typename Contents>
using Mapping = std::unique_ptr<Contents, Unmap>;

template <typename Contents>
Mapping<Contents> map(const Descriptor& memory) {
  return {static_cast<Contents*>(map_memory(memory, sizeof(Contents))), Unmap{sizeof(Contents)}};
}

}  // namespace troupe::shm
