// The algorithms that move data without combining it.
#include "collectives/fixture.h"
#include "engine/area.h"
#include "support/errors.h"

namespace troupe::testing {
namespace {

// Empty, eager and rendezvous.
constexpr std::array<std::size_t, 3> sizes{0, 5, 300};

std::vector<Bytes> each_ranks_pattern(std::size_t ranks, std::size_t size) {
  std::vector<Bytes> blocks;
  while (blocks.size() < ranks) blocks.push_back(pattern(static_cast<int>(blocks.size()), size));
  return blocks;
}

Bytes joined(const std::vector<Bytes>& blocks) {
  Bytes whole;
  for (const Bytes& block : blocks) whole.insert(whole.end(), block.begin(), block.end());
  return whole;
}

TEST_P(EveryAlgorithm, BarrierHoldsEveryoneUntilTheLastArrives) {
  for_each<Task(Team)>(
      {TROUPE_FLAT(dissemination_barrier),
       {"doubling_barrier", collectives::doubling_barrier, Needs::power_of_two},
       TROUPE_SHARED(shared_barrier),
       TROUPE_HIERARCHICAL(hierarchical_barrier)},
      [](Cluster& cluster, auto candidate) {
        for (const int late : roots()) {
          collectives::FirstError first_error;
          std::vector<Task> tasks;
          for (int rank = 0; rank < size(); ++rank) {
            if (rank != late)
              tasks.push_back(candidate.start(cluster.next_call(rank, first_error)));
          }
          cluster.settle();
          EXPECT_TRUE(std::ranges::none_of(tasks, &Task::is_done));
          tasks.push_back(candidate.start(cluster.next_call(late, first_error)));
          cluster.run_until([&] { return std::ranges::all_of(tasks, &Task::is_done); });
        }
      });
}

TEST_P(EveryAlgorithm, Broadcasts) {
  for_each<Task(Team, Buffer, int)>(
      {TROUPE_FLAT(tree_broadcast), TROUPE_FLAT(scatter_allgather_broadcast),
       TROUPE_SHARED(shared_broadcast), TROUPE_HIERARCHICAL(hierarchical_broadcast),
       TROUPE_BETWEEN(nodes, lanes_broadcast)},
      [](Cluster& cluster, auto candidate) {
        for (const int root : roots()) {
          for (const std::size_t bytes : {0U, 5U, 5000U}) {
            std::vector<Bytes> data = each_ranks_pattern(ranks(), bytes);
            cluster.run([&](const Team& team) {
              return candidate.start(team, std::span(own(data, team)), root);
            });
            EXPECT_TRUE(data == std::vector(ranks(), pattern(root, bytes))) << root << " " << bytes;
          }
        }
      });
}

TEST_P(EveryAlgorithm, Gathers) {
  for_each<Task(Team, Buffer, Blocks, int)>(
      {TROUPE_FLAT(direct_gather), TROUPE_FLAT(tree_gather), TROUPE_SHARED(shared_gather),
       TROUPE_HIERARCHICAL(hierarchical_gather)},
      [](Cluster& cluster, auto candidate) {
        for (const int root : roots()) {
          for (const std::size_t bytes : sizes) {
            std::vector<Bytes> blocks = each_ranks_pattern(ranks(), bytes);
            Bytes whole(ranks() * bytes);
            cluster.run([&](const Team& team) {
              const Blocks all =
                  Blocks::equal(team.rank() == root ? Buffer(std::span(whole)) : Buffer(), bytes);
              const bool is_in_place = team.rank() == root && root > 0;
              if (is_in_place) copy(std::span(own(blocks, team)), all.of(root));
              return candidate.start(
                  team, is_in_place ? all.of(root) : std::span(own(blocks, team)), all, root);
            });
            EXPECT_TRUE(whole == joined(blocks)) << root << " " << bytes;
          }
        }
      });
}

TEST_P(EveryAlgorithm, Scatters) {
  for_each<Task(Team, Blocks, Buffer, int)>(
      {TROUPE_FLAT(direct_scatter), TROUPE_FLAT(tree_scatter), TROUPE_SHARED(shared_scatter),
       TROUPE_HIERARCHICAL(hierarchical_scatter)},
      [](Cluster& cluster, auto candidate) {
        for (const int root : roots()) {
          for (const std::size_t bytes : sizes) {
            const std::vector<Bytes> expected = each_ranks_pattern(ranks(), bytes);
            const Bytes whole = joined(expected);
            std::vector blocks(ranks(), Bytes(bytes));
            cluster.run([&](const Team& team) {
              const Blocks all =
                  Blocks::equal(team.rank() == root ? Buffer(std::span(whole)) : Buffer(), bytes);
              const bool is_in_place = team.rank() == root && root > 0;
              if (is_in_place) own(blocks, team) = own(expected, team);
              return candidate.start(
                  team, all, is_in_place ? all.of(root) : std::span(own(blocks, team)), root);
            });
            EXPECT_TRUE(blocks == expected && whole == joined(expected)) << root << " " << bytes;
          }
        }
      });
}

TEST_P(EveryAlgorithm, Allgathers) {
  for_each<Task(Team, Buffer, Blocks)>(
      {TROUPE_FLAT(dissemination_allgather),
       {"doubling_allgather", collectives::doubling_allgather, Needs::power_of_two},
       TROUPE_FLAT(ring_allgather),
       TROUPE_SHARED(shared_allgather),
       TROUPE_HIERARCHICAL(hierarchical_allgather),
       TROUPE_BETWEEN(equal_nodes, lanes_allgather)},
      [](Cluster& cluster, auto candidate) {
        for (const std::size_t bytes : sizes) {
          std::vector<Bytes> blocks = each_ranks_pattern(ranks(), bytes);
          std::vector wholes(ranks(), Bytes(ranks() * bytes));
          cluster.run([&](const Team& team) {
            const Blocks all = Blocks::equal(std::span(own(wholes, team)), bytes);
            const bool is_in_place = team.rank() % 2 == 1;
            if (is_in_place) copy(std::span(own(blocks, team)), all.of(team.rank()));
            return candidate.start(
                team, is_in_place ? all.of(team.rank()) : std::span(own(blocks, team)), all);
          });
          EXPECT_TRUE(wholes == std::vector(ranks(), joined(blocks))) << bytes;
        }
      });
}

// Into another buffer, and then in place.
void check_alltoall(Cluster& cluster, auto start, std::size_t ranks, std::size_t bytes) {
  std::vector<Bytes> sent = each_ranks_pattern(ranks, ranks * bytes);
  std::vector<Bytes> expected(ranks);
  for (std::size_t to = 0; to < ranks; ++to) {
    for (const Bytes& from : sent)
      expected[to].insert(expected[to].end(), from.data() + to * bytes,
                          from.data() + (to + 1) * bytes);
  }
  std::vector arrived(ranks, Bytes(ranks * bytes));
  for (auto* results : {&arrived, &sent}) {
    cluster.run([&](const Team& team) {
      return start(team, Blocks::equal(std::span(own(sent, team)), bytes),
                   Blocks::equal(std::span(own(*results, team)), bytes));
    });
    EXPECT_TRUE(*results == expected) << bytes << (results == &sent ? " in place" : "");
  }
}

TEST_P(EveryAlgorithm, Alltoalls) {
  for_each<Task(Team, Blocks, Blocks)>(
      {TROUPE_FLAT(direct_alltoall), TROUPE_FLAT(dissemination_alltoall),
       TROUPE_SHARED(shared_alltoall), TROUPE_BETWEEN(nodes, node_pairs_alltoall)},
      [](Cluster& cluster, auto candidate) {
        for (const std::size_t bytes : sizes)
          check_alltoall(cluster, candidate.start, ranks(), bytes);
      });
}

INSTANTIATE_TEST_SUITE_P(Few, EveryAlgorithm, ::testing::Range(1, 18),
                         ::testing::PrintToStringParamName());
INSTANTIATE_TEST_SUITE_P(Many, EveryAlgorithm, ::testing::Values(64),
                         ::testing::PrintToStringParamName());

TEST(Collectives, AlltoallInAnAreaWithSeveralBlocksToAPostOrSeveralPostsToABlock) {
  constexpr std::size_t post = Area::most_bytes;
  for (const std::size_t ranks : {3U, 4U}) {
    SCOPED_TRACE(ranks);
    Cluster cluster(static_cast<int>(ranks));
    cluster.open_areas();
    for (const std::size_t bytes : {post / 3 + 1, post / 2 + 1, post + 1})
      check_alltoall(cluster, collectives::shared_alltoall, ranks, bytes);
  }
}

TEST(Collectives, CrossTheNetworkOnceForEachOtherNode) {
  Cluster cluster(
      16, {.place_of = [](int rank) { return Place{static_cast<std::uint64_t>(rank % 4)}; }});
  std::vector<Bytes> data = each_ranks_pattern(16, 8);
  cluster.run([&](const Team& team) {
    return collectives::broadcast(team, std::span(own(data, team)), 6);
  });
  EXPECT_EQ(cluster.messages_between_nodes(), 3);
}

TEST(Collectives, ReportAShortContribution) {
  Cluster cluster(3);
  Bytes whole(24);
  const auto gather = [&](const Team& team) {
    return collectives::gather(team, {whole.data(), team.rank() == 2 ? 4U : 8U},
                               Blocks::equal(std::span(whole), 8), 0);
  };
  EXPECT_THAT([&] { cluster.run(gather); },
              fails_with(ErrorClass::not_same, "sent 4 bytes where this rank expected 8"));
}

TEST(Collectives, FinishEverywhereAndThenReportAShortBuffer) {
  Cluster cluster(8);
  std::vector<Bytes> data = each_ranks_pattern(8, 8);
  data[7].resize(4);
  const auto broadcast = [&](const Team& team) {
    return collectives::tree_broadcast(team, std::span(own(data, team)), 0);
  };
  EXPECT_THAT([&] { cluster.run(broadcast); },
              fails_with(ErrorClass::truncate,
                         "rank 6 of the world sent 8 bytes where this rank expected 4"));
}

}  // namespace
}  // namespace troupe::testing
