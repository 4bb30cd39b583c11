#include "communicator/constructors.h"

#include <algorithm>
#include <numeric>

#include "base/error.h"
#include "communicator/sharing.h"

namespace troupe {
namespace {

using collectives::run_to_completion;
using collectives::Team;

// For a call that takes no exchange.
Context next_context(Communicator& parent, std::string_view call) {
  const Context context = derive_context(parent.context(), parent.next_blocking_number());
  collectives::FirstError unused;
  Team team(parent, unused);
  team.sign_as_step(collectives::signature_of_step(call));
  team.check_usable();
  return context;
}

// The remote group's votes, given all of this group's.
std::vector<Vote> swap_votes(Communicator& parent, const std::vector<Vote>& ours) {
  std::vector<Vote> theirs(parent.partners().peers().size());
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
  const Group leaders({local.self(), bridge.remote_leader}, local.self());
  Ledger::Terms terms = bridge.terms;
  terms.name = "the bridge between two groups' leaders";
  const Ledger ledger(engine, leaders, nullptr, bridge.name, std::move(terms));
  engine.start_send(send, bridge.remote_leader, {bridge.name, rank_of(local.self())}, ours);
  engine.start_receive(receive, bridge.remote_leader, {bridge.name, rank_of(bridge.remote_leader)});
  const auto has_ended = [&] {
    if (const Failure* failure = local.failure())
      engine.revoke(leaders.peers(), bridge.name, *failure);
    return send.is_done && receive.is_done;
  };
  engine.block_until(has_ended, [&](Needs& needs) {
    add_unless_done(needs, send);
    add_unless_done(needs, receive);
  });
  if (!send.has_failed && !receive.has_failed) return;
  const Failure failure = engine.error_of(bridge.remote_leader, bridge.name);
  local.revoke(failure);  // The rest of this group is waiting for its leader.
  throw failure.error();
}

// Other processes know the members by these.
std::vector<int> ranks_in_world(const Group& group) {
  std::vector<int> ranks(group.peers().size());
  std::ranges::transform(group.peers(), ranks.begin(), rank_of);
  return ranks;
}

}  // namespace

std::shared_ptr<const Group> elect(const std::shared_ptr<const Group>& group,
                                   std::vector<Vote> votes, std::uint64_t color, PeerId self) {
  std::erase_if(
      votes, [&](const Vote& vote) { return vote.rank == Vote::no_color || vote.color != color; });
  std::ranges::sort(votes, {}, [](const Vote& vote) { return std::pair(vote.key, vote.rank); });
  std::vector<PeerId> peers(votes.size());
  std::ranges::transform(votes, peers.begin(),
                         [&](const Vote& vote) { return group->peer(vote.rank); });
  // With the same members in the same order, the parent's group serves, and what is known of it.
  return peers == group->peers() ? group : std::make_shared<const Group>(std::move(peers), self);
}

Communicator duplicate(Communicator& parent) {
  return {parent.engine(), parent.shared_group(), next_context(parent, "duplicate"),
          parent.remote_group()};
}

std::optional<Communicator> split(Communicator& parent, std::optional<std::uint64_t> color,
                                  int key) {
  const Context context = derive_context(
      derive_context(parent.context(), parent.next_blocking_number()), color.value_or(0));
  std::vector<Vote> votes =
      share_all(parent, Vote{color.value_or(0), key, color ? parent.rank() : Vote::no_color});
  std::vector<Vote> remote_votes =
      parent.is_inter() ? swap_votes(parent, votes) : std::vector<Vote>();
  if (!color) return std::nullopt;

  std::shared_ptr<const Group> remote;
  if (parent.is_inter()) {
    remote = elect(parent.remote_group(), std::move(remote_votes), *color, parent.self());
    if (remote->size() == 0) return std::nullopt;
  }
  return Communicator(parent.engine(),
                      elect(parent.shared_group(), std::move(votes), *color, parent.self()),
                      context, remote);
}

std::optional<Communicator> create(Communicator& parent,
                                   const std::shared_ptr<const Group>& group) {
  const bool is_member = group->own_rank() != Group::no_rank;
  if (parent.is_inter())
    return split(parent, is_member ? std::optional<std::uint64_t>(0) : std::nullopt,
                 group->own_rank());
  // Ranks may pass different groups, but those share no process, and so may share a context.
  const Context context = next_context(parent, "create");
  return is_member ? std::optional(Communicator(parent.engine(), group, context)) : std::nullopt;
}

// With no parent to count the calls, the context is drawn at random and announced.
Communicator create_among(Engine& engine, const std::shared_ptr<const Group>& group, Context name,
                          Ledger::Terms terms) {
  const std::vector<int> ranks = ranks_in_world(*group);
  Communicator meeting(engine, group,
                       std::accumulate(ranks.begin(), ranks.end(), name, derive_context));
  meeting.open_ledger(std::move(terms));
  Context context = derive_context(random_number(), 0);
  share_from(meeting, 0, {&context, sizeof context});
  return {engine, group, context};
}

Communicator join(Communicator& local, int leader, const Bridge& bridge) {
  struct Side {
    std::uint64_t random;
    std::size_t size;
  };
  Side remote{};
  if (local.rank() == leader) {
    if (world_of(bridge.remote_leader) != local.world())
      fail(ErrorClass::communicator,
           "the two groups are from different worlds, but must be from one");
    const Side own{random_number(), local.group().peers().size()};
    swap_over(bridge, local, {&own, sizeof own}, {&remote, sizeof remote});
    remote.random ^= own.random;
  }
  share_from(local, leader, {&remote, sizeof remote});
  std::vector<int> ranks(remote.size);
  if (local.rank() == leader)
    swap_over(bridge, local, bytes_of(ranks_in_world(local.group())), bytes_of(ranks));
  share_from(local, leader, bytes_of(ranks));

  std::vector<PeerId> peers(ranks.size());
  std::ranges::transform(ranks, peers.begin(),
                         [&](int rank) { return peer_in(local.world(), rank); });
  auto remote_group = std::make_shared<const Group>(std::move(peers), local.self());
  if (remote_group->own_rank() != Group::no_rank) {
    fail(ErrorClass::communicator, "this rank is in both groups, but they must not overlap");
  }
  return {local.engine(), local.shared_group(), derive_context(remote.random, 0),
          std::move(remote_group)};
}

Communicator merge(Communicator& parent, bool is_high) {
  const Context context = derive_context(parent.context(), parent.next_blocking_number());
  const std::vector<Vote> ours = share_all(parent, Vote{.key = is_high});
  const std::vector<Vote> theirs = swap_votes(parent, ours);
  const Group* first = &parent.group();
  const Group* second = &parent.partners();
  if (std::pair(ours[0].key, first->peer(0)) > std::pair(theirs[0].key, second->peer(0)))
    std::swap(first, second);
  std::vector<PeerId> peers = first->peers();
  peers.insert(peers.end(), second->peers().begin(), second->peers().end());
  return {parent.engine(), std::make_shared<const Group>(std::move(peers), parent.self()), context};
}

Context context_named(std::string_view name) {
  return std::accumulate(name.begin(), name.end(), Context{}, derive_context);
}

}  // namespace troupe
