// What the collective calls share.
#pragma once

#include "calls.h"
#include "collectives/collectives.h"
#include "collectives/device/route.h"
#include "collectives/held_back.h"
#include "methods.h"

namespace troupe::python {

using collectives::Blocks;
using collectives::Plan;
using collectives::Team;
namespace plans = collectives::plans;

// What the members of a collective call must agree on.
struct Terms {
  const char* call;  // Without its "i", as the two forms match each other.
  const Label* label = nullptr;
  std::string_view operation;
  std::optional<int> root;

  Signature signature() const;
  Ledger::Entry entry() const;
};

std::shared_ptr<Job> new_collective(Form form, Self self, Timeout timeout);

// Takes `out`, which must be as `wanted` says, or else makes such an array.
enum class Fit : std::uint8_t { same_shape, same_size };
void provide_output(Job& job, Any out, const Label& wanted, Fit fit);

// Runs start(team) as the communicator's next collective call. That may be after this has returned,
// so `start` must own all that it needs but the job.
template <typename Start>
nb::object run_collective(Job& job, Form form, const Terms& terms, const Start& start) {
  Channel& channel = *job.channel;
  const MethodCalls::Id caller = channel.members.ledger()->history ? current_method_call() : 0;
  return job.run(form.is_blocking, [&] {
    *form.has_begun = true;
    ++channel.collective_count;
    job.engine().auditor().skips.next_caller = caller;
    Team team(channel.members, job.verdict, false);
    team.sign(terms.signature(), terms.call, [&] { return terms.entry(); });
    job.need = team.need();
    return team.is_held_back() ? collectives::start_later(team, start) : start(team);
  });
}

// For an `x` that does not suit the call. The other ranks' may, so the error is raised only once
// all have turned out to agree; if they do not, each is shown how.
nb::object refuse_together(Job& job, Form form, const Terms& terms, const Error& error);

Task route_planned(Job& job, Team team, std::size_t bytes, Plan plan, collectives::Start on_host);

// By the plan if NCCL can, and otherwise by on_host(team). `bytes` is the same on every rank.
Task route(Job& job, const Team& team, std::size_t bytes, const auto& make_plan,
           const auto& on_host) {
  if (job.has_device_array() || (bytes >= Courier::large_bytes &&
                                 collectives::needs_vote(job.channel->members))) [[unlikely]] {
    return route_planned(job, team, bytes, make_plan(), on_host);
  }
  return on_host(team);
}

}  // namespace troupe::python
