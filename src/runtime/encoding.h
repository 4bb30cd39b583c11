// How a file stores data, which the standard calls a data representation.
#pragma once

#include <functional>

#include "runtime/objects.h"

namespace troupe {

// The program's data in one call.
struct Items {
  void* address;
  std::size_t count;
  Reference<UserDatatype> type;
  Buffer view;
};

struct Encoding {
  // Converts the first `scalar_count` predefined values of the items. An empty one copies them.
  using Conversion = std::function<void(const Items& items, std::size_t scalar_count,
                                        std::span<std::byte> stored)>;

  static Encoding external32();

  bool is_native() const { return !bytes_of; }
  // The type with the sizes that its values have in the file.
  Datatype stored_form(const UserDatatype& type) const;

  std::function<std::size_t(Element)> bytes_of;  // Of a scalar. Empty if all is as in memory.
  Conversion encode;
  Conversion decode;
};

// Items as a file stores them.
class StoredItems {
 public:
  StoredItems(const Encoding& encoding, Items items);

  Buffer data() const;
  void encode();
  // Of the first so many bytes. Returns how many they are in memory.
  std::size_t decode(std::size_t bytes);
  std::size_t native_size() const { return items_.view.size(); }

 private:
  const Encoding& encoding_;
  Items items_;
  std::vector<std::byte> stored_;
};

}  // namespace troupe
