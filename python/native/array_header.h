#pragma once

#include <array>
#include <cstddef>
#include <span>

#include "array.h"

namespace troupe::python {

// What goes ahead of an array whose receiver does not know its shape: the metadata, and then the
// payload too if that is short and on the host. For a tree it gives the size of the outline.
struct ArrayHeader {
  // Returns the bytes of the metadata.
  std::size_t write(const Metadata& metadata) { return metadata_bytes = metadata.write(bytes); }
  void read(Metadata& metadata) { metadata_bytes = metadata.read(bytes); }

  bool has_room_for(const Metadata& metadata) const {
    return metadata.bytes() <= (metadata.is_on_device ? 0 : bytes.size() - metadata_bytes);
  }
  std::span<std::byte> whole() { return bytes; }
  std::span<std::byte> after_metadata(std::size_t count) {
    return std::span(bytes).subspan(metadata_bytes, count);
  }

  std::array<std::byte, Metadata::most_bytes + 16> bytes{};
  std::size_t metadata_bytes = 0;
};

}  // namespace troupe::python
