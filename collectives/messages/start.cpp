#include "collectives/messages/start.h"

#include "collectives/explain.h"
#include "collectives/messages/intercommunicator.h"
#include "collectives/messages/segments.h"

namespace troupe::collectives {
namespace {

Task exchange_directly(Team team, const Operation& operation) {
  const Pattern pattern = operation.direct_messages(team);
  const Team partners = team.is_inter() ? team.across() : team;
  co_await exchange(partners, pattern);
}

Task exchange_with_root(Team team, const Operation& operation) {
  const Pattern pattern = operation.direct_messages(team);
  co_await exchange_pairwise(team, operation.collective, pattern);
}

// For sparse pairwise calls and intercommunicators, where each collective has only one algorithm.
Task start_irregular(const Team& team, const Operation& operation) {
  if (team.is_inter() ? team.engine().explainer.enabled() && team.rank() == 0 : explains(team)) {
    Situation situation = situation_of(team, operation.collective, 0);
    situation.has_area = false;
    situation.is_pairwise = operation.is_pairwise();
    situation.is_inter = team.is_inter();
    explain(team, situation);
  }
  if (operation.role == Role::bystander) return {};
  if (is_reduction(operation.collective)) return start_reduction(team, operation);
  if (operation.collective == Collective::barrier) return inter::barrier(team);
  if (operation.collective == Collective::broadcast) {
    return operation.role == Role::root ? inter::broadcast_from_root(team, operation.output)
                                        : inter::broadcast(team, operation.output, operation.root);
  }
  if (team.is_inter() || operation.stream) return exchange_directly(team, operation);
  return exchange(team, operation.parts->listed);
}

}  // namespace

Task start_messages(const Team& team, const Operation& operation) {
  if (team.is_inter()) return start_irregular(team, operation);
  if (operation.is_pairwise()) {
    if (operation.stream || operation.collective == Collective::neighborhood)
      return start_irregular(team, operation);
    return operation.collective == Collective::alltoall
               ? exchange_pairwise(team, Collective::alltoall, operation.parts->listed)
               : exchange_with_root(team, operation);
  }
  if (is_reduction(operation.collective)) return start_reduction(team, operation);
  return start_building_block(team, operation);
}

}  // namespace troupe::collectives
