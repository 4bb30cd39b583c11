#include "base/settings.h"

#include <array>

#include "support/errors.h"

namespace troupe::testing {
namespace {

Settings with(const char* entry) {
  return read_settings(std::array<const char*, 2>{entry, nullptr}.data());
}

TEST(Settings, HaveDefaults) {
  const Settings settings = read_settings(nullptr);
  EXPECT_FALSE(settings.explain);
  EXPECT_EQ(settings.node_size, 0);
  EXPECT_EQ(settings.unexpected_limit, 64 << 20);
  EXPECT_EQ(with("TROUPE_UNEXPECTED_LIMIT=").unexpected_limit, 64 << 20);
}

TEST(Settings, ReadValuesAsPeopleTypeThem) {
  EXPECT_TRUE(with("TROUPE_EXPLAIN=Yes").explain);
  EXPECT_TRUE(with("TROUPE_EXPLAIN=1\r").explain);
  EXPECT_FALSE(with("TROUPE_EXPLAIN=off").explain);
  EXPECT_EQ(with("TROUPE_NODE_SIZE= 12 ").node_size, 12);
  EXPECT_EQ(with("TROUPE_UNEXPECTED_LIMIT=3 KiB").unexpected_limit, 3072);
  EXPECT_EQ(with("TROUPE_UNEXPECTED_LIMIT=5g").unexpected_limit, 5ULL << 30);
}

TEST(Settings, RefuseBadValuesByName) {
  for (const std::string entry :
       {"TROUPE_EXPLAIN=2", "TROUPE_NODE_SIZE=-1", "TROUPE_NODE_SIZE=2x",
        "TROUPE_NODE_SIZE=99999999999", "TROUPE_UNEXPECTED_LIMIT=M", "TROUPE_UNEXPECTED_LIMIT=-1",
        "TROUPE_UNEXPECTED_LIMIT=99999999999G"}) {
    const std::size_t equals = entry.find('=');
    EXPECT_THAT(
        [&] { with(entry.c_str()); },
        fails_with(ErrorClass::argument,
                   fmt::format("{} is \"{}\"", entry.substr(0, equals), entry.substr(equals + 1))));
  }
}

TEST(Settings, SuggestTheNearestName) {
  const std::array<const char*, 4> environment{"TROUPE_NODESIZE=2", "TROUPE_EXPLAIN=1", "PATH=/",
                                               nullptr};
  EXPECT_THAT(
      unknown_setting_warnings(environment.data()),
      ::testing::ElementsAre(::testing::ContainsRegex("TROUPE_NODESIZE .* TROUPE_NODE_SIZE")));
}

}  // namespace
}  // namespace troupe::testing
