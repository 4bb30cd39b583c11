// A collective in stages: within each domain, between the domains' leaders, and within each domain
// again. Each stage is a collective that chooses its own algorithm, so a node divides in turn into
// packages and shared caches.
//
// Cost: the sum of the stages. Only one rank of a domain crosses the dear boundary. Operands are
// regrouped, so an operation must be commutative; blocks must be equal.
#include "collectives/algorithms.h"

namespace troupe::collectives {
namespace {

struct Stages {
  Team domain;
  Team leaders;
  int leader;       // This domain's, as a rank of `domain`.
  int root_domain;  // As a rank of `leaders`.

  bool is_leader() const { return domain.rank() == leader; }
};

Stages stages_of(const Team& team, int root = 0) {
  const auto& seats = team.division()->seats;
  const Division::Seat root_seat = seats[static_cast<std::size_t>(root)];
  const bool has_root = seats[static_cast<std::size_t>(team.rank())].domain == root_seat.domain;
  return {team.own_domain(), team.leaders(root), has_root ? root_seat.rank_in_domain : 0,
          root_seat.domain};
}

// All the blocks in the order of their domains, which is how leaders exchange them. If that is rank
// order, it is the caller's own buffer.
class SortedBlocks {
 public:
  SortedBlocks(const Team& team, const Blocks& all, bool has_buffer)
      : division_(*team.division()),
        all_(all),
        block_bytes_(all.bytes_of({0, 1})),
        is_a_copy_(has_buffer && !division_.is_in_rank_order),
        scratch_(team.scratch(is_a_copy_ ? all.bytes_of({0, team.size()}) : 0)),
        whole_(is_a_copy_ ? scratch_.bytes() : all.of({0, team.size()})) {}

  Buffer whole() const { return whole_; }
  Blocks by_domain() const {
    return Blocks::unequal(whole_, division_.domain_starts, block_bytes_);
  }
  Blocks within_domain(const Buffer& part) const { return Blocks::equal(part, block_bytes_); }
  std::size_t own_domain_bytes() const {
    return division_.own_domain.peers().size() * block_bytes_;
  }

  void sort() const {
    for_each_block([](const Buffer& by_rank, const Buffer& sorted) { copy(by_rank, sorted); });
  }
  void unsort() const {
    for_each_block([](const Buffer& by_rank, const Buffer& sorted) { copy(sorted, by_rank); });
  }

 private:
  template <typename Visitor>
  void for_each_block(Visitor visit) const {
    if (!is_a_copy_) return;
    for (std::size_t position = 0; const int rank : division_.ranks_by_domain) {
      visit(all_.of(rank), whole_.slice(position++ * block_bytes_, block_bytes_));
    }
  }

  const Division& division_;
  Blocks all_;
  std::size_t block_bytes_;
  bool is_a_copy_;
  Scratch scratch_;
  Buffer whole_;
};

}  // namespace

Task hierarchical_barrier(Team team) {
  const Stages stages = stages_of(team);
  co_await tree_gather(stages.domain, {}, Blocks::equal({}, 0), stages.leader);
  if (stages.is_leader()) co_await barrier(stages.leaders);
  co_await tree_broadcast(stages.domain, {}, stages.leader);
}

Task hierarchical_broadcast(Team team, Buffer data, int root) {
  const Stages stages = stages_of(team, root);
  if (stages.is_leader()) co_await broadcast(stages.leaders, data, stages.root_domain);
  co_await broadcast(stages.domain, data, stages.leader);
}

Task hierarchical_reduce(Team team, Input input, Output output, Reduction reduction, int root) {
  const Stages stages = stages_of(team, root);
  const Scratch scratch = team.scratch(stages.is_leader() && output.empty() ? input.size() : 0);
  if (output.empty()) output = scratch.bytes();
  co_await reduce(stages.domain, input, output, reduction, stages.leader);
  if (stages.is_leader())
    co_await reduce(stages.leaders, output, output, reduction, stages.root_domain);
}

Task hierarchical_allreduce(Team team, Input input, Output output, Reduction reduction) {
  const Stages stages = stages_of(team);
  co_await reduce(stages.domain, input, output, reduction, stages.leader);
  if (stages.is_leader()) co_await allreduce(stages.leaders, output, output, reduction);
  co_await broadcast(stages.domain, output, stages.leader);
}

Task hierarchical_gather(Team team, Buffer own, Blocks all, int root) {
  const Stages stages = stages_of(team, root);
  const bool is_root = team.rank() == root;
  const SortedBlocks sorted(team, all, is_root);
  const Scratch scratch =
      team.scratch(stages.is_leader() && !is_root ? sorted.own_domain_bytes() : 0);
  const Buffer part = is_root ? sorted.by_domain().of(stages.root_domain) : scratch.bytes();

  co_await gather(stages.domain, own, sorted.within_domain(part), stages.leader);
  if (stages.is_leader())
    co_await gather(stages.leaders, part, sorted.by_domain(), stages.root_domain);
  sorted.unsort();
}

Task hierarchical_scatter(Team team, Blocks all, Buffer own, int root) {
  const Stages stages = stages_of(team, root);
  const bool is_root = team.rank() == root;
  const SortedBlocks sorted(team, all, is_root);
  const Scratch scratch =
      team.scratch(stages.is_leader() && !is_root ? sorted.own_domain_bytes() : 0);
  const Buffer part = is_root ? sorted.by_domain().of(stages.root_domain) : scratch.bytes();

  sorted.sort();
  // A root that scatters in place must not write to its buffer, so its copy goes back to itself.
  if (is_root && own == all.of(root)) own = sorted.within_domain(part).of(stages.leader);
  if (stages.is_leader())
    co_await scatter(stages.leaders, sorted.by_domain(), part, stages.root_domain);
  co_await scatter(stages.domain, sorted.within_domain(part), own, stages.leader);
}

Task hierarchical_allgather(Team team, Buffer own, Blocks all) {
  const Stages stages = stages_of(team);
  const SortedBlocks sorted(team, all, true);
  const int domain = team.division()->seats[static_cast<std::size_t>(team.rank())].domain;
  const Buffer part = sorted.by_domain().of(domain);

  co_await gather(stages.domain, own, sorted.within_domain(part), stages.leader);
  if (stages.is_leader()) co_await allgather(stages.leaders, part, sorted.by_domain());
  co_await broadcast(stages.domain, sorted.whole(), stages.leader);
  sorted.unsort();
}

}  // namespace troupe::collectives
