#include "tree_collective.h"

#include <fmt/format.h>

namespace troupe::python {

Lengths lengths_in(std::span<const Tree> trees) {
  Lengths lengths;
  for (const Tree& tree : trees) {
    for (std::size_t position = 0; position < tree.size(); ++position)
      lengths.push_back(tree.at(position).metadata().shape.first_axis());
  }
  return lengths;
}

Outline with_lengths(const Tree& model, std::span<const std::int64_t> lengths) {
  Outline outline = model.outline();
  for (std::size_t position = 0; position < model.size(); ++position)
    outline.leaves[model.order()[position]].shape.set_first_axis(lengths[position]);
  return outline;
}

void take_parts(std::vector<Tree>& trees, Any list, Array::Use use, std::string_view noun,
                int count) {
  const nb::tuple items(list);  // Reading an array runs Python code, which could change a list.
  if (items.size() != static_cast<std::size_t>(count)) {
    fail(
        ErrorClass::argument,
        "{} has {} parts, but a list or tuple must have one for each of the {} ranks; to have each "
        "of its arrays cut into parts, put it in a dict",
        noun, items.size(), count);
  }
  trees.reserve(items.size());
  for (const nb::handle item : items)
    trees.emplace_back(item, use, fmt::format("{}[{}]", noun, trees.size()));
}

void take_input_parts(Request& request, Any list) {
  const Communicator& members = request.channel->members;
  take_parts(request.input_trees, list, Array::Use::input, "x", members.size());
  for (int index = 0; Tree & part : request.input_trees) {
    if (const auto found = part.line_up_with(request.own_input().outline(), Fit::same_rows)) {
      fail(ErrorClass::argument,
           "x[{}]{} is {} and x[{}] has {}, but parts may differ only in the length of their first "
           "axis",
           index, found->path, found->given, members.rank(), found->wanted);
    }
    ++index;
  }
}

Outline equal_part_of(const Outline& whole, int count) {
  Outline part = whole;
  for (std::size_t index = 0; index < part.leaves.size(); ++index) {
    Shape& shape = part.leaves[index].shape;
    shape = shape.part(count, shape.can_be_cut_in(count) ? "" : whole.paths()[index]);
  }
  return part;
}

Piece piece_for(std::span<const Tree> trees, std::size_t position, int rank, int count) {
  const auto index = static_cast<std::size_t>(rank);
  if (trees.size() > 1) return trees[index].at(position);
  const Array& whole = trees.front().at(position);
  const std::size_t bytes = whole.buffer.size() / static_cast<std::size_t>(count);
  return {whole, index * bytes, bytes};
}

std::vector<Piece> pieces_for(std::span<const Tree> trees, int rank, int count) {
  std::vector<Piece> pieces;
  pieces.reserve(trees.front().size());
  for (std::size_t position = 0; position < trees.front().size(); ++position)
    pieces.push_back(piece_for(trees, position, rank, count));
  return pieces;
}

void provide_output_tree(Request& request, Any out, const Outline& wanted, Fit fit) {
  if (out.is_none()) {
    request.output_trees.emplace_back(wanted, request.own_input());
    return;
  }
  Tree& given = request.output_trees.emplace_back(out, Array::Use::output, "out");
  if (const auto found = given.line_up_with(wanted, fit)) {
    fail(ErrorClass::argument, "out{} is {}, but the result has {}", found->path, found->given,
         found->wanted);
  }
}

Task provide_output_tree(Request& request, const Outline& wanted, Fit fit, std::string giver) {
  request.make_output_a_tree();
  if (request.output_trees.empty()) co_return co_await request.allocate_trees({&wanted, 1});
  require_fit(request.output_trees.front(), "out", wanted, fit, giver);
}

void require_fit(Tree& out, std::string_view noun, const Outline& wanted, Fit fit,
                 std::string_view giver) {
  if (const auto found = out.line_up_with(wanted, fit)) {
    fail(ErrorClass::not_same, "{}{:.1000} is {}, but {} {}; leave out= off, or pass one that fits",
         noun, found->path, found->given, giver, found->wanted);
  }
}

// Equal hashes settle it with one small allreduce. Otherwise each rank needs rank 0's outline.
Task agree_on_tree(Request& request, Team team, Fit fit) {
  Tree& own = request.own_input();
  if (own.outline().is_one_array()) co_return co_await request.await_streams();
  const std::uint64_t hash = own.outline().hash(fit);
  std::array<std::uint64_t, 2> greatest{hash, ~hash};
  const Buffer hashes(greatest.data(), sizeof greatest);
  Operation comparison{.collective = Collective::allreduce,
                       .input = hashes,
                       .output = hashes,
                       .reduction = predefined_reduction(ReduceOp::maximum, Element::uint64)};
  co_await perform(request, team, std::move(comparison));
  if (team.has_failed() || greatest[0] == ~greatest[1]) co_return;

  std::string written = team.rank() == 0 ? own.outline().write() : "";
  co_await broadcast_string(request, team, written, 0);
  if (team.has_failed()) co_return;
  std::vector<std::size_t> order;
  if (const auto found = match(own.outline(), Outline::read(written), fit, order)) {
    fail(ErrorClass::not_same,
         "{}{:.1000} is {}, but rank 0 has {}; the ranks' trees must agree in keys, shapes and "
         "dtypes",
         request.input_trees.size() > 1 ? fmt::format("x[{}]", team.rank()) : "x", found->path,
         found->given, found->wanted);
  }
  for (Tree& input : request.input_trees) input.reorder(order);
  // A rank that only sends could otherwise return before it has heard of another's difference.
  Operation barrier{.collective = Collective::barrier};
  co_await perform(request, team, std::move(barrier));
}

std::string describe_input(const Outline& own, const Terms& terms) {
  std::string text = "a tree of arrays";
  if (own.is_one_array()) {
    const Metadata& array = own.leaves.front();
    const std::span axes = array.shape.lengths();
    text = terms.fit == Fit::same_shape || axes.empty()
               ? "a " + array.describe()
               : fmt::format("{} arrays of shape (any,{}{})", array.dtype->name,
                             axes.size() > 1 ? " " : "", fmt::join(axes.subspan(1), ", "));
  }
  if (!terms.how.empty()) text += fmt::format(" {}", terms.how);
  return terms.op.empty() ? text : fmt::format("{} with op=\"{}\"", text, terms.op);
}

nb::object raise_on_all_trees(Request& request, Form form, const CallSignature& signature,
                              const Terms& terms, const Error& error) {
  request.make_result = [error]() -> nb::object { throw Error(error); };
  return run_on_trees(request, form, signature, terms,
                      [](const Team& team) { return collectives::barrier(team); });
}

}  // namespace troupe::python
