#include "mpi/collective_call.h"

namespace troupe::mpi {

using collectives::Objection;

void explain_lack_of_plan(const Call& call, const Communicator& communicator) {
  call.process.router.explain(
      call.name(), {.objection = communicator.is_inter() ? Objection::intercommunicator
                                                         : Objection::no_such_collective});
}

void run_planned(const Meeting& meeting, std::size_t bytes, Plan plan, collectives::Start on_host) {
  Call& call = meeting.call;
  UserCommunicator& communicator = meeting.communicator;
  const collectives::Access access{call.process.router, communicator, communicator.cliques};
  collectives::Start start;
  if (bytes < Courier::large_bytes && !call.stream()) {
    access.router.explain(plan.name, {.objection = Objection::small});
    start = std::move(on_host);
  } else {
    start = [access, plan = std::move(plan), on_host = std::move(on_host), stream = call.stream()](
                const Team& team) { return route_collective(team, access, plan, on_host, stream); };
  }
  if (call.is_blocking() || call.stream())
    return collectives::run_to_completion(communicator, start, meeting);
  call.launch(make<UserCollective>(communicator, std::move(start), meeting));
}

}  // namespace troupe::mpi
