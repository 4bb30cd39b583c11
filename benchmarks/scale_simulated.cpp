// Usage: scale_simulated NODES RANKS_A_NODE. Prints a row for each collective: its name
// and size, its rounds and their bound, its messages, the bytes of the busiest rank, and a node's
// bytes and their bound.
#include <fmt/core.h>

#include <string>

#include "collectives/costs.h"

int main(int argc, char** argv) try {
  using namespace troupe::testing;
  if (argc != 3) throw std::invalid_argument("give NODES and RANKS_A_NODE");
  const std::size_t nodes = std::stoul(argv[1]);
  for (const Cost& cost : count_costs(nodes, std::stoul(argv[2]), {1 << 20, 16 << 20})) {
    fmt::print("{} {} {} {} {} {} {} {}\n", cost.collective, cost.bytes, cost.traffic.rounds,
               fewest_rounds(nodes), cost.traffic.messages, cost.traffic.bytes_of_a_rank,
               cost.traffic.bytes, cost.fewest_bytes);
  }
} catch (const std::exception& error) {
  std::fprintf(stderr, "scale_simulated: %s\n", error.what());
  return 1;
}
