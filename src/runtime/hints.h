// The contents of an MPI_Info.
#pragma once

#include <algorithm>
#include <string>
#include <string_view>
#include <vector>

namespace troupe {

// Keys and values, in the order in which the keys were first set.
struct Hints {
  using Entry = std::pair<std::string, std::string>;

  const std::string* find(std::string_view key) const {
    const auto entry = std::ranges::find(entries, key, &Entry::first);
    return entry == entries.end() ? nullptr : &entry->second;
  }

  void set(std::string_view key, std::string_view value) {
    const auto entry = std::ranges::find(entries, key, &Entry::first);
    if (entry == entries.end()) {
      entries.emplace_back(key, value);
    } else {
      entry->second = value;
    }
  }

  // Returns whether it was there.
  bool erase(std::string_view key) {
    return std::erase_if(entries, [&](const Entry& entry) { return entry.first == key; }) > 0;
  }

  std::vector<Entry> entries;
};

}  // namespace troupe
