// The v and w forms, in which only the two ends of a block know its size, so the ranks cannot agree
// on a number of pieces. There is one step. Each sender posts a table of its blocks' sizes, and
// those blocks that are small. The large ones then go as messages, which suits them as well.
//
// Cost: latency + 2 * n / bandwidth.
#include <cstring>

#include "collectives/node/algorithms.h"
#include "collectives/node/area_call.h"

namespace troupe::collectives {
namespace {

// A post begins with the first rank that it lists, and then has one of these for each rank from
// there to the last.
struct TableEntry {
  static constexpr std::uint64_t in_a_message = 0;

  std::uint64_t bytes = 0;
  std::uint64_t offset = in_a_message;  // In the post.
};
using FirstRank = std::int64_t;

std::size_t place_of_entry(FirstRank first, int rank) {
  return sizeof first + static_cast<std::size_t>(rank - first) * sizeof(TableEntry);
}

class SmallBlocks {
 public:
  SmallBlocks(const Team& team, const std::vector<Send>& sends)
      : own_(team.rank()),
        sends_(sends),
        table_bytes_(sends.empty() ? 0 : place_of_entry(sends.front().to, sends.back().to + 1)),
        // The same on all ranks, so that in place a block goes the way that its replacement comes.
        most_bytes_(std::min<std::size_t>(
            Area::most_bytes / static_cast<std::size_t>(team.size()) - 2 * sizeof(TableEntry),
            32 << 10)) {}

  bool has(const Send& send) const { return send.to != own_ && send.data.size() <= most_bytes_; }

  std::size_t post_bytes() const {
    std::size_t bytes = table_bytes_;
    for (const Send& send : sends_) bytes += has(send) ? send.data.size() : 0;
    return bytes;
  }

  void fill(Area& area) const {
    const FirstRank first = sends_.front().to;
    area.fill(0, {&first, sizeof first});
    std::size_t end = table_bytes_;
    for (const Send& send : sends_) {
      const TableEntry entry{send.data.size(), has(send) ? end : TableEntry::in_a_message};
      area.fill(place_of_entry(first, send.to), {&entry, sizeof entry});
      if (has(send)) area.fill(std::exchange(end, end + send.data.size()), send.data);
    }
  }

 private:
  int own_;
  const std::vector<Send>& sends_;
  std::size_t table_bytes_;
  std::size_t most_bytes_;
};

TableEntry entry_for(int rank, std::span<const std::byte> post) {
  FirstRank first = 0;
  TableEntry entry;
  std::memcpy(&first, post.data(), sizeof first);
  std::memcpy(&entry, post.data() + place_of_entry(first, rank), sizeof entry);
  return entry;
}

}  // namespace

Task shared_exchange(Team team, const Pattern& pattern) {
  AreaCall call(team, 0);
  const SmallBlocks small(team, pattern.sends);
  if (!pattern.sends.empty()) {
    if (!co_await call.room(small.post_bytes())) co_return;
    small.fill(*call);
    call->post();
  }

  Pattern large{.is_in_place = pattern.is_in_place};
  const Send* to_self = nullptr;
  for (const Send& send : pattern.sends) {
    if (send.to == team.rank()) {
      to_self = &send;
    } else if (!small.has(send)) {
      large.sends.push_back(send);
    }
  }
  for (const Receive& receive : pattern.receives) {
    Buffer block = to_self != nullptr ? to_self->data : Buffer();
    if (receive.from != team.rank()) {
      if (!co_await call.post_of(receive.from, false)) co_return;
      const TableEntry entry = entry_for(team.rank(), call->data_of(receive.from));
      if (entry.offset == TableEntry::in_a_message) {
        large.receives.push_back(receive);
        continue;
      }
      if (entry.bytes > 0) {  // Only then must the types agree.
        if (!co_await call.post_of(receive.from)) co_return;
      }
      block = call->data_of(receive.from).subspan(entry.offset, entry.bytes);
    }
    copy(block.clipped_slice(0, receive.into.size()), receive.into);
    if (block.size() != receive.into.size())
      team.report_mismatch(receive.from, block.size(), type_in(team.signature()),
                           receive.into.size());
  }
  call->finish_step();
  if (large.sends.empty() && large.receives.empty()) co_return;
  const auto later = std::ranges::upper_bound(large.sends, team.rank(), {}, &Send::to);
  co_await exchange(team, large, static_cast<std::size_t>(later - large.sends.begin()));
}

}  // namespace troupe::collectives
