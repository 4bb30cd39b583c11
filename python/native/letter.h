#pragma once

#include <array>
#include <cstddef>
#include <span>

#include "array.h"

namespace troupe::python {

// What goes ahead of an array whose receiver does not know its shape: the label, and then the
// payload too if that is short and on the host.
struct Letter {
  // Returns the bytes of the label.
  std::size_t write(const Label& label) { return label_bytes = label.write(bytes); }
  void read(Label& label) { label_bytes = label.read(bytes); }

  bool has_room_for(const Label& label) const {
    return label.bytes() <= (label.is_on_device ? 0 : bytes.size() - label_bytes);
  }
  std::span<std::byte> whole() { return bytes; }
  std::span<std::byte> after_label(std::size_t count) {
    return std::span(bytes).subspan(label_bytes, count);
  }

  std::array<std::byte, Label::most_bytes + 16> bytes{};
  std::size_t label_bytes = 0;
};

}  // namespace troupe::python
