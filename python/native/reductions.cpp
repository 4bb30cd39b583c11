// The collectives that combine arrays.
#include "collective.h"

namespace troupe::python {
namespace {

struct Op {
  std::string_view name;
  ReduceOp on_numbers;
  ReduceOp on_booleans;  // As in NumPy.
};

const Op& op_named(std::string_view name) {
  using enum ReduceOp;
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

Reduction reduction_for(const Op& op, const Dtype& dtype) {
  try {
    return predefined_reduction(dtype.element == Element::c_bool ? op.on_booleans : op.on_numbers,
                                dtype.element);
  } catch (const Error&) {
    fail(ErrorClass::type, "op \"{}\" does not apply to {}; convert the array first", op.name,
         dtype.name);
  }
}

nb::object combine(Form form, Self self, Collective collective, const char* name, Any x,
                   std::string_view op, std::optional<int> root, Any out, Timeout timeout) {
  const auto request = new_collective(form, self, timeout);
  const Metadata& metadata = request->input.emplace(x, Array::Use::input).metadata();
  const Op& chosen = op_named(op);
  const CallSignature signature = signature_for(name, root);
  const bool scatters = collective == Collective::reduce_scatter;
  Metadata result = metadata;
  Reduction reduction;
  try {
    if (scatters) result.shape = metadata.shape.part(self->members.size());
    reduction = reduction_for(chosen, *metadata.dtype);
  } catch (const Error& error) {
    return raise_on_all(*request, form, signature, chosen.name, error);
  }
  if (!root || root == self->members.rank())
    provide_output(*request, out, result, scatters ? Fit::same_size : Fit::same_shape);
  return run_collective(*request, form, signature, metadata, chosen.name,
                        [=, &running = *request](const Team& team) {
                          Operation operation = operation_on(running, collective, root);
                          operation.reduction = reduction;
                          return perform(running, team, std::move(operation));
                        });
}

}  // namespace

nb::object reduce(Form form, Self self, Any x, std::string_view op, int root, Any out,
                  Timeout timeout) {
  return combine(form, self, Collective::reduce, "reduce", x, op, self->checked_rank(root, "root"),
                 out, timeout);
}

nb::object allreduce(Form form, Self self, Any x, std::string_view op, Any out, Timeout timeout) {
  return combine(form, self, Collective::allreduce, "allreduce", x, op, std::nullopt, out, timeout);
}

nb::object reduce_scatter(Form form, Self self, Any x, std::string_view op, Any out,
                          Timeout timeout) {
  return combine(form, self, Collective::reduce_scatter, "reduce_scatter", x, op, std::nullopt, out,
                 timeout);
}

}  // namespace troupe::python
