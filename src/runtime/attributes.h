// The values that a program caches on communicators and datatypes.
#pragma once

#include <functional>
#include <optional>
#include <vector>

#include "runtime/object.h"

namespace troupe {

// The callbacks throw if the program's function fails.
struct AttributeKey final : Object {
  static constexpr Kind own_kind = Kind::attribute_key;
  explicit AttributeKey(Kind owner_kind) : Object(own_kind), owner_kind(owner_kind) {}

  Kind owner_kind;
  bool is_freed = false;  // Its handle stays valid for as long as any attribute has it.
  std::function<std::optional<void*>(Object& owner, void* value)> copy;
  std::function<void(Object& owner, void* value)> erase;
};

// A callback may change the attributes of the very object that it is called for.
class Attributes {
 public:
  std::optional<void*> find(const AttributeKey& key) const;
  void set(Object& owner, AttributeKey& key, void* value);
  void erase(Object& owner, AttributeKey& key);
  // The latest first, as the standard asks for MPI_COMM_SELF.
  void clear(Object& owner);
  void copy_to(Attributes& target, Object& owner) const;

 private:
  struct Entry {
    Reference<AttributeKey> key;
    void* value;
  };
  void add(AttributeKey& key, void* value);

  std::vector<Entry> entries_;
};

}  // namespace troupe
