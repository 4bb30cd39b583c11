#include "topology/network.h"

#include <gmock/gmock.h>

#include "support/files.h"
#include "support/gpu_node.h"
#include "transport/ucx/devices.h"

namespace troupe::testing {
namespace {

using ::testing::ElementsAre;
using ::testing::SizeIs;

TEST(Network, ListsOnlyActiveVerbsPorts) {
  const Files files({{"sys/class/infiniband/mlx5_0/ports/1/state", "4: ACTIVE\n"},
                     {"sys/class/infiniband/mlx5_0/ports/2/state", "1: DOWN\n"},
                     {"sys/class/infiniband/mlx5_1/ports/2/state", "4: ACTIVE\n"}});
  EXPECT_THAT(active_verbs_ports(files.root), ElementsAre("mlx5_0:1", "mlx5_1:2"));
}

TEST(Network, TellsAContainerBridgeFromOneOnHardware) {
  const Files files({{"sys/class/net/docker0/bridge/stp_state", ""},
                     {"sys/class/net/docker0/lower_veth1/mtu", ""},
                     {"sys/class/net/br0/bridge/stp_state", ""},
                     {"sys/class/net/br0/lower_bond0/lower_eth0/device/vendor", ""}});
  EXPECT_FALSE(may_lead_to_other_hosts("docker0", files.root));
  EXPECT_TRUE(may_lead_to_other_hosts("br0", files.root));
}

TEST(Network, NearestCardsShareThePackage) {
  const Topology node = Topology::from_xml(gpu_node().to_xml());
  EXPECT_THAT(node.nearest_network_cards({2, 3}), ElementsAre("mlx5_0", "mlx5_1"));
  EXPECT_THAT(node.nearest_network_cards({15}), ElementsAre("mlx5_2", "mlx5_3"));
  EXPECT_THAT(node.nearest_network_cards({7, 8}), SizeIs(4));
}

TEST(Network, AFarPortServesIfNoNearOneIsActive) {
  EXPECT_THAT(ucx::ports_on({"mlx5_1"}, {"mlx5_1:1", "mlx5_10:1"}), ElementsAre("mlx5_1:1"));
  EXPECT_THAT(ucx::ports_on({"mlx5_0"}, {"mlx5_1:1", "mlx5_10:1"}), SizeIs(2));
}

}  // namespace
}  // namespace troupe::testing
