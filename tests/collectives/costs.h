// What each collective asks of the network, beside the least that any algorithm could.
#pragma once

#include <algorithm>
#include <bit>
#include <string_view>
#include <vector>

#include "collectives/collectives.h"
#include "communicator/constructors.h"
#include "support/cluster.h"

namespace troupe::testing {

struct Cost {
  std::string_view collective;
  std::size_t bytes;  // Of a block, where there are blocks.
  Traffic traffic;
  std::size_t fewest_bytes;  // Into or out of the busiest node.
};

// For nodes that each send one message at a time.
inline std::size_t fewest_rounds(std::size_t nodes) { return std::bit_width(nodes - 1); }

// Each node has consecutive ranks. Beside 8 bytes, it tries each of `sizes` for all of the data.
inline std::vector<Cost> count_costs(std::size_t nodes, std::size_t node_size,
                                     std::vector<std::size_t> sizes) {
  using collectives::Blocks;
  using collectives::Team;
  constexpr std::size_t small = 8;
  // In larger ones, all the ranks' copies would outgrow the memory of one machine.
  const std::size_t most_for_scan = (std::size_t{1} << 32) / (nodes * node_size);
  const std::size_t most_for_alltoall = (std::size_t{1} << 28) / (nodes * node_size);
  const std::size_t ranks = nodes * node_size;
  const std::size_t ranks_elsewhere = ranks - node_size;
  Cluster cluster(static_cast<int>(ranks), {.place_of = [=](int rank) {
                    return Place{static_cast<std::size_t>(rank) / node_size};
                  }});
  const Reduction sum = predefined_reduction(ReduceOp::sum, Element::uint64);
  sizes.insert(sizes.begin(), small);
  // All ranks share it, as no result is read.
  std::vector<std::byte> memory(std::max(std::ranges::max(sizes), sizeof(SplitEntry) * ranks));
  std::vector<Cost> costs;
  const auto count = [&](const char* name, std::size_t bytes, std::size_t fewest, auto start) {
    costs.push_back({name, bytes, cluster.measure(start), fewest});
  };

  count("barrier", 0, 0, collectives::barrier);
  for (const std::size_t bytes : sizes) {
    const auto data = std::span(memory).first(bytes);
    count("broadcast", bytes, bytes, [&](const Team& team) { return broadcast(team, data, 0); });
    count("reduce", bytes, bytes, [&](const Team& team) {
      return reduce(team, data, data.first(team.rank() == 0 ? bytes : 0), sum, 0);
    });
    count("allreduce", bytes, 2 * bytes * (nodes - 1) / nodes,
          [&](const Team& team) { return allreduce(team, data, data, sum); });
    if (bytes <= most_for_scan)
      count("scan", bytes, bytes,
            [&](const Team& team) { return scan(team, data, data, sum, false); });

    const std::size_t block = bytes == small ? small : bytes / ranks / small * small;
    const std::size_t elsewhere = block * ranks_elsewhere;
    const Blocks all = Blocks::equal(std::span(memory).first(block * ranks), block);
    count("gather", block, elsewhere,
          [&](const Team& team) { return gather(team, all.of(team.rank()), all, 0); });
    count("scatter", block, elsewhere,
          [&](const Team& team) { return scatter(team, all, all.of(team.rank()), 0); });
    count("allgather", block, elsewhere,
          [&](const Team& team) { return allgather(team, all.of(team.rank()), all); });
    count("reduce-scatter", block, elsewhere,
          [&](const Team& team) { return reduce_scatter(team, all, all.of(team.rank()), sum); });
    if (bytes <= most_for_alltoall)
      count("alltoall", block, elsewhere * node_size,
            [&](const Team& team) { return alltoall(team, all, all); });
  }
  // `split` blocks, so this is its one exchange. At worst a node needs every rank's vote.
  const Blocks entries =
      Blocks::equal(std::span(memory).first(sizeof(SplitEntry) * ranks), sizeof(SplitEntry));
  count("Comm_split", sizeof(SplitEntry), sizeof(SplitEntry) * ranks_elsewhere,
        [&](const Team& team) { return allgather(team, entries.of(team.rank()), entries); });
  return costs;
}

}  // namespace troupe::testing
