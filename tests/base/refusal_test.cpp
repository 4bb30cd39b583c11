#include <gmock/gmock.h>

#include "base/archive.h"
#include "base/failure.h"
#include "base/log.h"
#include "topology/placement.h"

namespace troupe {
namespace {

TEST(Refusal, IsOneLineOnceAndThereIsAnEndToThem) {
  GTEST_FLAG_SET(death_test_style, "threadsafe");  // A fresh process, which has logged none.
  const auto flood = [] {
    for (int turn = 0; turn < 1000; ++turn) log_refusal("it", "two\nlines");
    for (int turn = 0; turn < 1000; ++turn) log_refusal("another", std::to_string(turn));
    _exit(0);
  };
  EXPECT_EXIT(flood(), ::testing::ExitedWithCode(0),
              "^troupe: refused it: two\\?lines\n(troupe: refused another: [0-9]+\n){63}"
              "troupe: further refusals are not logged\n$");
}

TEST(Archive, RefusesValuesThatTheirTypesCannotHold) {
  EXPECT_EQ(from_bytes<bool>("\1"), true);
  EXPECT_FALSE(from_bytes<bool>("\2"));
  EXPECT_TRUE(from_bytes<Failure>(to_bytes(Failure{last_of(ErrorClass())})));
  EXPECT_FALSE(from_bytes<Failure>(to_bytes(Failure{ErrorClass{200}})));

  const Binding binding{.unit = Unit::cache, .cores_each = 2};
  EXPECT_EQ(from_bytes<Binding>(to_bytes(binding)), binding);
  for (std::size_t flag_or_unit = 0; flag_or_unit < 3; ++flag_or_unit) {
    std::string bytes = to_bytes(binding);
    bytes[flag_or_unit] = 9;
    EXPECT_FALSE(from_bytes<Binding>(bytes)) << flag_or_unit;
  }
}

TEST(Archive, RefusesACountBeyondItsBytes) {
  struct Nothing {
    auto fields() { return std::tie(); }
  };
  EXPECT_FALSE(from_bytes<std::vector<Nothing>>(to_bytes(1 << 20)));
}

}  // namespace
}  // namespace troupe
