// The exception that all of Troupe throws. The entry points turn it into an MPI error.
#pragma once

#include <fmt/core.h>

#include <cstdint>
#include <stdexcept>
#include <string>
#include <string_view>

#include "base/error_classes.h"

namespace troupe {

enum class ErrorClass : std::uint8_t {
#define TROUPE_ENUMERATOR(name, mpi_name, description) name,
  TROUPE_ERROR_CLASSES(TROUPE_ENUMERATOR)
#undef TROUPE_ENUMERATOR
};

constexpr ErrorClass last_of(ErrorClass /*any*/) {
#define TROUPE_ENUMERATOR(name, mpi_name, description) ErrorClass::name,
  constexpr ErrorClass all[] = {TROUPE_ERROR_CLASSES(TROUPE_ENUMERATOR)};
#undef TROUPE_ENUMERATOR
  return all[std::size(all) - 1];
}

std::string_view name_of(ErrorClass error_class);
std::string_view description_of(ErrorClass error_class);

// The text gives the offending value and what to do. The entry point adds the rank and the call.
class Error : public std::runtime_error {
 public:
  Error(ErrorClass error_class, const std::string& text)
      : std::runtime_error(text), error_class_(error_class) {}
  ErrorClass error_class() const { return error_class_; }

 private:
  ErrorClass error_class_;
};

// Any exception, as an Error.
Error as_error(const std::exception_ptr& failure);

// Out of line and by value, so that a check costs its caller one compare and one branch.
template <typename... Values>
[[noreturn, gnu::cold, gnu::noinline]] void fail(ErrorClass error_class, fmt::string_view format,
                                                 Values... values) {
  throw Error(error_class, fmt::vformat(format, fmt::make_format_args(values...)));
}

// Throws "cannot <action>: <errno's text>", and names the limit if one was reached.
[[noreturn]] void fail_system_call(std::string_view action);

template <typename Result>
Result check_system_call(Result result, std::string_view action) {
  if (result < 0) fail_system_call(action);
  return result;
}

}  // namespace troupe
