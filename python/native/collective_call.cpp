#include "collective_call.h"

#include <fmt/format.h>

namespace troupe::python {

namespace {

Task await_other_refusals(Team team, Channel& channel) {
  const std::int32_t tag = team.need().tag;
  const auto mark_matched = [tag](Ledger* ledger) { std::erase(ledger->unmatched_refusals, tag); };
  const std::unique_ptr<Ledger, decltype(mark_matched)> ledger(channel.members.ledger(),
                                                               mark_matched);
  ledger->unmatched_refusals.push_back(tag);
  co_await collectives::barrier(team);
}

}  // namespace

Signature Terms::signature() const {
  const std::uint64_t shape = label != nullptr ? label->hash() : 0;
  return signature_of(number_for(call) + 3 * number_for(operation), root.value_or(-1), 0,
                      shape >> 8, static_cast<TypeCode>(shape));
}

Ledger::Entry Terms::entry() const {
  Ledger::Entry made{.call = call, .root = root};
  if (label != nullptr) made.data = "a " + label->describe();
  if (!operation.empty()) made.data += fmt::format(" with op=\"{}\"", operation);
  return made;
}

std::shared_ptr<Job> new_collective(Form form, Self self, Timeout timeout) {
  return std::make_shared<Job>(self, form.name, Job::Sort::collective, timeout);
}

void provide_output(Job& job, Any out, const Label& wanted, Fit fit) {
  if (out.is_none()) {
    job.output.emplace(wanted, job.input->object());
    return;
  }
  const Label& given = job.output.emplace(out, Array::Use::output).label();
  if (given.fits(wanted) ||
      (fit == Fit::same_size && given.dtype == wanted.dtype && given.bytes() == wanted.bytes())) {
    return;
  }
  fail(ErrorClass::argument, "out is a {}, but must be a {}", given.describe(), wanted.describe());
}

nb::object refuse_together(Job& job, Form form, const Terms& terms, const Error& error) {
  job.make_result = [error]() -> nb::object { throw Error(error); };
  return run_collective(job, form, terms, collectives::barrier);
}

void refuse(const char* call, Self self, nb::handle exception) {
  if (is_forked_child()) return;
  const std::string text = describe_exception(exception);
  const MethodCalls::Id caller = current_method_call();
  const auto job = std::make_shared<Job>(self, call, Job::Sort::collective, std::nullopt);
  job->run_unattended([&] {
    ++self->collective_count;
    job->engine().auditor().skips.next_caller = caller;
    Team team(self->members, job->verdict, false);
    self->members.ledger()->end_runs();
    team.sign(refusal_signature, call, [&] { return Ledger::Entry{.call = call, .data = text}; });
    return await_other_refusals(team, *self);
  });
}

Task route_planned(Job& job, Team team, std::size_t bytes, Plan plan, collectives::Start on_host) {
  collectives::Router& router = Process::get().router;
  co_await job.await_streams();
  if (bytes < Courier::large_bytes) {
    router.explain(plan.name, {.objection = collectives::Objection::small});
    co_return co_await on_host(team);
  }
  const collectives::Access access{router, job.channel->members, job.channel->cliques};
  co_await route_collective(team, access, plan, on_host, std::nullopt);
}

}  // namespace troupe::python
