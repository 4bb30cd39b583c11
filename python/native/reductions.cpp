// The collectives that combine arrays.
#include "collective_call.h"
#include "collectives/packed.h"

namespace troupe::python {
namespace {

using collectives::Input;
using collectives::Output;

struct Op {
  std::string_view name;
  Operation on_numbers;
  Operation on_booleans;  // As in NumPy.
};

const Op& op_named(std::string_view name) {
  using enum Operation;
  static constexpr std::array<Op, 7> table{{{"sum", sum, logical_or},
                                            {"prod", product, logical_and},
                                            {"min", minimum, logical_and},
                                            {"max", maximum, logical_or},
                                            {"and", bitwise_and, logical_and},
                                            {"or", bitwise_or, logical_or},
                                            {"xor", bitwise_xor, logical_xor}}};
  const auto* found = std::ranges::find(table, name == "product" ? "prod" : name, &Op::name);
  if (found != table.end()) return *found;
  fail(ErrorClass::operation,
       R"(op is "{}", but must be "sum", "prod", "min", "max", "and", "or" or "xor")", name);
}

struct Combination {
  Reduction reduction;
  device::Arithmetic arithmetic{};
};

Combination combination_for(const Op& op, const Dtype& dtype) {
  const Operation operation = dtype.element == Element::c_bool ? op.on_booleans : op.on_numbers;
  try {
    Reduction reduction = predefined_reduction(operation, dtype.element);
    reduction.is_commutative = !Process::get().settings().reproducible;
    return {reduction, {dtype.element, operation}};
  } catch (const Error&) {
    fail(ErrorClass::type, "op \"{}\" does not apply to {}; convert the array first", op.name,
         dtype.name);
  }
}

// Runs start(team, input, output) on packed bytes, unless NCCL follows the plan.
Task route_reduction(Job& job, Team team, auto start, auto make_plan) {
  const Buffer& input = job.input->buffer;
  const Buffer output = job.output ? job.output->buffer : Buffer();
  const auto make_whole_plan = [&] {
    Plan plan = make_plan(input, output);
    if (Process::get().settings().reproducible)
      plan.objection = collectives::Objection::reproducible;
    return plan;
  };
  const auto on_host = [&](const Team& all) { return on_packed(all, input, output, start); };
  co_await route(job, team, input.size(), make_whole_plan, on_host);
}

// With no root, an allreduce.
nb::object reduce_to(Form form, Self self, Any x, std::string_view op, std::optional<int> root,
                     Any out, Timeout timeout) {
  const auto job = new_collective(form, self, timeout);
  const Label& label = job->input.emplace(x, Array::Use::input).label();
  const Op& chosen = op_named(op);
  const Terms terms{root ? "reduce" : "allreduce", &label, chosen.name, root};
  Combination combination;
  try {
    combination = combination_for(chosen, *label.dtype);
  } catch (const Error& error) {
    return refuse_together(*job, form, terms, error);
  }
  if (!root || root == self->members.rank()) provide_output(*job, out, label, Fit::same_shape);

  const auto start = [reduction = combination.reduction, root](const Team& team, Input input,
                                                               Output output) {
    return root ? collectives::reduce(team, input, output, reduction, *root)
                : collectives::allreduce(team, input, output, reduction);
  };
  const auto make_plan = [=, arithmetic = combination.arithmetic, unit = label.dtype->bytes](
                             const Buffer& input, const Buffer& output) {
    Plan plan = plans::reduce(input, output, arithmetic, root);
    plan.on_host = start;
    plan.unit = unit;
    return plan;
  };
  return run_collective(*job, form, terms, [=, &running = *job](const Team& team) {
    return route_reduction(running, team, start, make_plan);
  });
}

}  // namespace

nb::object reduce(Form form, Self self, Any x, std::string_view op, int root, Any out,
                  Timeout timeout) {
  return reduce_to(form, self, x, op, self->checked_rank(root, "root"), out, timeout);
}

nb::object allreduce(Form form, Self self, Any x, std::string_view op, Any out, Timeout timeout) {
  return reduce_to(form, self, x, op, std::nullopt, out, timeout);
}

nb::object reduce_scatter(Form form, Self self, Any x, std::string_view op, Any out,
                          Timeout timeout) {
  const auto job = new_collective(form, self, timeout);
  const Label& label = job->input.emplace(x, Array::Use::input).label();
  const Op& chosen = op_named(op);
  const Terms terms{"reduce_scatter", &label, chosen.name};
  const int rank = self->members.rank();
  const int size = self->members.size();
  Label part = label;
  Combination combination;
  try {
    part.shape = label.shape.part(size);
    combination = combination_for(chosen, *label.dtype);
  } catch (const Error& error) {
    return refuse_together(*job, form, terms, error);
  }
  provide_output(*job, out, part, Fit::same_size);

  const auto start = [reduction = combination.reduction](const Team& team, Input input,
                                                         Output output) {
    return collectives::reduce_scatter(team, Blocks::equal(input, output.size()), output,
                                       reduction);
  };
  const auto make_plan = [=, arithmetic = combination.arithmetic](const Buffer& input,
                                                                  const Buffer& output) {
    return plans::reduce_scatter(Blocks::equal(input, output.size()), output, arithmetic, rank,
                                 size);
  };
  return run_collective(*job, form, terms, [=, &running = *job](const Team& team) {
    return route_reduction(running, team, start, make_plan);
  });
}

}  // namespace troupe::python
