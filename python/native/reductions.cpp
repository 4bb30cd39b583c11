// The collectives that combine arrays.
#include "arithmetic.h"
#include "tree_collective.h"

namespace troupe::python {
namespace {

nb::object combine(Form form, Self self, Collective collective, const char* name, Any x,
                   std::string_view op, std::optional<int> root, Any out, Timeout timeout) {
  const Op& chosen = op_named(op);
  if (chosen.is_mean || is_container(x))
    return combine_trees(form, self, collective, name, x, op, root, out, timeout);
  const auto request = new_collective(form, self, timeout);
  const Metadata& metadata = request->input.emplace(x, Array::Use::input).metadata();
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
