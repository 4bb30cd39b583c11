// Large collectives between nodes, in which every rank carries a share. The data is cut into one
// share for each *lane*, which is a rank from every node. A collective within each node gives each
// lane its share, the lanes run collectives between the nodes side by side, and a third collective
// within each node joins the shares. That goes a *segment* at a time, and the nodes work on the
// segments before and after the one that is on the network.
//
// Cost: that of the collective between nodes on n / lanes, with every core and network card in
// use. Operands are regrouped, so an operation must be commutative.
#include "collectives/choose.h"
#include "collectives/messages/algorithms.h"
#include "collectives/messages/shares.h"
#include "memory/reduce.h"

namespace troupe::collectives {
namespace {

// How data of some size is cut into segments and shares.
class Lanes {
 public:
  Lanes(const Team& team, std::size_t bytes, std::size_t unit, bool is_one_segment = false)
      : node(team.own_domain()),
        count(rules::lane_count(bytes, team.hierarchy()->smallest_domain)),
        lane(team.own_lane(count)),
        unit_(unit),
        segment_bytes_(std::max<std::size_t>(
            is_one_segment ? bytes : rules::lane_segment_bytes(bytes, count) / unit * unit, unit)),
        segment_count_(std::max<std::size_t>((bytes + segment_bytes_ - 1) / segment_bytes_, 1)),
        share_bytes_(has_share() ? segment_bytes_ / static_cast<std::size_t>(count) + unit : 0) {}

  Pool& pool() const { return node.pool(); }
  std::size_t segment_count() const { return segment_count_; }
  bool has_share() const { return node.rank() < count; }
  Buffer segment_of(const Buffer& whole, std::size_t segment) const {
    return whole.clipped_slice(segment * segment_bytes_, segment_bytes_);
  }
  Blocks shares_of(const Buffer& whole, std::size_t segment) const {
    return Blocks::shares(segment_of(whole, segment), count, unit_);
  }
  // Room for this rank's share of a segment of `whole`. Two segments have theirs at a time.
  Buffer share_room(const Buffer& whole, std::size_t segment) {
    Scratch& room = rooms_.at(segment % 2);
    if (room.bytes().empty()) room = node.scratch(share_bytes_);
    return room.bytes().first(shares_of(whole, segment).bytes_of(node.rank()));
  }

  const Team node;
  const int count;
  const Team lane;

 private:
  std::size_t unit_;
  std::size_t segment_bytes_;
  std::size_t segment_count_;
  std::size_t share_bytes_;
  std::array<Scratch, 2> rooms_;
};

// Each phase takes the number of a segment. Only one task at a time uses the node, and one the
// lane.
Task overlap(const Lanes& lanes, auto before, auto between, auto after) {
  const std::size_t count = lanes.segment_count();
  co_await before(0);
  for (std::size_t segment = 0; segment < count; ++segment) {
    const Task crossing = lanes.has_share() ? between(segment) : Task();
    if (segment > 0) co_await after(segment - 1);
    if (segment + 1 < count) co_await before(segment + 1);
    co_await crossing;
  }
  co_await after(count - 1);
}

auto reducing_to_shares(Lanes& lanes, const Buffer& input, const Reduction& reduction) {
  return [&](std::size_t segment) {
    return reduce_scatter(lanes.node, lanes.shares_of(input, segment),
                          lanes.share_room(input, segment), reduction);
  };
}

// `earlier` has shares of the reduction of all earlier nodes' inputs.
Task finish_scan(const Lanes& lanes, bool is_first_node, Buffer earlier, Buffer input,
                 Buffer output, Reduction reduction, bool is_exclusive) {
  co_await scan(lanes.node, input, output, reduction, is_exclusive);
  if (is_first_node) co_return;
  const Scratch prefix = lanes.node.scratch(input.size());
  co_await allgather(lanes.node, earlier,
                     Blocks::shares(prefix.bytes(), lanes.count, reduction.element_bytes));
  if (lanes.node.has_failed()) co_return;
  if (is_exclusive && lanes.node.rank() == 0) co_return copy(prefix.bytes(), output);
  reduce(reduction, prefix.bytes(), output, output);
}

}  // namespace

Task lanes_allreduce(Team team, Buffer input, Buffer output, Reduction reduction) {
  Lanes lanes(team, input.size(), reduction.element_bytes);
  const auto between = [&](std::size_t segment) {
    const Buffer share = lanes.share_room(input, segment);
    return allreduce(lanes.lane, share, share, reduction);
  };
  const auto after = [&](std::size_t segment) {
    return allgather(lanes.node, lanes.share_room(input, segment),
                     lanes.shares_of(output, segment));
  };
  co_await overlap(lanes, reducing_to_shares(lanes, input, reduction), between, after);
}

Task lanes_reduce(Team team, Buffer input, Buffer output, Reduction reduction, int root) {
  Lanes lanes(team, input.size(), reduction.element_bytes);
  const Hierarchy::Position goal = team.hierarchy()->position_of(root);
  const auto between = [&](std::size_t segment) {
    const Buffer share = lanes.share_room(input, segment);
    return reduce(lanes.lane, share, share, reduction, goal.domain);
  };
  const auto after = [&](std::size_t segment) {
    if (team.hierarchy()->position_of(team.rank()).domain != goal.domain) return Task();
    const Buffer result = team.rank() == root ? lanes.segment_of(output, segment) : Buffer();
    return gather(lanes.node, lanes.share_room(input, segment),
                  lanes.shares_of(input, segment).over(result), goal.rank_in_domain);
  };
  co_await overlap(lanes, reducing_to_shares(lanes, input, reduction), between, after);
}

Task lanes_broadcast(Team team, Buffer data, int root) {
  const Lanes lanes(team, data.size(), 1);
  const Hierarchy::Position source = team.hierarchy()->position_of(root);
  const bool has_root = team.hierarchy()->position_of(team.rank()).domain == source.domain;
  const auto share_of = [&](std::size_t segment) {
    return lanes.shares_of(data, segment).of(lanes.node.rank());
  };
  const auto before = [&](std::size_t segment) {
    return has_root ? broadcast(lanes.node, lanes.segment_of(data, segment), source.rank_in_domain)
                    : Task();
  };
  const auto between = [&](std::size_t segment) {
    return broadcast(lanes.lane, share_of(segment), source.domain);
  };
  const auto after = [&](std::size_t segment) {
    return has_root ? Task()
                    : allgather(lanes.node, share_of(segment), lanes.shares_of(data, segment));
  };
  co_await overlap(lanes, before, between, after);
}

// The nodes have consecutive ranks, and equally many. The blocks are the shares: each lane passes
// them round a ring, and a node's blocks are a segment.
Task lanes_allgather(Team team, Buffer own, Blocks all) {
  const Team node = team.own_domain();
  const Team lane = team.own_lane(node.size());
  const int width = node.size();
  const auto blocks_from = [&](std::size_t segment) {
    const int first = lane.rank_at(-static_cast<int>(segment)) * width;
    return Blocks::equal(all.of({first, first + width}), own.size());
  };
  const auto share_from = [&](std::size_t segment) { return blocks_from(segment).of(node.rank()); };
  copy(own, share_from(0));
  const auto node_count = static_cast<std::size_t>(lane.size());
  for (std::size_t segment = 0; segment < node_count; ++segment) {
    Batch crossing(lane, 1, 1);
    if (segment + 1 < node_count) {
      crossing.add(Receive{lane.rank_at(-1), share_from(segment + 1)});
      crossing.add(Send{lane.rank_at(1), share_from(segment)});
    }
    co_await allgather(node, share_from(segment), blocks_from(segment));
    co_await crossing;
  }
}

// Each lane cuts its share among the nodes, and the finished parts go to the ranks that want them.
Task lanes_reduce_scatter(Team team, Blocks input, Buffer output, Reduction reduction) {
  const Hierarchy& hierarchy = *team.hierarchy();
  const Buffer whole = input.of({0, team.size()});
  const std::size_t unit = reduction.element_bytes;
  Lanes lanes(team, whole.size(), unit, true);
  const int node_count = hierarchy.leaders.size();
  const Blocks shares = lanes.shares_of(whole, 0);
  const Buffer share = lanes.share_room(whole, 0);
  co_await reduce_scatter(lanes.node, shares, share, reduction);

  const auto part_at = [&](Hierarchy::Position position) {
    const Blocks parts = Blocks::shares(shares.of(position.rank_in_domain), node_count, unit);
    const std::size_t first = shares.offset_of(position.rank_in_domain);
    return Share{first + parts.offset_of(position.domain),
                 first + parts.offset_of(position.domain + 1)};
  };
  const Share held = part_at(hierarchy.position_of(team.rank()));
  const Buffer finished = share.slice(0, held.end - held.first);
  if (lanes.has_share())
    co_await reduce_scatter(lanes.lane, Blocks::shares(share, node_count, unit), finished,
                            reduction);

  const Pattern pattern = deliveries(team, input, held, finished, output, [&](std::size_t offset) {
    const int lane = block_holding(shares, lanes.count, offset);
    const Blocks parts = Blocks::shares(shares.of(lane), node_count, unit);
    const Hierarchy::Position position{
        block_holding(parts, node_count, offset - shares.offset_of(lane)), lane};
    return Holder{hierarchy.rank_at(position), part_at(position).end};
  });
  co_await exchange(team, pattern);
}

// The nodes have consecutive ranks. The lanes scan the nodes' totals.
Task lanes_scan(Team team, Buffer input, Buffer output, Reduction reduction, bool is_exclusive) {
  Lanes lanes(team, input.size(), reduction.element_bytes);
  const bool is_first_node = team.hierarchy()->position_of(team.rank()).domain == 0;
  const auto between = [&](std::size_t segment) {
    const Buffer share = lanes.share_room(input, segment);
    return scan(lanes.lane, share, share, reduction, true);
  };
  const auto after = [&](std::size_t segment) {
    return finish_scan(lanes, is_first_node, lanes.share_room(input, segment),
                       lanes.segment_of(input, segment), lanes.segment_of(output, segment),
                       reduction, is_exclusive);
  };
  co_await overlap(lanes, reducing_to_shares(lanes, input, reduction), between, after);
}

}  // namespace troupe::collectives
