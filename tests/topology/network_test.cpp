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
  EXPECT_THAT(ucx::best_verbs_ports(active_verbs_ports(files.root), {}),
              ElementsAre("mlx5_0:1", "mlx5_1:2"));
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

struct Port {
  std::string card;
  std::string link_layer = "InfiniBand";
  std::string rate = "100 Gb/sec (4X EDR)";
  std::string subnet = "fe80:0000:0000:0000";
};

std::vector<std::string> best_of(const std::vector<Port>& ports, const std::string& nearest) {
  std::map<std::string, std::string> texts;
  for (const Port& port : ports) {
    const std::string folder = "sys/class/infiniband/" + port.card + "/ports/1/";
    texts[folder + "state"] = "4: ACTIVE\n";
    texts[folder + "link_layer"] = port.link_layer + "\n";
    texts[folder + "rate"] = port.rate + "\n";
    texts[folder + "gids/0"] = port.subnet + ":0002:c903:0000:000" + port.card.back() + "\n";
  }
  return ucx::best_verbs_ports(active_verbs_ports(Files(texts).root), {nearest});
}

TEST(Network, TheNearestOfEqualPortsServesOrElseAll) {
  EXPECT_THAT(best_of({{"mlx5_1"}, {"mlx5_10"}}, "mlx5_1"), ElementsAre("mlx5_1:1"));
  EXPECT_THAT(best_of({{"mlx5_1"}, {"mlx5_10"}}, "mlx5_0"), SizeIs(2));
}

TEST(Network, FarInfinibandComesBeforeNearEthernet) {
  for (const char* rate : {"25 Gb/sec (1X EDR)", "200 Gb/sec (4X HDR)"}) {
    EXPECT_THAT(best_of({{"mlx5_0"}, {"mlx5_1", "Ethernet", rate}}, "mlx5_1"),
                ElementsAre("mlx5_0:1"));
  }
}

TEST(Network, AFastFarPortComesBeforeASlowNearOne) {
  for (const char* layer : {"InfiniBand", "Ethernet"}) {
    EXPECT_THAT(best_of({{"mlx5_0", layer}, {"mlx5_1", layer, "56 Gb/sec (4X FDR)"}}, "mlx5_1"),
                ElementsAre("mlx5_0:1"));
  }
}

TEST(Network, EveryRankIsOnEveryFabric) {
  const Port storage{.card = "mlx5_2", .subnet = "fec0:0000:0000:0001"};
  EXPECT_THAT(best_of({{"mlx5_0"}, storage}, "mlx5_2"), ElementsAre("mlx5_0:1", "mlx5_2:1"));
}

}  // namespace
}  // namespace troupe::testing
