// An alltoall with one message between each pair of nodes. The nodes at a *distance* d from each
// other, going round, are served at each end by a *carrier*: the rank at d modulo its node's size.
// An exchange within the node brings each carrier the blocks that it sends, and a second hands out
// those that it has received.
//
// Cost, for N nodes of L ranks: latency + (N / L) * overhead + n / bandwidth, and several copies
// within the node. A direct alltoall takes L * L times as many messages.
#include "collectives/messages/algorithms.h"

namespace troupe::collectives {
namespace {

// Hands out consecutive parts of some memory.
class Cursor {
 public:
  explicit Cursor(const Buffer& whole) : whole_(whole) {}
  Buffer take(std::size_t bytes) {
    return whole_.slice(std::exchange(next_, next_ + bytes), bytes);
  }

 private:
  Buffer whole_;
  std::size_t next_ = 0;
};

// The other nodes, in one direction: those that this node sends to, or those that send to it.
class Partners {
 public:
  Partners(const Team& team, std::size_t block_bytes, int direction)
      : hierarchy_(*team.hierarchy()),
        own_(hierarchy_.position_of(team.rank()).domain),
        direction_(direction),
        block_bytes_(block_bytes) {}

  // Visits (node, distance) for each node that this node's carrier serves.
  void for_each_node(int carrier, const auto& visit) const {
    const int count = hierarchy_.leaders.size();
    for (int distance = carrier; distance < count; distance += hierarchy_.size_of(own_))
      visit((own_ + count + direction_ * distance) % count, distance);
  }
  // Visits the ranks of those nodes.
  void for_each_rank(int carrier, const auto& visit) const {
    for_each_node(carrier, [&](int node, int /*distance*/) {
      for (int position = 0; position < hierarchy_.size_of(node); ++position)
        visit(hierarchy_.rank_at({node, position}));
    });
  }
  int carrier_in(int node, int distance) const {
    return hierarchy_.rank_at({node, distance % hierarchy_.size_of(node)});
  }

  // Of one rank's blocks for the ranks of a node, and for all that a carrier serves.
  std::size_t bytes_for_node(int node) const {
    return static_cast<std::size_t>(hierarchy_.size_of(node)) * block_bytes_;
  }
  std::size_t bytes_for_carrier(int carrier) const {
    std::size_t bytes = 0;
    for_each_node(carrier, [&](int node, int /*distance*/) { bytes += bytes_for_node(node); });
    return bytes;
  }

 private:
  const Hierarchy& hierarchy_;
  int own_;
  int direction_;
  std::size_t block_bytes_;
};

// Leaves in `messages` what this carrier sends: by node, then by source, then by destination.
Task collect_at_carriers(Team node, Partners ahead, Blocks outgoing, Buffer own_room,
                         Buffer messages) {
  const Scratch collected = node.scratch(messages.size());
  const Blocks by_source = Blocks::equal(collected.bytes(), ahead.bytes_for_carrier(node.rank()));
  Pattern pattern;
  Cursor packed(own_room);
  for (int rank = 0; rank < node.size(); ++rank) {
    const Buffer part = packed.take(ahead.bytes_for_carrier(rank));
    Cursor blocks(part);
    ahead.for_each_rank(rank,
                        [&](int to) { copy(outgoing.of(to), blocks.take(outgoing.bytes_of(to))); });
    pattern.sends.push_back({rank, part});
    pattern.receives.push_back({rank, by_source.of(rank)});
  }
  co_await exchange_pairwise(node, Collective::alltoall, pattern);

  Cursor sorted(messages);
  std::size_t offset = 0;
  ahead.for_each_node(node.rank(), [&](int other, int /*distance*/) {
    const std::size_t bytes = ahead.bytes_for_node(other);
    for (int source = 0; source < node.size(); ++source)
      copy(by_source.of(source).slice(offset, bytes), sorted.take(bytes));
    offset += bytes;
  });
}

// `messages` is in that same order.
Task hand_out(Team node, Partners behind, Buffer messages, Buffer own_room, Blocks incoming) {
  const std::size_t block_bytes = incoming.bytes_of(0);
  const Scratch sorted = node.scratch(messages.size());
  const Blocks by_destination =
      Blocks::equal(sorted.bytes(), behind.bytes_for_carrier(node.rank()));
  Cursor arrived(messages);
  for (std::size_t offset = 0; offset < by_destination.bytes_of(0); offset += block_bytes) {
    for (int rank = 0; rank < node.size(); ++rank)
      copy(arrived.take(block_bytes), by_destination.of(rank).slice(offset, block_bytes));
  }
  Pattern pattern;
  Cursor parts(own_room);
  for (int rank = 0; rank < node.size(); ++rank) {
    pattern.sends.push_back({rank, by_destination.of(rank)});
    pattern.receives.push_back({rank, parts.take(behind.bytes_for_carrier(rank))});
  }
  co_await exchange_pairwise(node, Collective::alltoall, pattern);

  Cursor blocks(own_room);
  for (int carrier = 0; carrier < node.size(); ++carrier)
    behind.for_each_rank(carrier,
                         [&](int from) { copy(blocks.take(block_bytes), incoming.of(from)); });
}

}  // namespace

Task node_pairs_alltoall(Team team, Blocks outgoing, Blocks incoming) {
  const Team node = team.own_domain();
  const auto width = static_cast<std::size_t>(node.size());
  const Partners ahead(team, incoming.bytes_of(0), 1);
  const Partners behind(team, incoming.bytes_of(0), -1);
  const Scratch own_room = team.scratch(incoming.offset_of(team.size()));
  const Scratch leaving = team.scratch(width * ahead.bytes_for_carrier(node.rank()));
  const Scratch arriving = team.scratch(width * behind.bytes_for_carrier(node.rank()));
  co_await collect_at_carriers(node, ahead, outgoing, own_room.bytes(), leaving.bytes());

  Pattern crossing;
  Cursor sent(leaving.bytes());
  Cursor received(arriving.bytes());
  ahead.for_each_node(node.rank(), [&](int other, int distance) {
    crossing.sends.push_back(
        {ahead.carrier_in(other, distance), sent.take(width * ahead.bytes_for_node(other))});
  });
  behind.for_each_node(node.rank(), [&](int other, int distance) {
    crossing.receives.push_back(
        {behind.carrier_in(other, distance), received.take(width * behind.bytes_for_node(other))});
  });
  co_await exchange(team, crossing);
  co_await hand_out(node, behind, arriving.bytes(), own_room.bytes(), incoming);
}

}  // namespace troupe::collectives
