// The collectives that combine trees, or parts of unequal length. Each takes one operation for each
// dtype.
#include <fmt/format.h>

#include "arithmetic.h"
#include "tree_collective.h"

namespace troupe::python {
namespace {

struct Combining {
  Collective collective;
  const Op* op;
  std::optional<int> root;
  bool has_listed_parts;
  bool is_in_place;
};

// In the order in which their first leaves travel.
std::vector<const Dtype*> dtypes_in(const Tree& tree) {
  std::vector<const Dtype*> dtypes;
  for (std::size_t position = 0; position < tree.size(); ++position) {
    const Dtype* dtype = tree.at(position).metadata().dtype;
    if (std::ranges::count(dtypes, dtype) == 0) dtypes.push_back(dtype);
  }
  return dtypes;
}

void require_reductions(const Tree& tree, const Op& op) {
  const Outline& outline = tree.outline();
  for (const Dtype* dtype : dtypes_in(tree)) {
    try {
      reduction_for(op, *dtype);
    } catch (const Error& error) {
      if (outline.is_one_array()) throw;
      const auto first = std::ranges::find(outline.leaves, dtype, &Metadata::dtype);
      fail(error.error_class(), "at x{}, {}",
           outline.paths()[static_cast<std::size_t>(first - outline.leaves.begin())], error.what());
    }
  }
}

// A part's lengths may differ from another part's, but not from rank to rank.
Task agree_on_lengths(Request& request, Team team) {
  const Lengths own = lengths_in(request.input_trees);
  Lengths due = own;
  Operation sizes{.collective = Collective::broadcast, .output = buffer_of(due)};
  co_await perform(request, team, std::move(sizes));
  if (team.has_failed() || own == due) co_return;
  const auto index = static_cast<std::size_t>(std::ranges::mismatch(own, due).in1 - own.begin());
  const std::size_t leaf_count = request.own_input().size();
  const Tree& part = request.input_trees[index / leaf_count];
  fail(ErrorClass::not_same,
       "x[{}]{:.1000} has a first axis of {}, but rank 0's has one of {}; each part must have the "
       "same shape on every rank",
       index / leaf_count, part.outline().paths()[part.order()[index % leaf_count]], own[index],
       due[index]);
}

Operation operation_for(const Request& request, const Combining& call, const Dtype& dtype,
                        Fusion& fusion) {
  using Access = Fusion::Access;
  const std::span<const Tree> inputs = request.input_trees;
  const bool scatters = call.collective == Collective::reduce_scatter;
  const int block_count = scatters ? request.channel->members.size() : 1;
  const auto keep_own_dtype = [&](std::vector<Piece> pieces) {
    std::erase_if(pieces,
                  [&](const Piece& each) { return each.array->metadata().dtype != &dtype; });
    return pieces;
  };
  std::vector<Piece> pieces;
  std::vector<std::size_t> starts{0};
  for (int rank = 0; rank < block_count; ++rank) {
    starts.push_back(starts.back());
    for (const Piece& piece : keep_own_dtype(pieces_for(inputs, rank, block_count))) {
      pieces.push_back(piece);
      starts.back() += piece.bytes;
    }
  }

  Operation operation = operation_on(request, call.collective, call.root);
  operation.reduction = reduction_for(*call.op, dtype);
  operation.input = fusion.join(pieces, call.is_in_place ? Access::read_and_write : Access::read);
  if (call.is_in_place) operation.output = operation.input;
  for (const Tree& output : request.output_trees)
    operation.output = fusion.join(keep_own_dtype(pieces_of(output)), Access::write);
  if (call.has_listed_parts) {
    operation.parts = std::make_unique<collectives::Parts>();
    operation.parts->starts = std::move(starts);
  }
  return operation;
}

Task combine_leaves(Request& request, Team team, Combining call) {
  if (call.has_listed_parts) co_await agree_on_lengths(request, team);
  if (team.has_failed()) co_return;
  for (Tree& output : request.output_trees) output.reorder(request.own_input().order());
  Fusion fusion(request.pool(), request.input_trees, request.output_trees, call.is_in_place);
  const std::vector<const Dtype*> dtypes = dtypes_in(request.own_input());
  for (const Dtype* dtype : dtypes) {
    Operation operation = operation_for(request, call, *dtype, fusion);
    const Task reducing =
        call.op->is_mean ? start_mean(team, resources_of(request), std::move(operation), *dtype)
                         : perform(request, team, std::move(operation));
    co_await reducing;
    if (team.has_failed()) co_return;
  }
  fusion.finish();
}

}  // namespace

nb::object combine_trees(Form form, Self self, Collective collective, const char* name, Any x,
                         std::string_view op, std::optional<int> root, Any out, Timeout timeout) {
  const auto request = new_collective(form, self, timeout);
  const bool scatters = collective == Collective::reduce_scatter;
  const bool has_result = !root || root == self->members.rank();
  const Combining call{.collective = collective,
                       .op = &op_named(op),
                       .root = root,
                       .has_listed_parts = scatters && is_list_of_parts(x),
                       .is_in_place = !scatters && has_result && out.is(x)};
  Terms terms{.op = call.op->name};
  if (call.has_listed_parts) {
    take_input_parts(*request, x);
    terms.fit = Fit::same_rows;
    terms.how = "in a list";
  } else {
    request->input_trees.emplace_back(x, call.is_in_place ? Array::Use::output : Array::Use::input,
                                      "x");
  }

  const Outline& own = request->own_input().outline();
  const CallSignature signature = signature_for(name, root);
  std::optional<Outline> part;
  try {
    if (scatters && !call.has_listed_parts) part = equal_part_of(own, self->members.size());
    require_reductions(request->own_input(), *call.op);
  } catch (const Error& error) {
    return raise_on_all_trees(*request, form, signature, terms, error);
  }
  if (call.is_in_place) {
    request->make_result = [given = nb::borrow(out)] { return given; };
  } else if (has_result) {
    provide_output_tree(*request, out, part ? *part : own,
                        scatters ? Fit::same_size : Fit::same_shape);
  }
  return run_on_trees(*request, form, signature, terms,
                      [call, &running = *request](const Team& team) {
                        return combine_leaves(running, team, call);
                      });
}

}  // namespace troupe::python
