#include "collective_call.h"

#include <fmt/format.h>

#include <numeric>

namespace troupe::python {

std::uint64_t Terms::hash() const {
  const auto add_letter = [](std::uint64_t sum, char letter) {
    return sum * 131 + static_cast<unsigned char>(letter);
  };
  std::uint64_t words = static_cast<std::uint32_t>(root.value_or(-1));
  for (const std::string_view word : {call, operation})
    words = std::accumulate(word.begin(), word.end(), words, add_letter);
  return hash_together(words, label != nullptr ? label->hash() : 0);
}

std::string Terms::describe() const {
  std::vector<std::string> arguments;
  if (label != nullptr) arguments.push_back(label->describe());
  if (!operation.empty()) arguments.push_back(fmt::format("op=\"{}\"", operation));
  if (root) arguments.push_back(fmt::format("root={}", *root));
  return fmt::format("{}({})", call, fmt::join(arguments, ", "));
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
