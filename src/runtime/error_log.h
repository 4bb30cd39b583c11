// What stands behind an error code: the texts of recent errors, and the program's own classes and
// codes.
#pragma once

#include <array>
#include <map>
#include <optional>
#include <string>

#include "base/error.h"

namespace troupe {

// The texts of recent errors, so that an error code can lead back to one.
class ErrorLog {
 public:
  static constexpr int capacity = 127;

  // Returns a number from 1 to `capacity`.
  int record(ErrorClass error_class, std::string text) {
    latest_ = latest_ % capacity + 1;
    entries_[static_cast<std::size_t>(latest_)] = {error_class, std::move(text)};
    return latest_;
  }

  // Null if the number is not in use for an error of that class.
  const std::string* find(int number, ErrorClass error_class) const {
    const Entry& entry = entries_.at(static_cast<std::size_t>(number));
    return entry.error_class == error_class && !entry.text.empty() ? &entry.text : nullptr;
  }
  const std::string* find_latest(ErrorClass error_class) const {
    for (int age = 0; age < capacity; ++age) {
      if (const auto* text = find((latest_ + capacity - 1 - age) % capacity + 1, error_class))
        return text;
    }
    return nullptr;
  }

 private:
  struct Entry {
    ErrorClass error_class{};
    std::string text;
  };
  std::array<Entry, capacity + 1> entries_;
  int latest_ = 0;
};

// An error code or class, in a form that does not depend on the ABI.
struct ErrorCode {
  bool operator==(const ErrorCode&) const = default;

  std::optional<ErrorClass> error_class;  // None if the program added it.
  // Its number in the ErrorLog or, if the program added it, its distance above MPI_ERR_LASTCODE.
  int number = 0;
};

// The classes and codes that a program has added, by their distance above MPI_ERR_LASTCODE.
struct AddedError {
  ErrorCode error_class;  // A class is its own.
  std::string text;
};
using AddedErrors = std::map<int, AddedError>;

}  // namespace troupe
