#pragma once

#include <gmock/gmock.h>

#include "base/error.h"

namespace troupe::testing {

// Matches a function that throws an Error of that class whose text contains `words`.
inline auto fails_with(ErrorClass error_class, const std::string& words) {
  using namespace ::testing;
  return Throws<Error>(
      AllOf(Property(&Error::error_class, error_class), Property(&Error::what, HasSubstr(words))));
}

}  // namespace troupe::testing
