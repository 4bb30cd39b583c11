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

// What one group sends the other.
struct BridgeOffer {
  int side = 0;
  std::vector<std::string> cards;

  auto fields() { return std::tie(side, cards); }
};

// No member goes on, and so perhaps leaves, before all can hear of that from the failure detector.
// One that could not join has closed the world, and so the others find out here.
void await_bridge_members(Process& process, Membership& membership) {
  membership.make_connections();
  const detector::Sockets& sockets = process.network().detector().sockets();
  Communicator all = membership.everyone();
  process.engine.progress.wait_until([&] { return !sockets.has_timed_work(); });
  all.open_record({.name = "the two groups", .needs_all_members = true});
  collectives::run_to_completion(all, [](const collectives::Team& team) { return barrier(team); });
}

}  // namespace

Communicator form_bridge(Process& process, Communicator& local, BridgeSide side,
                         const std::function<std::string(const std::string& ours)>& swap) {
  Membership membership(process, Membership::Purpose::bridge);
  World& world = membership.world();
  world.options.is_tolerant = local.world().options.is_tolerant;
  bool comes_first = false;
  for (bool has_joined = false; !has_joined;) {
    BridgeOffer ours{static_cast<int>(side), gather_cards(local, membership.card())};
    std::optional<BridgeOffer> theirs = from_bytes<BridgeOffer>(swap(to_bytes(ours)));
    if (!theirs || theirs->cards.empty())
      fail(ErrorClass::other, "the other side has sent something that is not a list of cards");
    comes_first = ours.fields() < theirs->fields();
    std::vector<std::string>& cards = comes_first ? ours.cards : theirs->cards;
    std::ranges::move(comes_first ? theirs->cards : ours.cards, std::back_inserter(cards));
    has_joined = membership.join(cards);
  }

  try {
    await_bridge_members(process, membership);
  } catch (const Error& error) {
    const std::string text = fmt::format("{} could not connect: {:.1000}",
                                         process.engine.peers.own_card().description, error.what());
    process.close_world(world, {ErrorClass::peer_lost, text, world.options.rank});
    throw;
  }
  process.keep_standby_thread_reachable();
  process.bridges.add(world, local.world());

  const std::vector<PeerId>& all = membership.everyone().group().peers();
  const auto border = comes_first ? all.begin() + local.size() : all.end() - local.size();
  Communicator joined(
      world, local.shared_group(), derive_context(membership.everyone().context(), 0),
      std::make_shared<const Group>(comes_first ? std::vector(border, all.end())
                                                : std::vector(all.begin(), border)));
  joined.open_record({});
  return joined;
}

Communicator join_groups_of_any_worlds(Process& process, Communicator& local, int leader,
                                       const Bridge& bridge) {
  if (std::optional<Communicator> joined = join(local, leader, bridge)) return std::move(*joined);
  return form_bridge(process, local, BridgeSide::either, [&](const std::string& ours) {
    return swap_with_other_group(local, leader, bridge, ours);
  });
}

}  // namespace troupe
