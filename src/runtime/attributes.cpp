#include "runtime/attributes.h"

#include "runtime/process.h"

namespace troupe {

std::optional<AttributeValue> Attributes::find(const AttributeKey& key) const {
  for (const Entry& entry : entries_) {
    if (entry.key.get() == &key) return entry.value;
  }
  return std::nullopt;
}

void Attributes::add(AttributeKey& key, const AttributeValue& value) {
  Process::get().handles.publish(key);
  entries_.push_back({key, value});
}

void Attributes::set(Object& owner, AttributeKey& key, const AttributeValue& value) {
  const Reference<AttributeKey> kept = key;
  erase(owner, key);
  add(key, value);
}

void Attributes::erase(Object& owner, AttributeKey& key) {
  const std::optional<AttributeValue> value = find(key);
  if (!value) return;
  const Reference<AttributeKey> kept = key;
  key.erase(owner, *value);
  if (std::erase_if(entries_, [&](const Entry& entry) { return entry.key.get() == &key; }) > 0) {
    Process::get().handles.release(key);
  }
}

void Attributes::clear(Object& owner) {
  while (!entries_.empty()) erase(owner, *entries_.back().key);
}

void Attributes::copy_to(Attributes& target, Object& owner) const {
  for (const Entry& entry : std::vector(entries_)) {
    if (const std::optional<AttributeValue> copy = entry.key->copy(owner, entry.value))
      target.add(*entry.key, *copy);
  }
}

}  // namespace troupe
