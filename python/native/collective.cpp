#include "collective.h"

namespace troupe::python {
namespace {

Task await_other_refusals(Team team, Channel& channel) {
  const std::int32_t tag = team.dependency().tag;
  const auto mark_matched = [tag](CommunicatorRecord* record) {
    std::erase(record->history.unmatched_refusals, tag);
  };
  const std::unique_ptr<CommunicatorRecord, decltype(mark_matched)> record(channel.members.record(),
                                                                           mark_matched);
  record->history.unmatched_refusals.push_back(tag);
  co_await collectives::barrier(team);
}

}  // namespace

std::shared_ptr<Request> new_collective(Form form, Self self, Timeout timeout) {
  return std::make_shared<Request>(self, form.name, Request::Type::collective, timeout);
}

CallSignature signature_for(const char* name, std::optional<int> root) {
  return {.name = name, .call = number_for(name), .root = root.value_or(CallSignature::no_root)};
}

void provide_output(Request& request, Any out, const Metadata& wanted, Fit fit) {
  if (out.is_none()) {
    request.output.emplace(wanted, request.input->object());
    return;
  }
  const Metadata& given = request.output.emplace(out, Array::Use::output).metadata();
  if (given.fits(wanted, fit)) return;
  fail(ErrorClass::argument, "out is a {}, but must be a {}", given.describe(), wanted.describe());
}

Operation operation_on(const Request& request, Collective collective, std::optional<int> root) {
  Operation operation{.collective = collective, .root = root.value_or(0)};
  if (request.input) operation.input = request.input->buffer;
  if (request.output) operation.output = request.output->buffer;
  if (root == request.channel->members.rank()) operation.role = collectives::Role::root;
  operation.is_reproducible = Process::get().settings().reproducible;
  return operation;
}

collectives::Resources resources_of(const Request& request) {
  Channel& channel = *request.channel;
  return {Process::get().nccl_backend, channel.members, channel.nccl_communicators};
}

Task perform(Request& request, Team team, Operation operation) {
  const collectives::Resources resources = resources_of(request);
  co_await request.await_streams();
  co_await collectives::start(team, resources, operation);
}

Task broadcast_string(Request& request, Team team, std::string& text, int root) {
  std::size_t size = text.size();
  Operation first{
      .collective = Collective::broadcast, .output = {&size, sizeof size}, .root = root};
  co_await perform(request, team, std::move(first));
  if (team.has_failed()) co_return;
  text.resize(size);
  Operation second{.collective = Collective::broadcast, .output = buffer_of(text), .root = root};
  co_await perform(request, team, std::move(second));
}

nb::object raise_on_all(Request& request, Form form, const CallSignature& signature,
                        std::string_view op, const Error& error) {
  request.make_result = [error]() -> nb::object { throw Error(error); };
  return run_collective(request, form, signature, request.input->metadata(), op,
                        [](const Team& team) { return collectives::barrier(team); });
}

void refuse(const char* call, Self self, nb::handle exception) {
  if (is_forked_child()) return;
  const std::string text = describe_exception(exception);
  const MethodCalls::Id caller = current_method_call();
  const auto request =
      std::make_shared<Request>(self, call, Request::Type::collective, std::nullopt);
  request->run_detached([&] {
    ++self->collective_count;
    Process::get().diagnosis.skips.next_caller = caller;
    Team team(self->members, request->first_error, false);
    self->members.record()->history.end_runs();
    team.sign(refusal_signature, call,
              [&] { return CollectiveHistory::Entry{.call = call, .data = text}; });
    return await_other_refusals(team, *self);
  });
}

}  // namespace troupe::python
