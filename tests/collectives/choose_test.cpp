#include <gtest/gtest.h>

#include "collectives/forced.h"
#include "support/errors.h"

namespace troupe::collectives {
namespace {

using testing::fails_with;

constexpr std::size_t mebibyte = 1 << 20;

Situation in_node(Collective collective, std::size_t bytes, int ranks) {
  return {.collective = collective, .bytes = bytes, .ranks = ranks, .has_area = true};
}

Situation on_nodes(Collective collective, std::size_t bytes) {
  return {collective, bytes, 64, true, {{Level::node, 8, 8}}};
}

TEST(Choose, UsesAnAreaOnceThereIsOne) {
  using enum Collective;
  EXPECT_EQ(choose(in_node(allreduce, 8, 6)).algorithm, Algorithm::shared);
  EXPECT_EQ(choose(in_node(allreduce, mebibyte, 6)).algorithm, Algorithm::sliced);
  EXPECT_EQ(choose({allreduce, 8, 6}).algorithm, Algorithm::doubling);
  EXPECT_EQ(choose({allreduce, mebibyte, 6}).algorithm, Algorithm::halving);

  Situation huge_elements = in_node(allreduce, mebibyte, 6);
  huge_elements.element_bytes = mebibyte;
  EXPECT_EQ(choose(huge_elements).backend(), Backend::messages);
}

TEST(Choose, TakesLevelsOnlyForSmallCallsOnManyRanks) {
  const auto in_packages = [](std::size_t bytes, int ranks) {
    Situation situation = in_node(Collective::allreduce, bytes, ranks);
    situation.hierarchy = {Level::package, ranks / 2, ranks / 2};
    return choose(situation).algorithm;
  };
  EXPECT_EQ(in_packages(8, 128), Algorithm::hierarchical);
  EXPECT_EQ(in_packages(8, 4), Algorithm::shared);
  EXPECT_EQ(in_packages(mebibyte, 128), Algorithm::sliced);
}

TEST(Choose, SharesLargeCallsBetweenNodesAmongTheRanks) {
  using enum Collective;
  EXPECT_EQ(choose(on_nodes(allreduce, 8)).algorithm, Algorithm::hierarchical);
  EXPECT_EQ(choose(on_nodes(allreduce, mebibyte)).algorithm, Algorithm::lanes);
  EXPECT_EQ(choose(on_nodes(alltoall, 512)).algorithm, Algorithm::node_pairs);
  EXPECT_EQ(choose(on_nodes(alltoall, 64 * mebibyte)).algorithm, Algorithm::direct);

  Situation in_order = on_nodes(allreduce, mebibyte);
  in_order.needs_rank_order = true;
  EXPECT_EQ(choose(in_order).algorithm, Algorithm::halving);
}

TEST(Choose, SendsOnlyLargeCallsOnDeviceMemoryToNccl) {
  const auto backend = [](Collective collective, std::size_t bytes, MemoryUse memory) {
    return choose({.collective = collective, .bytes = bytes, .ranks = 4, .memory = memory})
        .backend();
  };
  EXPECT_EQ(backend(Collective::allreduce, mebibyte, MemoryUse::host), Backend::messages);
  EXPECT_EQ(backend(Collective::allreduce, mebibyte, MemoryUse::device), Backend::nccl);
  EXPECT_EQ(backend(Collective::allreduce, mebibyte, MemoryUse::device_elsewhere), Backend::nccl);
  EXPECT_EQ(backend(Collective::allreduce, 8, MemoryUse::device), Backend::messages);
  EXPECT_EQ(backend(Collective::allreduce, 8, MemoryUse::stream), Backend::nccl);
  EXPECT_EQ(backend(Collective::scan, mebibyte, MemoryUse::device), Backend::messages);
}

TEST(ForcedAlgorithms, TheFirstRuleThatCoversACallWins) {
  using enum Collective;
  const ForcedAlgorithms forced(
      " Allreduce : 4K-1M @ network = ring, allreduce:-1m=halving,\r\nbcast=tree,");
  EXPECT_EQ(forced.find(on_nodes(allreduce, 4096)), Algorithm::ring);
  EXPECT_EQ(forced.find(on_nodes(allreduce, mebibyte)), Algorithm::ring);
  EXPECT_EQ(forced.find(on_nodes(allreduce, 4095)), Algorithm::halving);
  EXPECT_EQ(forced.find(in_node(allreduce, 4096, 4)), Algorithm::halving);
  EXPECT_EQ(forced.find(on_nodes(allreduce, mebibyte + 1)), std::nullopt);
  EXPECT_EQ(forced.find(in_node(broadcast, 0, 4)), Algorithm::tree);
  EXPECT_EQ(forced.find(in_node(reduce, 0, 4)), std::nullopt);
}

TEST(ForcedAlgorithms, ARuleIsPassedOverWhereItsAlgorithmCannotRun) {
  const ForcedAlgorithms forced(
      "allreduce=ring,allreduce=shared,allreduce=lanes,alltoall=dissemination");
  Situation situation = on_nodes(Collective::allreduce, 8);
  situation.needs_rank_order = true;
  EXPECT_EQ(forced.find(situation), std::nullopt);
  EXPECT_EQ(forced.find({.collective = Collective::alltoall, .ranks = 4, .is_pairwise = true}),
            std::nullopt);
}

TEST(ForcedAlgorithms, MistakesAreNamed) {
  for (const auto& [text, words] : std::initializer_list<std::pair<const char*, const char*>>{
           {"allreduce", "must name a call and an algorithm"},
           {"alreduce=ring", R"("alreduce" is not a call; use one of barrier, bcast)"},
           {"bcast=ring", R"("ring" is not an algorithm for bcast; use one of shared, tree)"},
           {"bcast=", "is not an algorithm"},
           {"bcast@rack=tree", "node or network"},
           {"bcast:4K=tree", "must be a range"},
           {"bcast:1M-4K=tree", "must be a range"},
           {"bcast:-99999999999G=tree", "must be a range"}}) {
    EXPECT_THAT([&text = text] { return ForcedAlgorithms(text); },
                fails_with(ErrorClass::argument, words))
        << text;
  }
}

}  // namespace
}  // namespace troupe::collectives
