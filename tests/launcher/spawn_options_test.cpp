#include "launcher/spawn_options.h"

#include "support/errors.h"

namespace troupe::launcher {
namespace {

const std::vector<std::string> two_hosts_of_two{"a", "a", "b", "b"};

// A letter for each rank's host, and a space between programs.
std::string places_of(std::vector<ProgramRequest> requests, const Slots& slots,
                      const Slots::Load& load) {
  Mapping mapping{std::move(requests)};
  place_children(mapping, slots, load);
  std::string places;
  for (const ProgramRequest& request : mapping.program_requests) {
    if (!places.empty()) places += ' ';
    for (int rank = 0; rank < request.rank_count; ++rank)
      places += request.hosts[static_cast<std::size_t>(rank) % request.hosts.size()].name;
  }
  return places;
}

ProgramRequest one_of(const std::vector<int>& choices) {
  return {.rank_count = choices.front(), .choices = choices};
}

TEST(SpawnedRanks, FillFreeSlotsAndThenOversubscribeEvenly) {
  EXPECT_EQ(places_of({one_of({7})}, Slots(two_hosts_of_two, false), {{"a", 1}}), "abbabab");
  EXPECT_EQ(places_of({one_of({4})}, Slots(two_hosts_of_two, true), {}), "abab");
}

TEST(SpawnedRanks, AreAsManyAsFitIfTheSpawnIsSoft) {
  const Slots slots(two_hosts_of_two, false);
  EXPECT_EQ(places_of({one_of({8, 4, 2, 1})}, slots, {{"a", 1}}), "ab");
  EXPECT_EQ(places_of({one_of({8, 4})}, slots, {{"a", 2}}), "bbab");
  EXPECT_EQ(places_of({one_of({4, 3, 2}), one_of({2, 1})}, slots, {}), "aab b");
}

TEST(SpawnedRanks, AllStartOnHostsThatTheProgramNames) {
  ProgramRequest named = one_of({3, 1});
  named.hosts = {{"c"}};
  EXPECT_EQ(places_of({named, one_of({2, 1})}, Slots(two_hosts_of_two, false), {{"a", 2}}),
            "ccc bb");
}

TEST(SpawnedRanks, AvoidLostHosts) {
  Slots slots(two_hosts_of_two, false);
  slots.remove("a");
  EXPECT_EQ(places_of({one_of({3})}, slots, {}), "bbb");
  EXPECT_EQ(slots.universe().size, 2);
  slots.remove("b");
  EXPECT_THAT([&] { places_of({one_of({1})}, slots, {}); },
              testing::fails_with(ErrorClass::spawn, "every host of the job has been lost"));
}

}  // namespace
}  // namespace troupe::launcher
