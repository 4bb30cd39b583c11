// MPI-IO data representations: native, external32, and those from MPI_Register_datarep.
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

struct DataRepresentation {
  // Converts the first `scalar_count` predefined values of the items. If the function is empty,
  // they are copied unchanged.
  using Conversion = std::function<void(const Items& items, std::size_t scalar_count,
                                        std::span<std::byte> stored)>;

  static DataRepresentation external32();

  bool is_native() const { return !bytes_of; }
  // The type with the sizes that its values have in the file.
  Datatype stored_form(const UserDatatype& type) const;

  // A predefined type's size in the file. Empty for the native representation.
  std::function<std::size_t(Element)> bytes_of;
  Conversion encode;
  Conversion decode;
};

// One call's data in the file's representation, with a buffer to convert in if that is not native.
class StoredItems {
 public:
  StoredItems(const DataRepresentation& representation, Items items);

  Buffer data() const;
  void encode();
  // Converts the first `bytes` that were read into the program's buffer, and returns their size
  // there.
  std::size_t decode(std::size_t bytes);
  std::size_t native_size() const { return items_.view.size(); }

 private:
  const DataRepresentation& representation_;
  Items items_;
  std::vector<std::byte> stored_;
};

}  // namespace troupe
