#include "launcher/last_words.h"

#include <gtest/gtest.h>

namespace troupe::launcher {
namespace {

TEST(LastWords, BeginAtALineIfTheyCan) {
  const std::string long_line = std::string(LastWords::most_bytes, 'x').append("\n");
  LastWords words;
  words.hear({.rank = 1, .text = long_line});
  EXPECT_EQ(words.of(1), long_line.substr(1));
  words.hear({.rank = 1, .text = "the end"});
  EXPECT_EQ(words.of(1), "the end");
  EXPECT_EQ(words.of(0), "");
}

}  // namespace
}  // namespace troupe::launcher
