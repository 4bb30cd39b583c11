// Attribute caching: the values that a program attaches to communicators, datatypes and windows.
#pragma once

#include <functional>
#include <memory>
#include <optional>
#include <vector>

#include "runtime/object.h"

namespace troupe {

// C sets a pointer and Fortran an integer, and each can read what the other has set.
struct AttributeValue {
  static AttributeValue of_number(std::int64_t number) {
    const auto kept = std::make_shared<std::int64_t>(number);
    return {kept.get(), kept};
  }
  std::int64_t number() const {
    return integer ? *integer : reinterpret_cast<std::int64_t>(pointer);
  }

  void* pointer;
  std::shared_ptr<std::int64_t> integer;  // If there is one, `pointer` points to it.
};

// A keyval. Its copy and delete callbacks throw if the program's function fails.
struct AttributeKey final : Object {
  static constexpr Kind own_kind = Kind::attribute_key;
  explicit AttributeKey(Kind owner_kind) : Object(own_kind), owner_kind(owner_kind) {}

  Kind owner_kind;
  bool is_freed = false;  // Its handle stays valid for as long as any attribute has it.
  std::function<std::optional<AttributeValue>(Object& owner, const AttributeValue& value)> copy;
  std::function<void(Object& owner, const AttributeValue& value)> erase;
};

// A callback may change the attributes of the very object that it is called for.
class Attributes {
 public:
  std::optional<AttributeValue> find(const AttributeKey& key) const;
  void set(Object& owner, AttributeKey& key, const AttributeValue& value);
  void erase(Object& owner, AttributeKey& key);
  // Deletes them all, the latest first, as the standard asks for MPI_COMM_SELF.
  void clear(Object& owner);
  void copy_to(Attributes& target, Object& owner) const;

 private:
  struct Entry {
    Reference<AttributeKey> key;
    AttributeValue value;
  };
  void add(AttributeKey& key, const AttributeValue& value);

  std::vector<Entry> entries_;
};

}  // namespace troupe
