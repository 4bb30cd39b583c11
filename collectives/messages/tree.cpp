// Data flows down or up a binomial tree, made by halving: whoever holds a range of ranks hands the
// half that it is not in to that half's first rank. Every subtree is thus a run of consecutive
// ranks, whatever the root, and its blocks travel as one message with no rotation.
//
// Cost: ceil(log p) * (latency + n / bandwidth) for a broadcast, and ceil(log p) * latency +
// n / bandwidth for a gather or scatter. Suits small data.
#include <array>

#include "collectives/messages/algorithms.h"

namespace troupe::collectives {
namespace {

// One rank's place in the tree.
class Branch {
 public:
  Branch(int rank, int size, int root) : subtree_{0, size} {
    int holder = root;
    for (Range range{0, size}; range.end - range.first > 1;) {
      const int middle = range.first + (range.end - range.first) / 2;
      const Range lower{range.first, middle};
      const Range upper{middle, range.end};
      const Range handed = holder < middle ? upper : lower;
      range = rank < middle ? lower : upper;
      if (holder == rank) {
        children_[child_count_++] = {handed.first, handed.end};
      } else if (handed.first == range.first) {
        if (handed.first == rank) {
          parent_ = holder;
          subtree_ = handed;
        }
        holder = handed.first;
      }
    }
  }

  int parent() const { return parent_; }
  Range subtree() const { return subtree_; }
  std::size_t child_count() const { return child_count_; }
  // A child's subtree, whose first rank it is. The largest comes first.
  Range child(std::size_t index) const { return {children_[index][0], children_[index][1]}; }

 private:
  int parent_ = Group::no_rank;
  Range subtree_;
  std::size_t child_count_ = 0;
  std::array<std::array<int, 2>, 31> children_;  // Not Range, which would be zeroed on each call.
};

}  // namespace

Task tree_broadcast(Team team, Buffer data, int root) {
  const Branch branch(team.rank(), team.size(), root);
  if (team.rank() != root) co_await Step(team, Receive{branch.parent(), data});
  // All at once, so that one late child does not hold up the others.
  Batch batch(team, branch.child_count(), 0);
  for (std::size_t index = 0; index < branch.child_count(); ++index) {
    batch.add(Send{branch.child(index).first, data});
  }
  co_await batch;
}

Task tree_gather(Team team, Buffer own, Blocks all, int root) {
  const Branch branch(team.rank(), team.size(), root);
  const bool is_root = team.rank() == root;
  if (!is_root && branch.child_count() == 0) {
    co_await Step(team, Send{branch.parent(), own});
    co_return;
  }
  const Range subtree = branch.subtree();
  const Scratch scratch = team.scratch(is_root ? 0 : all.bytes_of(subtree));
  const Buffer held = is_root ? all.of(subtree) : scratch.bytes();

  Batch batch(team, 0, branch.child_count());
  for (std::size_t index = 0; index < branch.child_count(); ++index) {
    const Range child = branch.child(index);
    batch.add(Receive{child.first, all.of(child, held, subtree.first)});
  }
  copy(own, all.of({team.rank(), team.rank() + 1}, held, subtree.first));
  co_await batch;
  if (!is_root) co_await Step(team, Send{branch.parent(), held});
}

Task tree_scatter(Team team, Blocks all, Buffer own, int root) {
  const Branch branch(team.rank(), team.size(), root);
  const bool is_root = team.rank() == root;
  if (!is_root && branch.child_count() == 0) {
    co_await Step(team, Receive{branch.parent(), own});
    co_return;
  }
  const Range subtree = branch.subtree();
  const Scratch scratch = team.scratch(is_root ? 0 : all.bytes_of(subtree));
  const Buffer held = is_root ? all.of(subtree) : scratch.bytes();

  if (!is_root) co_await Step(team, Receive{branch.parent(), held});
  Batch batch(team, branch.child_count(), 0);
  for (std::size_t index = 0; index < branch.child_count(); ++index) {
    const Range child = branch.child(index);
    batch.add(Send{child.first, all.of(child, held, subtree.first)});
  }
  copy(all.of({team.rank(), team.rank() + 1}, held, subtree.first), own);
  co_await batch;
}

}  // namespace troupe::collectives
