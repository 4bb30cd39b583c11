// Making, comparing and freeing groups.
#include "mpi/comparison.h"
#include "mpi/entry.h"

namespace troupe::mpi {
namespace {

using Peers = std::vector<PeerId>;

const Group& members_of(MPI_Group group) { return *to_group(group).members; }

void give_group(Peers peers, MPI_Group parent, MPI_Group* handle) {
  MPI_Group& result = output(handle, "new group");
  result = publish(std::make_shared<const Group>(std::move(peers)), to_group(parent).session,
                   to_group(parent).origin);
}

// The members of `first` that are in `second`, or those that are not.
Peers filter(MPI_Group first, MPI_Group second, bool keeps_common) {
  Peers peers = members_of(first).peers();
  std::erase_if(peers, [&, ranks = ranks_by_peer(members_of(second))](PeerId peer) {
    return ranks.contains(peer) != keeps_common;
  });
  return peers;
}

void group_size(Call& /*call*/, MPI_Group group, int* result) {
  output(result, "size") = members_of(group).size();
}

void group_rank(Call& /*call*/, MPI_Group group, int* result) {
  const int own = members_of(group).own_rank();
  output(result, "rank") = own == Group::no_rank ? MPI_UNDEFINED : own;
}

void compare_groups(Call& /*call*/, MPI_Group first, MPI_Group second, int* result) {
  output(result, "result") = compare(members_of(first), members_of(second));
}

void translate(Call& /*call*/, MPI_Group from, int count, const int* ranks, MPI_Group to,
               int* translated) {
  const Group& source = members_of(from);
  const auto targets = ranks_by_peer(members_of(to));
  std::ranges::transform(to_array(ranks, count, "ranks"),
                         to_array(translated, count, "ranks").begin(), [&](int rank) -> int {
                           if (rank == MPI_PROC_NULL) return rank;
                           const auto target = targets.find(source.peer(to_rank(rank, source)));
                           return target == targets.end() ? MPI_UNDEFINED : target->second;
                         });
}

void unite(Call& /*call*/, MPI_Group first, MPI_Group second, MPI_Group* handle) {
  Peers peers = members_of(first).peers();
  std::ranges::copy(filter(second, first, false), std::back_inserter(peers));
  give_group(std::move(peers), TROUPE_IS(first, MPI_GROUP_EMPTY) ? second : first, handle);
}

// The intersection, or else the difference.
template <bool keeps_common>
void filter_group(Call& /*call*/, MPI_Group first, MPI_Group second, MPI_Group* handle) {
  give_group(filter(first, second, keeps_common), first, handle);
}

template <bool includes>
void select(Call& /*call*/, MPI_Group group, int count, const int* ranks, MPI_Group* handle) {
  const Group& members = members_of(group);
  std::vector<bool> is_named(members.peers().size());
  Peers peers;
  for (const int named : to_array(ranks, count, "ranks")) {
    const auto index = static_cast<std::size_t>(to_rank(named, members));
    if (is_named[index])
      fail(ErrorClass::rank, "rank {} is named twice, but each may be named once", named);
    is_named[index] = true;
    if (includes) peers.push_back(members.peer(named));
  }
  for (std::size_t index = 0; !includes && index < is_named.size(); ++index) {
    if (!is_named[index]) peers.push_back(members.peers()[index]);
  }
  give_group(std::move(peers), group, handle);
}

template <bool includes>
void select_ranges(Call& call, MPI_Group group, int count, int (*ranges)[3], MPI_Group* handle) {
  std::vector<int> ranks;
  for (const auto& [first, last, stride] : to_array(ranges, count, "ranges")) {
    if (stride == 0 || (stride > 0 ? first > last : first < last)) {
      fail(ErrorClass::argument, "the stride is {}, but must lead from {} towards {}", stride,
           first, last);
    }
    for (std::int64_t next = first; stride > 0 ? next <= last : next >= last; next += stride) {
      ranks.push_back(to_rank(static_cast<int>(next), members_of(group)));
    }
  }
  select<includes>(call, group, static_cast<int>(ranks.size()), ranks.data(), handle);
}

void free_group(Call& call, MPI_Group* handle) {
  UserGroup& group = to_group(output(handle, "group"));
  if (!TROUPE_IS(*handle, MPI_GROUP_EMPTY)) call.process.handles.release(group);
  *handle = MPI_GROUP_NULL;
}

}  // namespace

TROUPE_ENTRY(MPI_Group_size, 2, group_size);
TROUPE_ENTRY(MPI_Group_rank, 2, group_rank);
TROUPE_ENTRY(MPI_Group_compare, 3, compare_groups);
TROUPE_ENTRY(MPI_Group_translate_ranks, 5, translate);
TROUPE_ENTRY(MPI_Group_union, 3, unite);
TROUPE_ENTRY(MPI_Group_intersection, 3, filter_group<true>);
TROUPE_ENTRY(MPI_Group_difference, 3, filter_group<false>);
TROUPE_ENTRY(MPI_Group_incl, 4, select<true>);
TROUPE_ENTRY(MPI_Group_excl, 4, select<false>);
TROUPE_ENTRY(MPI_Group_range_incl, 4, select_ranges<true>);
TROUPE_ENTRY(MPI_Group_range_excl, 4, select_ranges<false>);
TROUPE_ENTRY(MPI_Group_free, 1, free_group);

}  // namespace troupe::mpi
