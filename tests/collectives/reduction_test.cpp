// The algorithms that combine data.
#include "collectives/choose.h"
#include "collectives/fixture.h"

namespace troupe::testing {
namespace {

using collectives::Input;
using collectives::Output;
using Numbers = std::vector<std::uint64_t>;

// Composes the maps x -> a * x + b, held as two halves of a number. It does not commute.
class Composition final : public CustomOperation {
 public:
  void apply(const std::byte* left, const std::byte* right, std::byte* result,
             std::size_t bytes) const override {
    for (std::size_t at = 0; at < bytes; at += 8) {
      std::array<std::uint32_t, 2> first{};
      std::array<std::uint32_t, 2> second{};
      std::memcpy(first.data(), left + at, 8);
      std::memcpy(second.data(), right + at, 8);
      const std::array composed{first[0] * second[0], first[1] * second[0] + second[1]};
      std::memcpy(result + at, composed.data(), 8);
    }
  }
};

Output bytes_of(auto& values) { return std::as_writable_bytes(std::span(values)); }

// Calls reduce(inputs, expected, reduction) for each size and each operation that is allowed.
void for_each_problem(std::size_t ranks, bool keeps_rank_order, auto reduce) {
  const Composition composition;
  std::vector reductions{predefined_reduction(Operation::sum, Element::uint64)};
  if (keeps_rank_order)
    reductions.push_back({.custom = &composition, .element_bytes = 8, .is_commutative = false});
  for (const Reduction& reduction : reductions) {
    for (const std::size_t count : {0U, 3U, 301U}) {
      SCOPED_TRACE(count);
      std::vector inputs(ranks, Numbers(count));
      for (std::uint64_t next = 0; Numbers & input : inputs) {
        for (std::uint64_t& number : input) number = hash_together(1, next++) | 1;
      }
      Numbers expected = inputs[0];
      for (Numbers& input : std::span(inputs).subspan(1)) {
        reduction.apply(bytes_of(expected).data(), bytes_of(input).data(),
                        bytes_of(expected).data(), 8 * count);
      }
      reduce(inputs, expected, reduction);
    }
  }
}

TEST_P(EveryAlgorithm, Reduces) {
  for_each<Task(Team, Input, Output, Reduction, int)>(
      {TROUPE_FLAT(tree_reduce), TROUPE_FLAT(halving_reduce), TROUPE_DIVIDED(hierarchical_reduce)},
      [](Cluster& cluster, auto candidate) {
        for_each_problem(ranks(), candidate.keeps_rank_order,
                         [&](auto inputs, const Numbers& expected, const Reduction& reduction) {
                           for (const int root : roots()) {
                             const bool is_in_place = root > 0;
                             Numbers result = is_in_place ? inputs[static_cast<std::size_t>(root)]
                                                          : Numbers(expected.size());
                             cluster.run([&](const Team& team) {
                               const bool is_root = team.rank() == root;
                               return candidate.start(
                                   team,
                                   bytes_of(is_root && is_in_place ? result : own(inputs, team)),
                                   is_root ? bytes_of(result) : Output(), reduction, root);
                             });
                             EXPECT_TRUE(result == expected) << root;
                           }
                         });
      });
}

TEST_P(EveryAlgorithm, Allreduces) {
  for_each<Task(Team, Input, Output, Reduction)>(
      {TROUPE_FLAT(flat_allreduce),
       {.name = "flat_shares_allreduce",
        .start = collectives::flat_shares_allreduce,
        .keeps_rank_order = false},
       TROUPE_FLAT(doubling_allreduce),
       TROUPE_FLAT(halving_allreduce),
       {.name = "ring_allreduce", .start = collectives::ring_allreduce, .keeps_rank_order = false},
       TROUPE_DIVIDED(hierarchical_allreduce)},
      [](Cluster& cluster, auto candidate) {
        for_each_problem(ranks(), candidate.keeps_rank_order,
                         [&](auto inputs, const Numbers& expected, const Reduction& reduction) {
                           std::vector results(ranks(), Numbers(expected.size()));
                           for (auto* outputs : {&results, &inputs}) {
                             cluster.run([&](const Team& team) {
                               return candidate.start(team, bytes_of(own(inputs, team)),
                                                      bytes_of(own(*outputs, team)), reduction);
                             });
                             EXPECT_TRUE(*outputs == std::vector(ranks(), expected))
                                 << (outputs == &inputs ? "in place" : "");
                           }
                         });
      });
}

TEST_P(EveryAlgorithm, ReduceScatters) {
  for_each<Task(Team, Blocks, Output, Reduction)>(
      {TROUPE_FLAT(whole_reduce_scatter),
       TROUPE_FLAT(halving_reduce_scatter),
       {.name = "ring_reduce_scatter",
        .start = collectives::ring_reduce_scatter,
        .keeps_rank_order = false}},
      [](Cluster& cluster, auto candidate) {
        for_each_problem(ranks(), candidate.keeps_rank_order,
                         [&](auto inputs, const Numbers& expected, const Reduction& reduction) {
                           Numbers gathered(expected.size());
                           const Blocks results = Blocks::shares(bytes_of(gathered), size(), 8);
                           cluster.run([&](const Team& team) {
                             return candidate.start(team, results.over(bytes_of(own(inputs, team))),
                                                    results.of(team.rank()).bytes(), reduction);
                           });
                           EXPECT_TRUE(gathered == expected);
                         });
      });
}

TEST_P(EveryAlgorithm, Scans) {
  Cluster cluster(size());
  for_each_problem(
      ranks(), true, [&](auto inputs, const Numbers& /*total*/, const Reduction& reduction) {
        auto running = inputs;
        for (std::size_t rank = 1; rank < ranks(); ++rank) {
          const Output mine = bytes_of(running[rank]);
          reduction.apply(bytes_of(running[rank - 1]).data(), mine.data(), mine.data(),
                          mine.size());
        }
        for (const bool is_exclusive : {false, true}) {
          auto results = inputs;
          cluster.run([&](const Team& team) {
            return scan(team, bytes_of(own(results, team)), bytes_of(own(results, team)), reduction,
                        is_exclusive);
          });
          EXPECT_TRUE(results[0] == inputs[0] &&
                      std::equal(results.begin() + is_exclusive, results.end(), running.begin()));
        }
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
  const Reduction sum = predefined_reduction(Operation::sum, Element::c_float);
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

TEST(Choose, WeighsSizeShapeAndOrder) {
  using enum collectives::Algorithm;
  const auto allreduce = [](std::size_t bytes, int ranks, std::optional<Level> divided_at,
                            bool needs_rank_order) {
    return collectives::choose({collectives::Collective::allreduce, bytes, ranks,
                                divided_at == Level::node, divided_at, needs_rank_order})
        .algorithm;
  };
  EXPECT_EQ(allreduce(8, 6, {}, false), flat);
  EXPECT_EQ(allreduce(8, 6, {}, true), doubling);
  EXPECT_EQ(allreduce(1 << 20, 6, {}, false), flat_shares);
  EXPECT_EQ(allreduce(8, 12, {}, false), doubling);
  EXPECT_EQ(allreduce(1 << 20, 16, {}, false), halving);
  EXPECT_EQ(allreduce(1 << 20, 12, {}, false), ring);
  EXPECT_EQ(allreduce(1 << 20, 6, Level::node, false), hierarchical);
  EXPECT_EQ(allreduce(1 << 20, 6, Level::node, true), halving);
  EXPECT_EQ(allreduce(8, 8, Level::package, false), hierarchical);
  EXPECT_EQ(allreduce(1 << 20, 16, Level::package, false), halving);
}

}  // namespace
}  // namespace troupe::testing
