// The collectives that move trees, or parts of unequal length. What one rank has for another is a
// piece of every leaf, so each call moves its data in one operation. Lengths that differ go ahead
// of that, even to a rank that has passed `out`, since the others cannot know that it has.
#include <fmt/format.h>

#include "array_header.h"
#include "tree_collective.h"

namespace troupe::python {
namespace {

using Access = Fusion::Access;

Task broadcast_leaves(Request& request, Team team, int root) {
  const bool is_root = team.rank() == root;
  Fusion fusion(request.pool(), request.input_trees, request.output_trees);
  const Buffer output = request.output_trees.empty()
                            ? Buffer()
                            : fusion.join(pieces_of(request.output_trees.front()), Access::write);
  const Buffer data = is_root ? fusion.join(pieces_of(request.own_input()), Access::read) : output;
  Operation payload{.collective = Collective::broadcast, .output = data, .root = root};
  co_await perform(request, team, std::move(payload));
  if (team.has_failed()) co_return;
  // Leaf by leaf, as a copy between two layouts would go through a third buffer.
  if (is_root && !request.output_trees.empty()) {
    for (std::size_t position = 0, offset = 0; position < request.own_input().size(); ++position) {
      const Buffer& leaf = request.own_input().at(position).buffer;
      copy(leaf, output.slice(std::exchange(offset, offset + leaf.size()), leaf.size()));
    }
  }
  fusion.finish();
}

Task scatter_leaves(Request& request, Team team, int root) {
  Fusion fusion(request.pool(), request.input_trees, request.output_trees);
  Operation operation = operation_on(request, Collective::scatter, root);
  operation.output = fusion.join(pieces_of(request.output_trees.front()), Access::write);
  operation.parts = std::make_unique<collectives::Parts>();
  for (int rank = 0; team.rank() == root && rank < team.size(); ++rank) {
    operation.parts->listed.sends.push_back(
        {rank, fusion.join(pieces_for(request.input_trees, rank, team.size()), Access::read)});
  }
  co_await perform(request, team, std::move(operation));
  if (!team.has_failed()) fusion.finish();
}

// `outline` is that of the root's own result. In a scatter, `lengths` has those of every rank's.
Task send_distributed_tree(Request& request, Team team, bool scatters, const Outline& outline,
                           const Lengths& lengths) {
  const int root = team.rank();
  std::string written = outline.write();
  ArrayHeader header;
  header.write(Metadata::of_bytes(Contents::outline, written.size()));
  for (const Buffer& data : std::array{Buffer(header.whole()), buffer_of(written)}) {
    Operation announcement{.collective = Collective::broadcast, .output = data, .root = root};
    co_await perform(request, team, std::move(announcement));
    if (team.has_failed()) co_return;
  }
  if (!scatters) co_return co_await broadcast_leaves(request, team, root);
  Lengths own(outline.leaves.size());
  Operation sizes = operation_on(request, Collective::scatter, root);
  sizes.input = buffer_of(lengths);
  sizes.output = buffer_of(own);
  co_await perform(request, team, std::move(sizes));
  if (!team.has_failed()) co_await scatter_leaves(request, team, root);
}

// With no root, an allgather.
Task collect_leaves(Request& request, Team team, std::optional<int> root, bool concat) {
  const Tree& own = request.own_input();
  const bool has_result = !root || root == team.rank();
  const Collective collective = root ? Collective::gather : Collective::allgather;
  Lengths lengths;  // By rank, and then by position.
  if (concat) {
    const Lengths own_lengths = lengths_in(request.input_trees);
    lengths.resize(has_result ? own.size() * static_cast<std::size_t>(team.size()) : 0);
    Operation sizes = operation_on(request, collective, root);
    sizes.input = buffer_of(own_lengths);
    sizes.output = buffer_of(lengths);
    co_await perform(request, team, std::move(sizes));
    if (team.has_failed()) co_return;
  }
  if (concat && has_result) {
    Lengths totals(own.size());
    for (std::size_t index = 0; index < lengths.size(); ++index)
      totals[index % own.size()] += lengths[index];
    const Outline whole = with_lengths(own, totals);
    const Task providing =
        provide_output_tree(request, whole, Fit::same_size, "the ranks' arrays make");
    co_await providing;
    if (team.has_failed()) co_return;
  }

  Fusion fusion(request.pool(), request.input_trees, request.output_trees);
  Operation operation = operation_on(request, collective, root);
  operation.input = fusion.join(pieces_of(own), Access::read);
  if (concat) operation.parts = std::make_unique<collectives::Parts>();
  if (has_result) {
    Tree& output = request.output_trees.front();
    output.reorder(own.order());
    std::vector<Piece> pieces;
    std::vector<std::size_t> filled(own.size());
    std::vector<std::size_t> starts{0};
    for (int rank = 0; rank < team.size(); ++rank) {
      starts.push_back(starts.back());
      for (std::size_t position = 0; position < own.size(); ++position) {
        Metadata part = own.at(position).metadata();
        if (concat) part.shape.set_first_axis(lengths[pieces.size()]);
        pieces.emplace_back(output.at(position), filled[position], part.bytes());
        filled[position] += part.bytes();
        starts.back() += part.bytes();
      }
    }
    operation.output = fusion.join(pieces, Access::write);
    const auto blocks = collectives::Blocks::unequal(operation.output, starts, 1);
    for (int rank = 0; concat && root && rank < team.size(); ++rank)
      operation.parts->listed.receives.push_back({rank, blocks.of(rank)});
    if (concat && !root) operation.parts->starts = starts;
  }
  co_await perform(request, team, std::move(operation));
  if (!team.has_failed()) fusion.finish();
}

Task exchange_equal_parts(Request& request, Team team) {
  request.output_trees.front().reorder(request.own_input().order());
  Fusion fusion(request.pool(), request.input_trees, request.output_trees);
  const auto join_all = [&](std::span<const Tree> trees, Access access) {
    std::vector<Piece> pieces;
    for (int rank = 0; rank < team.size(); ++rank)
      std::ranges::copy(pieces_for(trees, rank, team.size()), std::back_inserter(pieces));
    return fusion.join(pieces, access);
  };
  Operation operation = operation_on(request, Collective::alltoall);
  operation.input = join_all(request.input_trees, Access::read);
  operation.output = join_all(request.output_trees, Access::write);
  co_await perform(request, team, std::move(operation));
  if (!team.has_failed()) fusion.finish();
}

Task exchange_listed_parts(Request& request, Team team) {
  const Tree& own = request.own_input();
  const Lengths sent = lengths_in(request.input_trees);
  Lengths received(sent.size());
  Operation sizes{
      .collective = Collective::alltoall, .input = buffer_of(sent), .output = buffer_of(received)};
  co_await perform(request, team, std::move(sizes));
  if (team.has_failed()) co_return;

  std::vector<Outline> wanted;
  wanted.reserve(request.input_trees.size());
  for (std::size_t rank = 0; rank < request.input_trees.size(); ++rank)
    wanted.push_back(with_lengths(own, std::span(received).subspan(rank * own.size())));
  for (std::size_t rank = 0; rank < request.output_trees.size(); ++rank) {
    require_fit(request.output_trees[rank], fmt::format("out[{}]", rank), wanted[rank],
                Fit::same_shape, fmt::format("rank {} sends", rank));
  }
  if (request.output_trees.empty()) co_await request.allocate_trees(wanted);
  if (team.has_failed()) co_return;

  Fusion fusion(request.pool(), request.input_trees, request.output_trees);
  Operation operation = operation_on(request, Collective::alltoall);
  operation.parts = std::make_unique<collectives::Parts>();
  collectives::Pattern& listed = operation.parts->listed;
  for (int rank = 0; const Tree& part : request.input_trees)
    listed.sends.push_back({rank++, fusion.join(pieces_of(part), Access::read)});
  for (int rank = 0; Tree & part : request.output_trees) {
    part.reorder(own.order());
    listed.receives.push_back({rank++, fusion.join(pieces_of(part), Access::write)});
  }
  co_await perform(request, team, std::move(operation));
  if (!team.has_failed()) fusion.finish();
}

nb::object alltoall_of_list(Request& request, Form form, Any parts, Any out) {
  take_input_parts(request, parts);
  request.may_allocate = out.is_none();
  if (!out.is_none()) {
    if (!is_list_of_parts(out)) {
      fail(ErrorClass::type, "out is of type {}, but must be a list of parts, as x is",
           nb::inst_name(out).c_str());
    }
    take_parts(request.output_trees, out, Array::Use::output, "out",
               request.channel->members.size());
  }
  request.make_result = [&request, given = nb::borrow(out)]() -> nb::object {
    if (!given.is_none()) return given;
    nb::list results;
    for (const Tree& part : request.output_trees) results.append(part.result());
    return results;
  };
  return run_on_trees(
      request, form, signature_for("alltoall"), {.fit = Fit::same_rows, .how = "in a list"},
      [&request](const Team& team) { return exchange_listed_parts(request, team); });
}

}  // namespace

nb::object distribute_tree(Form form, Self self, bool scatters, Any x, int root, Any out,
                           Timeout timeout) {
  struct Announced {
    Outline outline;
    Lengths lengths;
  };
  const auto request = new_collective(form, self, timeout);
  const auto announced = std::make_shared<Announced>();
  auto& [outline, lengths] = *announced;
  if (scatters && is_list_of_parts(x)) {
    take_input_parts(*request, x);
    outline = request->own_input().outline();
    lengths = lengths_in(request->input_trees);
  } else {
    outline = request->input_trees.emplace_back(x, Array::Use::input, "x").outline();
    if (scatters) outline = equal_part_of(outline, self->members.size());
    for (int rank = 0; scatters && rank < self->members.size(); ++rank) {
      for (const Metadata& leaf : outline.leaves) lengths.push_back(leaf.shape.first_axis());
    }
  }
  if (!scatters && out.is(x)) {
    request->make_result = [given = nb::borrow(out)] { return given; };
  } else {
    provide_output_tree(*request, out, outline, scatters ? Fit::same_size : Fit::same_shape);
  }
  return run_collective(*request, form, signature_for(scatters ? "scatter" : "bcast", root),
                        [=, &running = *request](const Team& team) {
                          return send_distributed_tree(running, team, scatters, announced->outline,
                                                       announced->lengths);
                        });
}

Task receive_distributed_tree(Request& request, Team team, bool scatters, int root,
                              std::size_t outline_bytes) {
  std::string written(outline_bytes, '\0');
  Operation announcement{
      .collective = Collective::broadcast, .output = buffer_of(written), .root = root};
  co_await perform(request, team, std::move(announcement));
  if (team.has_failed()) co_return;
  Outline outline = Outline::read(written);
  if (scatters) {
    Lengths lengths(outline.leaves.size());
    Operation sizes{.collective = Collective::scatter, .output = buffer_of(lengths), .root = root};
    co_await perform(request, team, std::move(sizes));
    if (team.has_failed()) co_return;
    for (std::size_t index = 0; index < lengths.size(); ++index)
      outline.leaves[index].shape.set_first_axis(lengths[index]);
  }
  const Task providing =
      provide_output_tree(request, outline, scatters ? Fit::same_size : Fit::same_shape,
                          fmt::format("the root, rank {}, gives", root));
  co_await providing;
  if (team.has_failed()) co_return;
  co_await request.await_streams();
  const Task moving =
      scatters ? scatter_leaves(request, team, root) : broadcast_leaves(request, team, root);
  co_await moving;
}

nb::object collect_trees(Form form, Self self, Any x, std::optional<int> root, bool concat, Any out,
                         Timeout timeout) {
  const auto request = new_collective(form, self, timeout);
  const Outline& own = request->input_trees.emplace_back(x, Array::Use::input, "x").outline();
  for (std::size_t index = 0; concat && index < own.leaves.size(); ++index) {
    if (!own.leaves[index].shape.lengths().empty()) continue;
    fail(ErrorClass::argument, "x{} has shape (), but must have a first axis; reshape it to (1,)",
         own.paths()[index]);
  }
  const bool has_result = !root || root == self->members.rank();
  if (has_result && !concat) {
    Outline whole = own;
    for (Metadata& leaf : whole.leaves) leaf.shape = leaf.shape.stacked(self->members.size());
    provide_output_tree(*request, out, whole, Fit::same_size);
  } else if (has_result && !out.is_none()) {
    request->output_trees.emplace_back(out, Array::Use::output, "out");
  } else {
    request->may_allocate = has_result;
  }
  return run_on_trees(*request, form, signature_for(root ? "gather" : "allgather", root),
                      concat ? Terms{.fit = Fit::same_rows, .how = "with concat=True"} : Terms{},
                      [=, &running = *request](const Team& team) {
                        return collect_leaves(running, team, root, concat);
                      });
}

nb::object alltoall_trees(Form form, Self self, Any x, Any out, Timeout timeout) {
  const auto request = new_collective(form, self, timeout);
  if (is_list_of_parts(x)) return alltoall_of_list(*request, form, x, out);
  const Outline& own = request->input_trees.emplace_back(x, Array::Use::input, "x").outline();
  const CallSignature signature = signature_for("alltoall");
  try {
    equal_part_of(own, self->members.size());
  } catch (const Error& error) {
    return raise_on_all_trees(*request, form, signature, {}, error);
  }
  provide_output_tree(*request, out, own, Fit::same_shape);
  return run_on_trees(*request, form, signature, {}, [&running = *request](const Team& team) {
    return exchange_equal_parts(running, team);
  });
}

}  // namespace troupe::python
