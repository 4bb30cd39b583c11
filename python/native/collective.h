// Running a Python collective: giving it its place in the order, and its output.
#pragma once

#include "calls.h"
#include "collectives/operation.h"
#include "collectives/turn.h"
#include "methods.h"

namespace troupe::python {

using collectives::CallSignature;
using collectives::Collective;
using collectives::Operation;
using collectives::Team;

std::shared_ptr<Request> new_collective(Form form, Self self, Timeout timeout);

// `name` lacks the "i", since the two forms match each other.
CallSignature signature_for(const char* name, std::optional<int> root = std::nullopt);

// Takes `out`, which must be as `wanted` says, or else makes such an array.
void provide_output(Request& request, Any out, const Metadata& wanted, Fit fit);

// An operation from the request's input to its output. Call it from the request's task, because
// only then are the buffers final.
Operation operation_on(const Request& request, Collective collective,
                       std::optional<int> root = std::nullopt);

collectives::Resources resources_of(const Request& request);

// Waits for the frameworks' streams to finish with the arrays, and then runs the operation.
Task perform(Request& request, Team team, Operation operation);

// Gives every rank the root's `text`, whatever its size.
Task broadcast_string(Request& request, Team team, std::string& text, int root);

// Runs start(team) as the communicator's next collective call. That may be after this has returned,
// so `start` must own all that it needs but the request. `bytes` is a size that all ranks know.
template <typename Start>
nb::object run_collective(Request& request, Form form, const CallSignature& signature,
                          const Start& start, std::size_t bytes = 0) {
  Channel& channel = *request.channel;
  const MethodCalls::Id caller = channel.members.record()->skip_history ? current_method_call() : 0;
  return request.run(form.is_blocking, [&] {
    *form.has_begun = true;
    ++channel.collective_count;
    Process::get().diagnosis.skips.next_caller = caller;
    Team team = collectives::begin(channel.members, request.first_error, signature);
    if (is_worth_a_turn(team, bytes)) team.use_areas(team.communicator_areas());
    request.dependency = team.dependency();
    return start_in_turn(team, start);
  });
}

// The same for a call in which all ranks pass an array like `x`, and the same `op` if there is one.
template <typename Start>
nb::object run_collective(Request& request, Form form, CallSignature signature, const Metadata& x,
                          std::string_view op, const Start& start) {
  const std::function<std::string()> describe = [&x, &op] {
    return "a " + x.describe() + (op.empty() ? "" : fmt::format(" with op=\"{}\"", op));
  };
  signature.call += 3 * number_for(op);
  signature.set_described_data(x.hash(), describe);
  return run_collective(request, form, signature, start, x.bytes());
}

// For an input that does not suit the call. The other ranks' inputs may, so the error is raised
// only if all turn out to agree. If they do not, each rank gets a mismatch that shows both sides.
nb::object raise_on_all(Request& request, Form form, const CallSignature& signature,
                        std::string_view op, const Error& error);

}  // namespace troupe::python
