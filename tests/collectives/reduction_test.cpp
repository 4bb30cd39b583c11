// The algorithms that combine data.
#include "collectives/fixture.h"
#include "memory/opaque_memory.h"

namespace troupe::testing {
namespace {

// One reduction to try. `view` presents a rank's numbers in that rank's kind of memory.
struct Problem {
  std::vector<Numbers> inputs;
  Numbers total;
  Reduction reduction;
  std::function<Buffer(Numbers&, const Team&)> view;
};

enum class Kinds : std::uint8_t { host, device, mixed };

// Calls solve(problem) for each size, each operation that is allowed, and each kind of memory.
void for_each_problem(std::size_t ranks, const auto& candidate, auto solve) {
  const Composition composition;
  std::vector reductions{predefined_reduction(ReduceOp::sum, Element::uint64)};
  if (candidate.keeps_rank_order)
    reductions.push_back({.custom = &composition, .element_bytes = 8, .is_commutative = false});
  const std::array<std::pair<std::size_t, Kinds>, 5> cases{{{0, Kinds::host},
                                                            {3, Kinds::host},
                                                            {301, Kinds::host},
                                                            {301, Kinds::device},
                                                            {3, Kinds::mixed}}};
  for (const Reduction& reduction : reductions) {
    for (const auto& [count, kinds] : cases) {
      SCOPED_TRACE(::testing::Message() << count << " numbers, kinds " << static_cast<int>(kinds));
      Problem problem{.inputs = std::vector(ranks, Numbers(count)), .reduction = reduction};
      for (std::uint64_t next = 0; Numbers & input : problem.inputs) {
        for (std::uint64_t& number : input) number = hash_together(1, next++) | 1;
      }
      problem.total = problem.inputs[0];
      for (Numbers& input : std::span(problem.inputs).subspan(1))
        reduce(reduction, bytes_of(problem.total), bytes_of(input), bytes_of(problem.total));

      OpaqueMemory device;
      problem.view = [&device, kinds = kinds](Numbers& numbers, const Team& team) {
        const bool is_hidden =
            kinds == Kinds::device || (kinds == Kinds::mixed && team.rank() % 2 == 0);
        return is_hidden ? device.hide(bytes_of(numbers)) : bytes_of(numbers);
      };
      solve(problem);
      if (kinds == Kinds::device && candidate.reduces_on_device()) {
        EXPECT_GE(device.reduced_bytes, (ranks - 1) * 8 * count);
      }
    }
  }
}

TEST_P(EveryAlgorithm, Reduces) {
  for_each<Task(Team, Buffer, Buffer, Reduction, int)>(
      {TROUPE_FLAT(tree_reduce), TROUPE_FLAT(halving_reduce),
       TROUPE_HIERARCHICAL(hierarchical_reduce), TROUPE_SHARED(shared_reduce),
       TROUPE_SHARED(sliced_reduce), TROUPE_BETWEEN(nodes, lanes_reduce)},
      [](Cluster& cluster, auto candidate) {
        for_each_problem(ranks(), candidate, [&](Problem& problem) {
          for (const int root : roots()) {
            const bool is_in_place = root > 0;
            Numbers result = is_in_place ? problem.inputs[static_cast<std::size_t>(root)]
                                         : Numbers(problem.total.size());
            cluster.run([&](const Team& team) {
              const bool is_root = team.rank() == root;
              return candidate.start(
                  team,
                  problem.view(is_root && is_in_place ? result : own(problem.inputs, team), team),
                  is_root ? problem.view(result, team) : Buffer(), problem.reduction, root);
            });
            EXPECT_TRUE(result == problem.total) << root;
          }
        });
      });
}

TEST_P(EveryAlgorithm, Allreduces) {
  for_each<Task(Team, Buffer, Buffer, Reduction)>(
      {TROUPE_FLAT(doubling_allreduce),
       TROUPE_FLAT(halving_allreduce),
       {.name = "ring_allreduce", .start = collectives::ring_allreduce, .keeps_rank_order = false},
       TROUPE_HIERARCHICAL(hierarchical_allreduce),
       TROUPE_SHARED(shared_allreduce),
       TROUPE_SHARED(sliced_allreduce),
       TROUPE_BETWEEN(nodes, lanes_allreduce)},
      [](Cluster& cluster, auto candidate) {
        for_each_problem(ranks(), candidate, [&](Problem& problem) {
          std::vector results(ranks(), Numbers(problem.total.size()));
          for (auto* outputs : {&results, &problem.inputs}) {
            cluster.run([&](const Team& team) {
              return candidate.start(team, problem.view(own(problem.inputs, team), team),
                                     problem.view(own(*outputs, team), team), problem.reduction);
            });
            EXPECT_TRUE(*outputs == std::vector(ranks(), problem.total))
                << (outputs == &results ? "" : "in place");
          }
        });
      });
}

TEST_P(EveryAlgorithm, ReduceScatters) {
  for_each<Task(Team, Blocks, Buffer, Reduction)>(
      {TROUPE_FLAT(whole_reduce_scatter),
       TROUPE_FLAT(halving_reduce_scatter),
       {.name = "ring_reduce_scatter",
        .start = collectives::ring_reduce_scatter,
        .keeps_rank_order = false},
       TROUPE_SHARED(shared_reduce_scatter),
       TROUPE_BETWEEN(nodes, lanes_reduce_scatter)},
      [](Cluster& cluster, auto candidate) {
        for_each_problem(ranks(), candidate, [&](Problem& problem) {
          Numbers gathered(problem.total.size());
          cluster.run([&](const Team& team) {
            const Blocks results = Blocks::shares(problem.view(gathered, team), size(), 8);
            return candidate.start(team,
                                   results.over(problem.view(own(problem.inputs, team), team)),
                                   results.of(team.rank()), problem.reduction);
          });
          EXPECT_TRUE(gathered == problem.total);
        });
      });
}

TEST_P(EveryAlgorithm, Scans) {
  for_each<Task(Team, Buffer, Buffer, Reduction, bool)>(
      {TROUPE_FLAT(prefix_doubling_scan), TROUPE_SHARED(shared_scan),
       TROUPE_BETWEEN(nodes_in_order, lanes_scan)},
      [](Cluster& cluster, auto candidate) {
        for_each_problem(ranks(), candidate, [&](Problem& problem) {
          auto running = problem.inputs;
          for (std::size_t rank = 1; rank < ranks(); ++rank)
            reduce(problem.reduction, bytes_of(running[rank - 1]), bytes_of(running[rank]),
                   bytes_of(running[rank]));
          for (const bool is_exclusive : {false, true}) {
            auto results = problem.inputs;
            cluster.run([&](const Team& team) {
              const Buffer data = problem.view(own(results, team), team);
              return candidate.start(team, data, data, problem.reduction, is_exclusive);
            });
            EXPECT_TRUE(results[0] == problem.inputs[0] &&
                        std::equal(results.begin() + is_exclusive, results.end(), running.begin()));
          }
        });
      });
}

TEST_P(EveryAlgorithm, HypercubesRoundAlike) {
  Cluster cluster(size());
  std::vector inputs(ranks(), std::vector<float>(200));
  for (std::uint64_t next = 0; auto& input : inputs) {
    for (float& number : input)
      number = 1 / static_cast<float>(hash_together(2, next++) % 1000 + 1);
  }
  auto doubled = inputs;
  auto halved = inputs;
  auto reduced = inputs;
  const Reduction sum = predefined_reduction(ReduceOp::sum, Element::c_float);
  cluster.run([&](const Team& team) {
    return doubling_allreduce(team, bytes_of(own(inputs, team)), bytes_of(own(doubled, team)), sum);
  });
  cluster.run([&](const Team& team) {
    return halving_allreduce(team, bytes_of(own(inputs, team)), bytes_of(own(halved, team)), sum);
  });
  cluster.run([&](const Team& team) {
    return tree_reduce(team, bytes_of(own(inputs, team)), bytes_of(own(reduced, team)), sum,
                       size() - 1);
  });
  EXPECT_TRUE(doubled == std::vector(ranks(), reduced.back()) && halved == doubled);
}

}  // namespace
}  // namespace troupe::testing
