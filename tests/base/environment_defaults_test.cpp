#include "base/environment_defaults.h"

#include <gtest/gtest.h>
#include <hwloc.h>

#include <cstdlib>
#include <thread>

namespace troupe::testing {
namespace {

// hwloc takes the machine from this variable, if it is set.
constexpr const char* machine_variable = "HWLOC_SYNTHETIC";

int cpus_that_hwloc_sees() {
  hwloc_topology_t topology = nullptr;
  hwloc_topology_init(&topology);
  hwloc_topology_load(topology);
  const int count = hwloc_get_nbobjs_by_type(topology, HWLOC_OBJ_PU);
  hwloc_topology_destroy(topology);
  return count;
}

TEST(EnvironmentDefaults, ReachOnlyTheLibraryOnThisThreadWhileTheyLive) {
  const int real_count = cpus_that_hwloc_sees();
  {
    const EnvironmentDefaults defaults(hwloc_topology_init, {{machine_variable, "pu:997"}});
    EXPECT_EQ(cpus_that_hwloc_sees(), 997);
    EXPECT_EQ(std::getenv(machine_variable), nullptr);
    std::thread([&] { EXPECT_EQ(cpus_that_hwloc_sees(), real_count); }).join();
  }
  EXPECT_EQ(cpus_that_hwloc_sees(), real_count);
}

TEST(EnvironmentDefaults, GiveWayToTheUser) {
  const EnvironmentDefaults defaults(hwloc_topology_init, {{machine_variable, "pu:997"}});
  setenv(machine_variable, "pu:991", 1);
  EXPECT_EQ(cpus_that_hwloc_sees(), 991);
  unsetenv(machine_variable);
}

}  // namespace
}  // namespace troupe::testing
