// What the collectives on trees have in common. They also serve parts of unequal length, and
// op="mean", for which one array counts as a tree.
//
// A request has one input tree, or one for each rank if `x` is a list of parts. All of its trees
// are lined up with its *own* input (Request::own_input), and then with that of rank 0.
#pragma once

#include "collective.h"
#include "fusion.h"

namespace troupe::python {

// Of first axes.
using Lengths = std::vector<std::int64_t>;

inline Buffer buffer_of(const Lengths& lengths) { return std::as_bytes(std::span(lengths)); }
// Of each tree's leaves, in the order in which they travel.
Lengths lengths_in(std::span<const Tree> trees);
// The outline of `model`, with lengths that are in that order.
Outline with_lengths(const Tree& model, std::span<const std::int64_t> lengths);

// Fills `trees` from a list that has one for each rank.
void take_parts(std::vector<Tree>& trees, Any list, Array::Use use, std::string_view noun,
                int count);
// Takes such a list as the inputs. They must be alike but for their first axes.
void take_input_parts(Request& request, Any list);
// The outline of one of the equal parts that the ranks get of a tree.
Outline equal_part_of(const Outline& whole, int count);
// What the leaf at that position has for a rank, whether the trees are parts or one whole.
Piece piece_for(std::span<const Tree> trees, std::size_t position, int rank, int count);
std::vector<Piece> pieces_for(std::span<const Tree> trees, int rank, int count);

// Takes `out`, which must be as `wanted` says, or else makes such a tree.
void provide_output_tree(Request& request, Any out, const Outline& wanted, Fit fit);
// The same for a task that has just learnt what it wants. `out`, if any, has been taken. `giver` is
// such as "rank 1 sends".
Task provide_output_tree(Request& request, const Outline& wanted, Fit fit, std::string giver);
void require_fit(Tree& out, std::string_view noun, const Outline& wanted, Fit fit,
                 std::string_view giver);

// Compares the own input with rank 0's, and puts all inputs in the order of that one's leaves.
Task agree_on_tree(Request& request, Team team, Fit fit);

template <typename Start>
Task start_once_agreed(Request& request, Team team, Fit fit, Start start) {
  co_await agree_on_tree(request, team, fit);
  if (!team.has_failed()) co_await start(team);
}

// How the ranks' inputs must agree.
struct Terms {
  Fit fit = Fit::same_shape;
  std::string_view op;
  std::string_view how;  // Such as "in a list". It keeps one form of a call from matching another.
};

std::string describe_input(const Outline& own, const Terms& terms);

// Runs start(team) as the next collective call, if all ranks' inputs agree.
template <typename Start>
nb::object run_on_trees(Request& request, Form form, CallSignature signature, const Terms& terms,
                        const Start& start) {
  const Outline& own = request.own_input().outline();
  const std::function<std::string()> describe = [&] { return describe_input(own, terms); };
  signature.call += 3 * number_for(terms.op) + number_for(terms.how);
  // Trees are compared by `agree_on_tree`, which can say where they differ. Until then the ranks
  // share no size, so a tree counts as large.
  signature.set_described_data(own.is_one_array() ? own.leaves.front().hash(terms.fit) : 0,
                               describe);
  const std::size_t bytes = !own.is_one_array()            ? std::numeric_limits<std::size_t>::max()
                            : terms.fit == Fit::same_shape ? own.leaves.front().bytes()
                                                           : 0;
  return run_collective(
      request, form, signature,
      [start, fit = terms.fit, &request](const Team& team) {
        return start_once_agreed(request, team, fit, start);
      },
      bytes);
}

// As `raise_on_all` is for one array.
nb::object raise_on_all_trees(Request& request, Form form, const CallSignature& signature,
                              const Terms& terms, const Error& error);

// The calls, for when `x` is a container or the call needs more than one operation.
nb::object distribute_tree(Form form, Self self, bool scatters, Any x, int root, Any out,
                           Timeout timeout);
// What the other ranks run once the root's header has announced an outline of that size.
Task receive_distributed_tree(Request& request, Team team, bool scatters, int root,
                              std::size_t outline_bytes);
nb::object collect_trees(Form form, Self self, Any x, std::optional<int> root, bool concat, Any out,
                         Timeout timeout);
nb::object alltoall_trees(Form form, Self self, Any x, Any out, Timeout timeout);
nb::object combine_trees(Form form, Self self, Collective collective, const char* name, Any x,
                         std::string_view op, std::optional<int> root, Any out, Timeout timeout);

}  // namespace troupe::python
