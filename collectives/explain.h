// Describing a team's situation to `choose`, and its choice to the user.
#pragma once

#include "collectives/choose.h"
#include "collectives/team.h"

namespace troupe::collectives {

[[gnu::always_inline]] inline Situation situation_of(const Team& team, Collective collective,
                                                     std::size_t bytes,
                                                     bool needs_rank_order = false) {
  const Hierarchy* hierarchy = team.hierarchy();
  return {collective,
          bytes,
          team.size(),
          team.spans_nodes(),
          hierarchy ? std::optional(hierarchy->level) : std::nullopt,
          needs_rank_order,
          collective == Collective::allreduce && !team.spans_nodes() ? team.core_cache_bytes() : 0};
}

// Whether TROUPE_EXPLAIN is on, and this is the rank that speaks for the team.
inline bool explains(const Team& team) {
  return team.engine().explainer.enabled() && team.rank() == 0 && team.size() > 1;
}

// Prints what `choose` says of the situation, once for each distinct line.
[[gnu::cold]] void explain(const Team& team, Situation situation, bool is_inline = false);
[[gnu::cold]] void explain_segments(const Team& team, Collective collective);

// What `choose` says, which is also explained.
[[gnu::always_inline]] inline Algorithm algorithm_for(const Team& team,
                                                      const Situation& situation) {
  if (explains(team)) [[unlikely]]
    explain(team, situation);
  return choose(situation).algorithm;
}

}  // namespace troupe::collectives
