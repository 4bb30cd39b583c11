// Turns values into bytes and back, for processes that run the same version of Troupe. A value is
// a string, a container, plain bytes, or a structure whose `fields()` ties its members together.
//
// Reading trusts nothing, and takes time and memory in proportion to the bytes. An enumeration
// counts from zero, and has a function `last_of` beside it that gives its last value. A structure
// that holds one, or a flag, needs `fields()` for that to be checked.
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

template <typename Value>
concept IsOptional = requires(Value value) { value.has_value(); };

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
  } else if constexpr (IsOptional<Value>) {
    write(bytes, value.has_value());
    if (value) write(bytes, *value);
  } else if constexpr (IsPair<Value>) {  // Compilers differ on whether a map's is plain bytes.
    write(bytes, value.first);
    write(bytes, value.second);
  } else if constexpr (std::is_trivially_copyable_v<Value>) {
    bytes.append(reinterpret_cast<const char*>(&value), sizeof value);
  } else {
    write(bytes, static_cast<std::uint32_t>(value.size()));
    for (const auto& item : value) write(bytes, item);
  }
}

template <typename Value>
bool read(std::string_view& bytes, Value& value) {
  if constexpr (HasFields<Value>) {
    return std::apply([&](auto&... field) { return (read(bytes, field) && ...); }, value.fields());
  } else if constexpr (IsOptional<Value>) {
    bool has_value = false;
    value.reset();
    return read(bytes, has_value) && (!has_value || read(bytes, value.emplace()));
  } else if constexpr (IsPair<Value>) {
    return read(bytes, value.first) && read(bytes, value.second);
  } else if constexpr (std::is_same_v<Value, bool>) {
    std::uint8_t number = 0;
    const bool is_there = read(bytes, number);
    value = number == 1;
    return is_there && number <= 1;
  } else if constexpr (std::is_enum_v<Value>) {
    std::make_unsigned_t<Value> number = 0;
    if (!read(bytes, number) || number > static_cast<decltype(number)>(last_of(Value())))
      return false;
    value = static_cast<Value>(number);
    return true;
  } else if constexpr (std::is_trivially_copyable_v<Value>) {
    if (bytes.size() < sizeof value) return false;
    bytes.copy(reinterpret_cast<char*>(&value), sizeof value);
    bytes.remove_prefix(sizeof value);
    return true;
  } else {
    std::uint32_t count = 0;
    if (!read(bytes, count) || count > bytes.size()) return false;
    if constexpr (std::is_same_v<Value, std::string>) {
      value = bytes.substr(0, count);
      bytes.remove_prefix(count);
    } else {
      for (; count > 0; --count) {
        typename Item<Value>::Type item{};
        if (!read(bytes, item)) return false;
        value.insert(value.end(), std::move(item));
      }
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
