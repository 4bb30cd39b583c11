#include "collectives/catalogue.h"

#include <fmt/format.h>

#include <array>
#include <vector>

#include "base/size_ranges.h"
#include "collectives/choose.h"
#include "collectives/forced.h"

namespace troupe::collectives {
namespace {

constexpr std::size_t example_cache_bytes = 1 << 20;

struct Example {
  std::string_view title;
  Situation situation;
};

std::vector<Example> examples_for(Collective collective) {
  using enum Collective;
  const Situation nodes{.ranks = 16, .spans_nodes = true};
  const Situation full_nodes{.ranks = 64, .spans_nodes = true, .hierarchy = {{Level::node, 8, 8}}};
  std::vector<Example> examples{
      {"2 ranks of one node", {.ranks = 2, .has_area = true}},
      {"24 ranks of one node", {.ranks = 24, .has_area = true}},
      {"The same, before they have an area", {.ranks = 24}},
      {"192 ranks in 2 packages",
       {.ranks = 192, .hierarchy = {{Level::package, 96, 96}}, .has_area = true}},
      {"3 nodes of 1 rank", {.ranks = 3, .spans_nodes = true}},
      {"16 nodes of 1 rank", nodes},
      {"8 nodes of 8 ranks", full_nodes}};
  if (is_reduction(collective) || collective == allgather) {
    Situation ordered = full_nodes;
    ordered.needs_rank_order = true;
    examples.push_back(
        {collective == allgather ? "The same, with unequal blocks" : "The same, in rank order",
         ordered});
  }
  if (collective == gather || collective == scatter || collective == alltoall) {
    examples.push_back(
        {"Unequal blocks, in one node", {.ranks = 8, .has_area = true, .is_pairwise = true}});
    examples.push_back(
        {"Unequal blocks, between nodes", {.ranks = 8, .spans_nodes = true, .is_pairwise = true}});
  }
  if (collective == neighborhood) return {{"Any ranks", {.ranks = 8, .is_pairwise = true}}};
  if (collective != barrier)
    examples.push_back({"8 ranks of one node, on GPUs", {.ranks = 8, .memory = MemoryUse::device}});
  if (collective != scan && collective != exclusive_scan)
    examples.push_back({"An intercommunicator", {.ranks = 8, .is_inter = true}});
  return examples;
}

std::string algorithms_by_size(Situation situation) {
  const auto algorithm_at = [&](std::size_t bytes) {
    situation.bytes = bytes;
    return facts_of(choose(situation).algorithm).name;
  };
  return situation.collective == Collective::barrier ? std::string(algorithm_at(0))
                                                     : choices_by_size(0, algorithm_at);
}

}  // namespace

std::string algorithm_catalogue() {
  std::string text =
      "## Collective algorithms\n\n"
      "Costs are for p ranks and n bytes, where n counts all of a rank's blocks together. A "
      "message has a latency L, takes\nits sender an overhead o, and moves at a bandwidth b.\n\n"
      "| algorithm | in `TROUPE_ALGORITHMS` | idea | cost |\n| --- | --- | --- | --- |\n";
  for (std::size_t index = 0; index < algorithm_count; ++index) {
    const AlgorithmFacts facts = facts_of(static_cast<Algorithm>(index));
    std::vector<std::string> calls(facts.collectives.size());
    std::ranges::transform(facts.collectives, calls.begin(), key_of);
    const std::string key =
        calls.empty() ? "" : fmt::format("`{}`, for {}", facts.key, fmt::join(calls, ", "));
    text += fmt::format("| {} | {} | {} | {} |\n", facts.name, key, facts.idea, facts.cost);
  }
  text += fmt::format(
      "\n## When each is chosen\n\n"
      "The tables show the choice for some example layouts as n grows, on cores with {} of cache "
      "each. A reduction runs\nin rank order if its operation does not commute, or with "
      "`TROUPE_REPRODUCIBLE=1`. Between nodes and on\nintercommunicators, a reduction of more than "
      "{} runs in segments of that size, and each segment chooses for itself.\nLanes cut their "
      "own, except in a reduce-scatter.\n",
      size_in_words(example_cache_bytes), size_in_words(rules::segment_bytes));
  for (std::size_t index = 0; index < collective_count; ++index) {
    const auto collective = static_cast<Collective>(index);
    std::string title(name_of(collective));
    title.front() = static_cast<char>(title.front() - 'a' + 'A');
    text += fmt::format("\n### {}\n\n| ranks | algorithm |\n| --- | --- |\n", title);
    for (Example& example : examples_for(collective)) {
      example.situation.collective = collective;
      example.situation.core_cache_bytes = example_cache_bytes;
      text += fmt::format("| {} | {} |\n", example.title, algorithms_by_size(example.situation));
    }
  }
  return text;
}

}  // namespace troupe::collectives
