#include "communicator/constructors.h"

#include <algorithm>
#include <numeric>

#include "base/archive.h"
#include "base/error.h"
#include "communicator/sharing.h"

namespace troupe {
namespace {

using collectives::run_to_completion;
using collectives::Team;

// The context of a new communicator, for a constructor that needs no communication.
Context next_context(Communicator& parent, std::string_view call) {
  const Context context = derive_context(parent.context(), parent.next_blocking_number());
  collectives::FirstError unused;
  Team team(parent, unused);
  team.sign_as_step(collectives::signature_of_step(call));
  team.check_usable();
  return context;
}

// The leaders swap their groups' entries, and each broadcasts the remote group's to its own.
std::vector<SplitEntry> swap_entries(Communicator& parent, const std::vector<SplitEntry>& ours) {
  std::vector<SplitEntry> theirs(parent.partners().peers().size());
  collectives::Pattern leaders;
  if (parent.rank() == 0) leaders = {{{0, bytes_of(ours)}}, {{0, bytes_of(theirs)}}};
  run_to_completion(parent, [&](const Team& team) { return exchange(team.across(), leaders); });
  share_from(parent, 0, bytes_of(theirs));
  return theirs;
}

void swap_over(const Bridge& bridge, const Communicator& local, const Buffer& ours,
               const Buffer& theirs) {
  SendRequest send;
  ReceiveRequest receive;
  receive.destination = {theirs};
  Engine& engine = local.engine();
  Member& remote = *bridge.remote_leader;
  const Group leaders({this_process, remote.peer});
  CommunicatorRecord::Options options = bridge.options;
  options.name = "the bridge between two groups' leaders";
  const CommunicatorRecord record(*remote.world, leaders, nullptr, bridge.name, std::move(options));
  // The two need not agree on a world, and so on each other's ranks.
  const auto source_for = [](const Card& card) {
    return static_cast<std::int32_t>(card.identity >> 33);
  };
  engine.messaging.start_send(send, remote, {bridge.name, source_for(engine.peers.own_card())},
                              ours);
  engine.messaging.start_receive(receive, remote, {bridge.name, source_for(remote.card())});
  const auto has_ended = [&] {
    if (const Failure* failure = local.failure())
      engine.faults.revocations.revoke(*remote.world, leaders.peers(), bridge.name, *failure);
    return send.is_done && receive.is_done;
  };
  engine.progress.block_until(has_ended, [&](Dependencies& dependencies) {
    add_unless_done(dependencies, send);
    add_unless_done(dependencies, receive);
  });
  if (!send.has_failed && !receive.has_failed) return;
  const Failure failure = engine.faults.error_of(remote, bridge.name);
  local.revoke(failure);  // The rest of this group is waiting for its leader.
  throw failure.error();
}

// The members' ranks in their world, which unlike peer numbers mean the same in every process.
std::vector<int> ranks_in(const World& world, const Group& group) {
  std::vector<int> ranks(group.peers().size());
  std::ranges::transform(group.peers(), ranks.begin(),
                         [&](PeerId peer) { return world.member(peer).rank; });
  return ranks;
}

}  // namespace

std::shared_ptr<const Group> group_of_color(const std::shared_ptr<const Group>& group,
                                            std::vector<SplitEntry> entries, std::uint64_t color) {
  std::erase_if(entries, [&](const SplitEntry& entry) {
    return entry.rank == SplitEntry::no_color || entry.color != color;
  });
  std::ranges::sort(entries, {},
                    [](const SplitEntry& entry) { return std::pair(entry.key, entry.rank); });
  std::vector<PeerId> peers(entries.size());
  std::ranges::transform(entries, peers.begin(),
                         [&](const SplitEntry& entry) { return group->peer(entry.rank); });
  // With the same members in the same order, the parent's Group and its cached facts are reused.
  return peers == group->peers() ? group : std::make_shared<const Group>(std::move(peers));
}

Communicator duplicate(Communicator& parent) {
  return {parent.world(), parent.shared_group(), next_context(parent, "duplicate"),
          parent.remote_group()};
}

std::optional<Communicator> split(Communicator& parent, std::optional<std::uint64_t> color,
                                  int key) {
  const Context context = derive_context(
      derive_context(parent.context(), parent.next_blocking_number()), color.value_or(0));
  std::vector<SplitEntry> entries = share_all(
      parent, SplitEntry{color.value_or(0), key, color ? parent.rank() : SplitEntry::no_color});
  std::vector<SplitEntry> remote_entries =
      parent.is_inter() ? swap_entries(parent, entries) : std::vector<SplitEntry>();
  if (!color) return std::nullopt;

  std::shared_ptr<const Group> remote;
  if (parent.is_inter()) {
    remote = group_of_color(parent.remote_group(), std::move(remote_entries), *color);
    if (remote->size() == 0) return std::nullopt;
  }
  return Communicator(parent.world(),
                      group_of_color(parent.shared_group(), std::move(entries), *color), context,
                      remote);
}

std::optional<Communicator> create(Communicator& parent,
                                   const std::shared_ptr<const Group>& group) {
  const bool is_member = group->own_rank() != Group::no_rank;
  if (parent.is_inter())
    return split(parent, is_member ? std::optional<std::uint64_t>(0) : std::nullopt,
                 group->own_rank());
  // Ranks may pass different groups, but those share no process, and so may share a context.
  const Context context = next_context(parent, "create");
  return is_member ? std::optional(Communicator(parent.world(), group, context)) : std::nullopt;
}

// With no parent to count the calls, the context is drawn at random and announced. So is the world,
// since the members may have taken the group from different ones.
Communicator create_among(World& world, const std::shared_ptr<const Group>& group, Context name,
                          CommunicatorRecord::Options options) {
  // A rank means the same to all only in the launched world, where cards are costly to fetch.
  const bool is_launched = world.number == launched_world;
  for (const PeerId peer : group->peers()) {
    const Member& member = world.member(peer);
    name = derive_context(
        name, is_launched ? static_cast<std::uint64_t>(member.rank) : member.card().identity);
  }
  Communicator temporary(world, group, name);
  temporary.open_record(std::move(options));
  struct {
    Context context;
    std::uint64_t world_name;
  } chosen{derive_context(random_number(), 0), is_launched ? 0 : world.options.name()};
  share_from(temporary, 0, {&chosen, sizeof chosen});
  if (is_launched) return {world, group, chosen.context};
  for (const std::shared_ptr<World>& each : world.engine.worlds.all_open()) {
    if (each->number != launched_world && each->options.name() == chosen.world_name)
      return {*each, group, chosen.context};
  }
  fail(ErrorClass::group,
       "rank 0 took the group from a world that this process has closed; take it from an open one");
}

std::string swap_with_other_group(Communicator& local, int leader, const Bridge& bridge,
                                  const std::string& ours) {
  const std::size_t own_size = ours.size();
  std::size_t size = 0;
  if (local.rank() == leader)
    swap_over(bridge, local, {&own_size, sizeof own_size}, {&size, sizeof size});
  share_from(local, leader, {&size, sizeof size});
  std::string theirs(size, 0);
  if (local.rank() == leader)
    swap_over(bridge, local, {ours.data(), own_size}, {theirs.data(), size});
  share_from(local, leader, {theirs.data(), size});
  return theirs;
}

std::optional<Communicator> join(Communicator& local, int leader, const Bridge& bridge) {
  struct GroupDescription {
    std::uint64_t world_name = 0;
    std::uint64_t random = 0;
    std::vector<int> ranks;
    auto fields() { return std::tie(world_name, random, ranks); }
  };
  World& world = local.world();
  GroupDescription own{world.options.name(), random_number(), ranks_in(world, local.group())};
  share_from(local, leader, {&own.random, sizeof own.random});
  const GroupDescription remote =
      from_bytes<GroupDescription>(swap_with_other_group(local, leader, bridge, to_bytes(own)))
          .value();
  if (remote.world_name != own.world_name) return std::nullopt;

  std::vector<PeerId> peers(remote.ranks.size());
  std::ranges::transform(remote.ranks, peers.begin(),
                         [&](int rank) { return world.find_rank(rank)->peer; });
  auto remote_group = std::make_shared<const Group>(std::move(peers));
  if (remote_group->own_rank() != Group::no_rank) {
    fail(ErrorClass::communicator, "this rank is in both groups, but they must not overlap");
  }
  return Communicator(world, local.shared_group(), derive_context(own.random ^ remote.random, 0),
                      std::move(remote_group));
}

Communicator merge(Communicator& parent, bool is_high) {
  const Context context = derive_context(parent.context(), parent.next_blocking_number());
  const std::vector<SplitEntry> ours = share_all(parent, SplitEntry{.key = is_high});
  const std::vector<SplitEntry> theirs = swap_entries(parent, ours);
  const Group* first = &parent.group();
  const Group* second = &parent.partners();
  if (std::pair(ours[0].key, parent.member(0).rank) >
      std::pair(theirs[0].key, parent.partner(0).rank))
    std::swap(first, second);
  std::vector<PeerId> peers = first->peers();
  peers.insert(peers.end(), second->peers().begin(), second->peers().end());
  return {parent.world(), std::make_shared<const Group>(std::move(peers)), context};
}

Context context_named(std::string_view name) {
  return std::accumulate(name.begin(), name.end(), Context{}, derive_context);
}

}  // namespace troupe
