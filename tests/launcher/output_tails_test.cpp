#include "launcher/output_tails.h"

#include <gtest/gtest.h>

namespace troupe::launcher {
namespace {

TEST(OutputTails, BeginAtALineIfTheyCan) {
  const std::string long_line = std::string(OutputTails::most_bytes, 'x').append("\n");
  OutputTails tails;
  tails.add({.rank = 1, .text = long_line});
  EXPECT_EQ(tails.of(1), long_line.substr(1));
  tails.add({.rank = 1, .text = "the end"});
  EXPECT_EQ(tails.of(1), "the end");
  EXPECT_EQ(tails.of(0), "");
}

}  // namespace
}  // namespace troupe::launcher
