#include "base/archive.h"

#include <gtest/gtest.h>

#include <map>

namespace troupe {
namespace {

TEST(Archive, KeepsAMapWithoutItsPadding) {
  using Map = std::map<std::int32_t, std::int64_t>;
  const Map map{{1, -2}, {3, 4}};
  const std::string bytes = to_bytes(map);
  EXPECT_EQ(bytes.size(), 4 + 2 * 12);
  EXPECT_EQ(from_bytes<Map>(bytes), map);
  EXPECT_EQ(from_bytes<Map>(bytes.substr(0, bytes.size() - 1)), std::nullopt);
}

}  // namespace
}  // namespace troupe
