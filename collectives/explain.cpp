#include "collectives/explain.h"

#include <fmt/core.h>

namespace troupe::collectives {

void explain(const Team& team, Situation situation, bool is_inline) {
  const Choice choice = choose(situation);
  std::string where = situation.spans_nodes ? "over the network" : "over shared memory";
  if (situation.hierarchy_level == Level::node) where = "over shared memory and the network";
  if (situation.is_inter) where = fmt::format("with a remote group of {}", team.across().size());
  std::string algorithm(facts_of(choice.algorithm).name);
  if (choice.algorithm == Algorithm::hierarchical)
    algorithm += fmt::format(" across {}", plural_name_of(team.hierarchy()->level));
  team.engine().explainer.say_once(
      fmt::format("{} on {} ranks {}: {}{}, because {}", name_of(situation.collective),
                  situation.ranks, where, algorithm, is_inline ? ", inline" : "", choice.reason));
}

void explain_segments(const Team& team, Collective collective) {
  team.engine().explainer.say_once(
      fmt::format("{} on {} ranks: in segments of {} MiB, because that bounds its working memory",
                  name_of(collective), team.size(), rules::segment_bytes >> 20));
}

}  // namespace troupe::collectives
