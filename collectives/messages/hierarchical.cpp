// A collective in three phases: within each domain, between the domains' leaders, and within each
// domain again. Each phase is a collective that chooses its own algorithm, so a node divides in
// turn into packages, NUMA nodes and shared caches.
//
// Cost: the sum of the phases. Only one rank of a domain crosses the slow boundary. Operands are
// regrouped, so an operation must be commutative; blocks must be equal.
#include "collectives/messages/algorithms.h"

namespace troupe::collectives {
namespace {

struct Subteams {
  Team domain;
  Team leaders;
  int leader;       // This domain's, as a rank of `domain`.
  int root_domain;  // As a rank of `leaders`.

  bool is_leader() const { return domain.rank() == leader; }
};

Subteams subteams_of(const Team& team, int root = 0) {
  const Hierarchy::Position root_position = team.hierarchy()->position_of(root);
  const bool has_root = team.hierarchy()->position_of(team.rank()).domain == root_position.domain;
  return {team.own_domain(), team.leaders(root), has_root ? root_position.rank_in_domain : 0,
          root_position.domain};
}

// All the blocks in the order of their domains, which is how leaders exchange them. If that is rank
// order, it is the caller's own buffer.
class SortedBlocks {
 public:
  SortedBlocks(const Team& team, const Blocks& all, bool has_buffer)
      : hierarchy_(*team.hierarchy()),
        all_(all),
        block_bytes_(all.bytes_of({0, 1})),
        is_a_copy_(has_buffer && !hierarchy_.is_in_rank_order),
        scratch_(team.scratch(is_a_copy_ ? all.bytes_of({0, team.size()}) : 0)),
        whole_(is_a_copy_ ? scratch_.bytes() : all.of({0, team.size()})) {}

  Buffer whole() const { return whole_; }
  Blocks by_domain() const {
    return Blocks::unequal(whole_, hierarchy_.domain_starts, block_bytes_);
  }
  Blocks within_domain(const Buffer& part) const { return Blocks::equal(part, block_bytes_); }
  std::size_t own_domain_bytes() const {
    return hierarchy_.own_domain.peers().size() * block_bytes_;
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
    for (std::size_t position = 0; const int rank : hierarchy_.ranks_by_domain) {
      visit(all_.of(rank), whole_.slice(position++ * block_bytes_, block_bytes_));
    }
  }

  const Hierarchy& hierarchy_;
  Blocks all_;
  std::size_t block_bytes_;
  bool is_a_copy_;
  Scratch scratch_;
  Buffer whole_;
};

}  // namespace

Task hierarchical_barrier(Team team) {
  const Subteams subteams = subteams_of(team);
  co_await gather(subteams.domain, {}, Blocks::equal({}, 0), subteams.leader);
  if (subteams.is_leader()) co_await barrier(subteams.leaders);
  co_await broadcast(subteams.domain, {}, subteams.leader);
}

Task hierarchical_broadcast(Team team, Buffer data, int root) {
  const Subteams subteams = subteams_of(team, root);
  if (subteams.is_leader()) co_await broadcast(subteams.leaders, data, subteams.root_domain);
  co_await broadcast(subteams.domain, data, subteams.leader);
}

Task hierarchical_reduce(Team team, Buffer input, Buffer output, Reduction reduction, int root) {
  const Subteams subteams = subteams_of(team, root);
  const ScratchBuffer scratch =
      team.scratch_like(input, subteams.is_leader() && output.empty() ? input.size() : 0);
  if (output.empty()) output = scratch.buffer();
  co_await reduce(subteams.domain, input, output, reduction, subteams.leader);
  if (subteams.is_leader())
    co_await reduce(subteams.leaders, output, output, reduction, subteams.root_domain);
}

Task hierarchical_allreduce(Team team, Buffer input, Buffer output, Reduction reduction) {
  const Subteams subteams = subteams_of(team);
  co_await reduce(subteams.domain, input, output, reduction, subteams.leader);
  if (subteams.is_leader()) co_await allreduce(subteams.leaders, output, output, reduction);
  co_await broadcast(subteams.domain, output, subteams.leader);
}

Task hierarchical_gather(Team team, Buffer own, Blocks all, int root) {
  const Subteams subteams = subteams_of(team, root);
  const bool is_root = team.rank() == root;
  const SortedBlocks sorted(team, all, is_root);
  const Scratch scratch =
      team.scratch(subteams.is_leader() && !is_root ? sorted.own_domain_bytes() : 0);
  const Buffer part = is_root ? sorted.by_domain().of(subteams.root_domain) : scratch.bytes();

  co_await gather(subteams.domain, own, sorted.within_domain(part), subteams.leader);
  if (subteams.is_leader())
    co_await gather(subteams.leaders, part, sorted.by_domain(), subteams.root_domain);
  sorted.unsort();
}

Task hierarchical_scatter(Team team, Blocks all, Buffer own, int root) {
  const Subteams subteams = subteams_of(team, root);
  const bool is_root = team.rank() == root;
  const SortedBlocks sorted(team, all, is_root);
  const Scratch scratch =
      team.scratch(subteams.is_leader() && !is_root ? sorted.own_domain_bytes() : 0);
  const Buffer part = is_root ? sorted.by_domain().of(subteams.root_domain) : scratch.bytes();

  sorted.sort();
  // A root that scatters in place must not write to its buffer, so its copy goes back to itself.
  if (is_root && own == all.of(root)) own = sorted.within_domain(part).of(subteams.leader);
  if (subteams.is_leader())
    co_await scatter(subteams.leaders, sorted.by_domain(), part, subteams.root_domain);
  co_await scatter(subteams.domain, sorted.within_domain(part), own, subteams.leader);
}

Task hierarchical_allgather(Team team, Buffer own, Blocks all) {
  const Subteams subteams = subteams_of(team);
  const SortedBlocks sorted(team, all, true);
  const int domain = team.hierarchy()->position_of(team.rank()).domain;
  const Buffer part = sorted.by_domain().of(domain);

  co_await gather(subteams.domain, own, sorted.within_domain(part), subteams.leader);
  if (subteams.is_leader()) co_await allgather(subteams.leaders, part, sorted.by_domain());
  co_await broadcast(subteams.domain, sorted.whole(), subteams.leader);
  sorted.unsort();
}

}  // namespace troupe::collectives
