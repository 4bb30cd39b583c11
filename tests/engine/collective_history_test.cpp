#include "engine/collective_history.h"

#include <gtest/gtest.h>

namespace troupe::testing {
namespace {

TEST(CollectiveHistory, KnowsEveryRefusalButNoCallThatWaitsForOne) {
  CollectiveHistory history;
  for (const std::int32_t tag : {1, 3}) {
    history.end_runs();
    history.enter(tag, refusal_signature, "split",
                  [&] { return CollectiveHistory::Entry{.data = std::to_string(tag)}; });
    history.unmatched_refusals.push_back(tag);
  }
  history.enter(5, signature_of(1, 0, 0, 0, any_type), "barrier",
                [] { return CollectiveHistory::Entry{}; });

  ASSERT_NE(history.find(3), nullptr);
  EXPECT_EQ(history.find(3)->data, "3");
  EXPECT_EQ(history.find(5), nullptr);
  history.unmatched_refusals.clear();
  EXPECT_NE(history.find(5), nullptr);
}

}  // namespace
}  // namespace troupe::testing
