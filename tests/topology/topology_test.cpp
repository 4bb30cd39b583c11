#include "topology/topology.h"

#include <gmock/gmock.h>

#include "engine/wait_policy.h"
#include "support/files.h"
#include "topology/placement.h"

namespace troupe::testing {
namespace {

using ::testing::Each;
using ::testing::ElementsAre;

// Sixteen CPUs: two to a core, four to a cache, eight to a package.
Topology machine() { return Topology::synthetic("package:2 l3:2 core:2 pu:2"); }

CpuSet cpus_from(int first, int last) {
  CpuSet cpus;
  for (int cpu = first; cpu <= last; ++cpu) cpus.insert(cpu);
  return cpus;
}

std::vector<std::string> placement(const CpuSet& allowed, std::optional<int> quota, int ranks,
                                   const Binding& binding = {}) {
  std::vector<std::string> shares;
  for (const CpuSet& share : place_ranks(machine(), allowed, quota, ranks, binding))
    shares.push_back(to_text(share));
  EXPECT_EQ(std::ssize(shares), ranks);
  return shares;
}

TEST(Placement, GivesEqualSharesOfWholeCores) {
  EXPECT_THAT(placement(cpus_from(0, 15), {}, 1), ElementsAre("0-15"));
  EXPECT_THAT(placement(cpus_from(0, 15), {}, 2), ElementsAre("0-7", "8-15"));
  EXPECT_THAT(placement(cpus_from(0, 15), {}, 3), ElementsAre("0-3", "4-7", "10-13"));
}

TEST(Placement, StaysWithinTheInheritedMask) {
  EXPECT_THAT(placement({1, 2, 3, 9, 14}, {}, 2), ElementsAre("1-3", "9,14"));
}

TEST(Placement, BindsNothingWhenCrowded) {
  EXPECT_THAT(placement(cpus_from(0, 15), {}, 9), Each(""));
  EXPECT_THAT(placement(cpus_from(0, 15), 2, 4), Each(""));
  EXPECT_THAT(placement(cpus_from(0, 15), 2, 2), ElementsAre("0-7", "8-15"));
}

TEST(Placement, BindsToTheUnitAskedFor) {
  const auto bound_to = [](Unit unit, int ranks) {
    return placement(cpus_from(0, 15), {}, ranks, {.unit = unit});
  };
  EXPECT_THAT(bound_to(Unit::cpu, 3), ElementsAre("0", "1", "2"));
  EXPECT_THAT(bound_to(Unit::core, 3), ElementsAre("0-1", "2-3", "4-5"));
  EXPECT_THAT(bound_to(Unit::cache, 2), ElementsAre("0-3", "8-11"));
  EXPECT_THAT(bound_to(Unit::package, 4), ElementsAre("0-7", "0-7", "8-15", "8-15"));
  EXPECT_EQ(bound_to(Unit::core, 9).back(), "0-1");
  EXPECT_THAT(placement(cpus_from(0, 15), {}, 2, {.is_off = true}), Each(""));
}

TEST(Placement, TakesPackagesInTurn) {
  EXPECT_THAT(placement(cpus_from(0, 15), {}, 4, {.ranks_per_region = 1}),
              ElementsAre("0-3", "8-11", "4-7", "12-15"));
  EXPECT_THAT(placement(cpus_from(0, 15), {}, 3, {.cores_each = 1, .ranks_per_region = 2}),
              ElementsAre("0-1", "2-3", "8-9"));
}

TEST(Topology, FindsPackagesAndCachesAfterATripThroughXml) {
  const Topology topology = Topology::from_xml(machine().to_xml());
  const auto place = [&](int first, int last) {
    const Place found = topology.place_of(cpus_from(first, last));
    return std::pair(found.package, found.cache);
  };
  EXPECT_EQ(place(12, 13), std::pair(1, 3));
  EXPECT_EQ(place(0, 7), std::pair(0, Place::everywhere));
  EXPECT_EQ(place(7, 8), std::pair(Place::everywhere, Place::everywhere));
}

TEST(Topology, FindsTheNumaNodeWithinAPackage) {
  const Topology topology = Topology::synthetic("package:2 l3:1 group:2 [numa] core:2 pu:2");
  EXPECT_EQ(topology.place_of(cpus_from(12, 13)).numa_node, 3);
  EXPECT_EQ(topology.place_of(cpus_from(0, 7)).numa_node, Place::everywhere);
}

TEST(Topology, GivesTheSizeOfOneCacheOfEachLevel) {
  const CacheSizes sizes =
      Topology::synthetic("l3:2(size=33554432) l2:4(size=1048576) core:1 pu:2").cache_sizes();
  EXPECT_EQ(sizes.core_bytes, 1 << 20);
  EXPECT_EQ(sizes.shared_bytes, 32 << 20);
  EXPECT_EQ(Topology::synthetic("core:2 pu:1").cache_sizes().shared_bytes, 0);
}

std::optional<int> quota_with(const std::map<std::string, std::string>& files) {
  return cpu_quota(Files(files).root);
}

TEST(CpuQuota, IsTheTightestAmongAncestors) {
  EXPECT_EQ(quota_with({{"proc/self/cgroup", "0::/a/b\n"},
                        {"sys/fs/cgroup/a/b/cpu.max", "max 100000\n"},
                        {"sys/fs/cgroup/a/cpu.max", "250000 100000\n"},
                        {"sys/fs/cgroup/cpu.max", "800000 100000\n"}}),
            2);
  EXPECT_EQ(quota_with({{"proc/self/cgroup", "3:cpuset:/x\n2:cpu,cpuacct:/docker/abc\n"},
                        {"sys/fs/cgroup/cpu/cpu.cfs_quota_us", "50000\n"},
                        {"sys/fs/cgroup/cpu/cpu.cfs_period_us", "100000\n"}}),
            1);
  EXPECT_EQ(quota_with({{"proc/self/cgroup", "0::/\n"}, {"sys/fs/cgroup/cpu.max", "max 100000\n"}}),
            std::nullopt);
}

TEST(WaitPolicy, SpinsOnlyWithACpuForEachRank) {
  EXPECT_GT(choose_wait_policy(4, 4, {}).spin.count(), 0);
  EXPECT_EQ(choose_wait_policy(5, 4, {}).spin.count(), 0);
  EXPECT_EQ(choose_wait_policy(4, 64, 2).spin.count(), 0);
  EXPECT_LT(choose_wait_policy(4, 64, 2).yield, choose_wait_policy(5, 4, {}).yield);
}

}  // namespace
}  // namespace troupe::testing
