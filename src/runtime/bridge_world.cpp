#include "runtime/bridge_world.h"

#include "base/archive.h"
#include "communicator/sharing.h"
#include "runtime/membership.h"

namespace troupe {
namespace {

// By rank.
std::vector<std::string> gather_cards(Communicator& local, const std::string& own) {
  const std::size_t longest = std::ranges::max(share_all(local, own.size()));
  std::string all(longest * static_cast<std::size_t>(local.size()), ' ');
  own.copy(&all[longest * static_cast<std::size_t>(local.rank())], own.size());
  const auto blocks = collectives::Blocks::equal({all.data(), all.size()}, longest);
  collectives::run_to_completion(local, [&](const collectives::Team& team) {
    return allgather(team, blocks.of(local.rank()), blocks);
  });
  std::vector<std::string> cards;
  for (std::size_t start = 0; start < all.size(); start += longest)
    cards.push_back(all.substr(start, longest));
  return cards;
}

// The first group's members have the first ranks.
World& form_bridge(Process& process, Communicator& local, int leader, const Bridge& bridge,
                   bool comes_first) {
  Membership membership(process, Membership::Purpose::bridge);
  for (;;) {
    const std::vector<std::string> ours = gather_cards(local, membership.card());
    const auto theirs = from_bytes<std::vector<std::string>>(
                            swap_with_other_group(local, leader, bridge, to_bytes(ours)))
                            .value();
    std::vector<std::string> cards = comes_first ? ours : theirs;
    std::ranges::copy(comes_first ? theirs : ours, std::back_inserter(cards));
    if (membership.join(cards)) return membership.world();
  }
}

}  // namespace

Communicator join_groups_of_any_worlds(Process& process, Communicator& local, int leader,
                                       const Bridge& bridge) {
  if (std::optional<Communicator> joined = join(local, leader, bridge)) return std::move(*joined);
  struct Proposal {
    std::uint64_t group_name;
    std::uint64_t random;
  } own{local.world().options.name(), random_number()};
  for (int rank = 0; rank < local.size(); ++rank)
    own.group_name =
        hash_together(own.group_name, static_cast<std::uint64_t>(local.member(rank).rank));
  share_from(local, leader, {&own.random, sizeof own.random});
  const Proposal remote =
      from_bytes<Proposal>(swap_with_other_group(local, leader, bridge, to_bytes(own))).value();

  const bool comes_first = own.group_name < remote.group_name;
  const std::uint64_t name = hash_together(own.group_name, remote.group_name);
  World* world = process.find_bridge(local.world(), name);
  if (world == nullptr) {
    world = &form_bridge(process, local, leader, bridge, comes_first);
    process.keep_bridge(local.world(), name, *world);
  }
  std::vector<PeerId> remote_peers;
  for (const auto& [rank, member] : world->members()) {
    if (comes_first ? rank >= local.size() : rank < world->options.size - local.size())
      remote_peers.push_back(member.peer);
  }
  Communicator joined(*world, local.shared_group(), derive_context(own.random ^ remote.random, 0),
                      std::make_shared<const Group>(std::move(remote_peers)));
  joined.open_record({});
  return joined;
}

}  // namespace troupe
