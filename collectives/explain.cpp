#include "collectives/explain.h"

#include <fmt/core.h>

#include "collectives/forced.h"

namespace troupe::collectives {

Situation with_forced_algorithm(const Team& team, Situation situation) {
  const ForcedAlgorithms* forced = team.engine().forcing.algorithms;
  if (forced != nullptr && team.signature() != 0) situation.forced = forced->find(situation);
  return situation;
}

Algorithm choose_and_explain(const Team& team, Situation situation) {
  situation = with_forced_algorithm(team, situation);
  if (explains(team)) explain(team, situation);
  return choose(situation).algorithm;
}

void explain(const Team& team, const Situation& situation) {
  const Choice choice = choose(situation);
  std::string where = situation.spans_nodes ? "over the network" : "over shared memory";
  if (situation.hierarchy && situation.spans_nodes) where = "over shared memory and the network";
  if (situation.is_inter) where = fmt::format("with a remote group of {}", team.across().size());
  std::string algorithm(facts_of(choice.algorithm).name);
  if (choice.algorithm == Algorithm::hierarchical)
    algorithm += fmt::format(" across {}", plural_name_of(team.hierarchy()->level));
  team.engine().explainer.say_once(fmt::format("{} on {} ranks {}: {}, because {}",
                                               name_of(situation.collective), situation.ranks,
                                               where, algorithm, choice.reason));
}

void explain_segments(const Team& team, Collective collective) {
  team.engine().explainer.say_once(
      fmt::format("{} on {} ranks: in segments of {} MiB, because that bounds its working memory",
                  name_of(collective), team.size(), rules::segment_bytes >> 20));
}

}  // namespace troupe::collectives
