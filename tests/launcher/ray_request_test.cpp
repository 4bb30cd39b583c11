#include "launcher/ray_request.h"

#include "base/text.h"
#include "launcher/options.h"
#include "support/errors.h"

namespace troupe::launcher {
namespace {

Options options_of(std::string_view line) { return parse_options(split(line, " ")); }

// For each rank, its node as a letter and its program as a digit.
std::string locations_for(std::string_view line, const std::vector<int>& slots) {
  std::string locations;
  for (const RankLocation& location : locate_ranks(options_of(line).mapping, slots))
    locations += fmt::format("{:c}{}", 'a' + location.node, location.program);
  return locations;
}

TEST(RayRequest, HasDefaultsThatOtherOptionsImply) {
  const Options plain = options_of("--ray -n 2 x");
  EXPECT_EQ(plain.ray, (RayRequest{.cpus_per_rank = 1, .spreads = false}));
  EXPECT_TRUE(plain.job.binding.is_off);
  const Options mapped = options_of("--map-by node:PE=3 --ray -n 2 x");
  EXPECT_EQ(mapped.ray, (RayRequest{.cpus_per_rank = 3, .spreads = true}));
  EXPECT_FALSE(mapped.job.binding.is_off);
  EXPECT_EQ(options_of("--ray -n 2 --cpus-per-rank .5 --placement spread --wait 0 x").ray,
            (RayRequest{.cpus_per_rank = 0.5, .spreads = true, .seconds_to_wait = 0}));
}

TEST(RayRequest, PlacesRanksNodeByNodeOrInTurn) {
  EXPECT_EQ(locations_for("--ray -n 3 x : -n 1 y", {1, 3}), "a0b0b0b1");
  EXPECT_EQ(locations_for("--ray --map-by node -n 6 x", {3, 1, 2}), "a0b0c0a0c0a0");
}

TEST(RayRequest, NamesWhatIsWrong) {
  for (const auto& mistake : std::map<std::string, std::string>{
           {"--ray x", "needs -n"},
           {"--ray -n 1 -H a x", "the cluster chooses the hosts"},
           {"--ray -n 1 -N 1 x", "the cluster chooses the hosts"},
           {"--ray -n 4096 x : -n 1 y", "at most 4096 ranks"},
           {"--ray -n 1 --cpus-per-rank -1 x", "--cpus-per-rank is \"-1\""},
           {"--ray -n 1 --cpus-per-rank nan x", "--cpus-per-rank is \"nan\""},
           {"--ray -n 1 --wait 5s x", "--wait is \"5s\""},
           {"--ray -n 1 --placement tight x", "one of pack, spread"},
           {"--placement pack x", "need --ray"}}) {
    EXPECT_THAT([&] { options_of(mistake.first); },
                testing::fails_with(ErrorClass::argument, mistake.second));
  }
}

}  // namespace
}  // namespace troupe::launcher
