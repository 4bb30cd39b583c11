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

}  // namespace

Communicator join_groups_of_any_worlds(Process& process, Communicator& local, int leader,
                                       const Bridge& bridge) {
  if (std::optional<Communicator> joined = join(local, leader, bridge)) return std::move(*joined);
  Membership membership(process, Membership::Purpose::bridge);
  for (;;) {
    const std::vector<std::string> ours = gather_cards(local, membership.card());
    const auto theirs = from_bytes<std::vector<std::string>>(
                            swap_with_other_group(local, leader, bridge, to_bytes(ours)))
                            .value();
    const bool comes_first = ours < theirs;
    std::vector<std::string> cards = comes_first ? ours : theirs;
    std::ranges::copy(comes_first ? theirs : ours, std::back_inserter(cards));
    if (!membership.join(cards)) continue;

    process.keep_bridge(local.world(), membership.world());
    const Communicator& all = membership.everyone();
    const auto middle = all.group().peers().begin() + std::ssize(comes_first ? ours : theirs);
    const auto first =
        std::make_shared<const Group>(std::vector(all.group().peers().begin(), middle));
    const auto second =
        std::make_shared<const Group>(std::vector(middle, all.group().peers().end()));
    Communicator joined(all.world(), comes_first ? first : second, all.context(),
                        comes_first ? second : first);
    joined.open_record({});
    return joined;
  }
}

}  // namespace troupe
