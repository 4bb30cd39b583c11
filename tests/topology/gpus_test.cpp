#include "topology/gpus.h"

#include <fmt/format.h>
#include <gmock/gmock.h>

#include "support/gpu_node.h"

namespace troupe::testing {
namespace {

using ::testing::ElementsAre;

std::vector<std::string> addresses_of(const std::vector<int>& numbers) {
  std::vector<std::string> addresses;
  addresses.reserve(numbers.size());
  for (const int number : numbers)
    addresses.push_back(fmt::format("0000:{}{}:00.0", number / 2 + 1, number % 2 + 1));
  return addresses;
}

const std::vector<int> all_gpus{0, 1, 2, 3, 4, 5, 6, 7};

// Each rank's GPUs, by their numbers in the node, and its CPUs.
std::vector<std::string> shares(const std::vector<int>& visible, int gpus_each, int ranks,
                                const std::optional<CpuSet>& allowed = {},
                                const Binding& binding = {}) {
  const Topology node = gpu_node();
  std::vector<std::string> texts;
  for (GpuShare& share : place_ranks_by_gpus(node, allowed.value_or(node.cpus_near("")),
                                             addresses_of(visible), gpus_each, ranks, binding)) {
    for (int& gpu : share.gpus) gpu = visible.at(static_cast<std::size_t>(gpu));
    texts.push_back(fmt::format("{} on {}", fmt::join(share.gpus, ","), to_text(share.cpus)));
  }
  return texts;
}

TEST(GpusPerRank, BindsRanksNearTheirGpus) {
  EXPECT_THAT(shares(all_gpus, 1, 8),
              ElementsAre("0 on 0-1", "1 on 2-3", "2 on 4-5", "3 on 6-7", "4 on 8-9", "5 on 10-11",
                          "6 on 12-13", "7 on 14-15"));
  EXPECT_THAT(shares(all_gpus, 2, 3), ElementsAre("0,1 on 0-3", "2,3 on 4-7", "4,5 on 8-15"));
  EXPECT_THAT(shares(all_gpus, 8, 1), ElementsAre("0,1,2,3,4,5,6,7 on 0-15"));
  EXPECT_THAT(shares(all_gpus, 4, 2, {}, {.is_off = true}),
              ElementsAre("0,1,2,3 on ", "4,5,6,7 on "));
}

TEST(GpusPerRank, StaysWithinWhatIsVisibleAndAllowed) {
  EXPECT_THAT(shares({6, 1, 5}, 1, 3), ElementsAre("6 on 8-11", "1 on 0-7", "5 on 12-15"));
  EXPECT_THAT(shares({6, 1, 5, 3}, 2, 2), ElementsAre("6,5 on 8-15", "1,3 on 0-7"));
  EXPECT_THAT(shares({0, 1, 7}, 1, 3, CpuSet{2, 9}), ElementsAre("0 on 2", "1 on 2", "7 on 9"));
  EXPECT_THAT(shares({7}, 1, 1, CpuSet{2, 3}), ElementsAre("7 on 2-3"));
}

TEST(NearestGpu, IsInTheRanksPackageAndSharedLast) {
  EXPECT_THAT(nearest_gpus(gpu_node(), addresses_of(all_gpus), {{9}, {0}, {10}, {1}}),
              ElementsAre(4, 0, 5, 1));
  EXPECT_THAT(nearest_gpus(gpu_node(), addresses_of({7, 0}), {{0}, {8}, {1}}),
              ElementsAre(1, 0, 1));
  // Sharing a GPU would rule out NCCL, which costs more than a far one does.
  EXPECT_THAT(nearest_gpus(gpu_node(), addresses_of({7, 0}), {{0}, {1}}), ElementsAre(1, 0));
}

}  // namespace
}  // namespace troupe::testing
