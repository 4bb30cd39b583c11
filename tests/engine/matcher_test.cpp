#include "engine/matcher.h"

#include <gtest/gtest.h>

#include <algorithm>
#include <list>
#include <random>

namespace troupe::testing {
namespace {

bool fits(const Envelope& pattern, const Envelope& envelope) {
  return pattern.context == envelope.context &&
         (pattern.source == any || pattern.source == envelope.source) &&
         (pattern.tag == any || pattern.tag == envelope.tag);
}

TEST(Matcher, AgreesWithTwoPlainLists) {
  for (unsigned seed = 0; seed < 20; ++seed) {
    std::mt19937 random(seed);
    Matcher matcher;
    std::list<Message> messages;
    std::list<std::pair<Envelope, ReceiveRequest>> receives;
    for (int turn = 0; turn < 3000; ++turn) {
      Envelope envelope{random() % 2, static_cast<int>(random() % 4),
                        static_cast<int>(random() % 30)};
      // Long runs of mostly one or the other build backlogs, and wildcards come late.
      if (random() % 8 < (turn / 500 % 2 == 0 ? 7U : 1U)) {
        const auto expected = std::ranges::find_if(
            receives, [&](auto& receive) { return fits(receive.first, envelope); });
        ASSERT_EQ(matcher.take_receive(envelope),
                  expected == receives.end() ? nullptr : &expected->second);
        if (expected != receives.end()) {
          receives.erase(expected);
        } else {
          matcher.add(messages.emplace_back(Message{.header = {envelope}}));
        }
        continue;
      }
      if (turn > 300 && random() % 4 == 0) envelope.source = any;
      if (turn > 300 && random() % 4 == 0) envelope.tag = any;
      const auto expected = std::ranges::find_if(
          messages, [&](auto& message) { return fits(envelope, message.header.envelope); });
      ASSERT_EQ(matcher.find_message(envelope), expected == messages.end() ? nullptr : &*expected);
      if (expected != messages.end()) {
        matcher.remove(*expected);
        messages.erase(expected);
      } else {
        matcher.post(receives.emplace_back(envelope, ReceiveRequest()).second, envelope);
      }
    }
  }
}

}  // namespace
}  // namespace troupe::testing
