// Turns values into bytes and back, for processes that run the same version of Troupe. A value is
// a string, a container, plain bytes, or a structure whose `fields()` ties its members together.
#pragma once

#include <cstdint>

#include <optional>
#include <ranges>
#include <string>
#include <string_view>
#include <tuple>
#include <type_traits>

namespace troupe {
namespace archive {

template <typename Value>
concept HasFields = requires(Value value) { value.fields(); };

template <typename Value>
concept IsPair = requires { typename Value::second_type; };

// What to read a container's items into: a map's own have a constant key.
template <typename Container>
struct Item {
  using Type = typename Container::value_type;
};
template <typename Container>
  requires IsPair<typename Container::value_type>
struct Item<Container> {
  using Type = std::pair<typename Container::key_type, typename Container::mapped_type>;
};

template <typename Value>
void write(std::string& bytes, const Value& value) {
  if constexpr (HasFields<Value>) {
    std::apply([&](const auto&... field) { (write(bytes, field), ...); },
               const_cast<Value&>(value).fields());
  } else if constexpr (std::is_trivially_copyable_v<Value>) {
    bytes.append(reinterpret_cast<const char*>(&value), sizeof value);
  } else if constexpr (IsPair<Value>) {
    write(bytes, value.first);
    write(bytes, value.second);
  } else {
    write(bytes, static_cast<std::uint32_t>(value.size()));
    for (const auto& item : value) write(bytes, item);
  }
}

template <typename Value>
bool read(std::string_view& bytes, Value& value) {
  if constexpr (HasFields<Value>) {
    return std::apply([&](auto&... field) { return (read(bytes, field) && ...); }, value.fields());
  } else if constexpr (std::is_trivially_copyable_v<Value>) {
    if (bytes.size() < sizeof value) return false;
    bytes.copy(reinterpret_cast<char*>(&value), sizeof value);
    bytes.remove_prefix(sizeof value);
    return true;
  } else if constexpr (IsPair<Value>) {
    return read(bytes, value.first) && read(bytes, value.second);
  } else {
    std::uint32_t count = 0;
    if (!read(bytes, count)) return false;
    for (; count > 0; --count) {
      typename Item<Value>::Type item{};
      if (!read(bytes, item)) return false;
      value.insert(value.end(), std::move(item));
    }
    return true;
  }
}

}  // namespace archive

template <typename Value>
std::string to_bytes(const Value& value) {
  std::string bytes;
  archive::write(bytes, value);
  return bytes;
}

// Nothing, unless the bytes are exactly one such value.
template <typename Value>
std::optional<Value> from_bytes(std::string_view bytes) {
  Value value{};
  if (!archive::read(bytes, value) || !bytes.empty()) return std::nullopt;
  return value;
}

}  // namespace troupe
