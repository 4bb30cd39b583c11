// Describing a team's situation to `choose`, and its choice to the user.
#pragma once

#include "collectives/choose.h"
#include "collectives/team.h"
#include "engine/area.h"

namespace troupe::collectives {

[[gnu::always_inline]] inline Situation situation_of(const Team& team, Collective collective,
                                                     std::size_t bytes) {
  Situation situation{collective, bytes, team.size(), team.spans_nodes()};
  if (const Hierarchy* parts = team.hierarchy()) {
    situation.hierarchy = {parts->level, parts->smallest_domain, parts->largest_domain,
                           parts->is_in_rank_order};
  }
  situation.lane_count = team.lane_count();
  situation.has_area = team.area() != nullptr;
  return situation;
}

[[gnu::always_inline]] inline Situation situation_of(const Team& team, Collective collective,
                                                     std::size_t bytes,
                                                     const Reduction& reduction) {
  Situation situation = situation_of(team, collective, bytes);
  situation.needs_rank_order = !reduction.is_commutative;
  situation.element_bytes = reduction.element_bytes;
  if (situation.has_area) situation.core_cache_bytes = team.area()->traits().core_cache_bytes;
  return situation;
}

// Adds what TROUPE_ALGORITHMS says. Only a call that is signed can tell if another rank's differs.
[[gnu::cold]] Situation with_forced_algorithm(const Team& team, Situation situation);

// Whether TROUPE_EXPLAIN is on, and this is the rank that speaks for the team.
inline bool explains(const Team& team) {
  return team.engine().explainer.enabled() && team.rank() == 0 && team.size() > 1;
}

// Prints what `choose` says of the situation, once for each distinct line.
[[gnu::cold]] void explain(const Team& team, const Situation& situation);
[[gnu::cold]] Algorithm choose_and_explain(const Team& team, Situation situation);
[[gnu::cold]] void explain_segments(const Team& team, Collective collective);

// What `choose` says of the situation that `describe()` gives, which is also explained. Describing
// it twice lets the usual case compute only what `choose` looks at.
[[gnu::always_inline]] inline Algorithm algorithm_for(const Team& team, const auto& describe) {
  const Engine& engine = team.engine();
  if (engine.forcing.algorithms != nullptr || engine.explainer.enabled()) [[unlikely]]
    return choose_and_explain(team, describe());
  return choose(describe()).algorithm;
}

}  // namespace troupe::collectives
