#include "io/two_phase.h"

#include <cstring>
#include <deque>
#include <ranges>

#include "communicator/consensus.h"
#include "communicator/sharing.h"
#include "data/stretches.h"

namespace troupe::io {
namespace {

using collectives::Blocks;
using collectives::Pattern;
using collectives::Team;

// Runs of this size are written independently: the system call costs little beside the copy.
constexpr std::size_t large_run_bytes = 65536;
constexpr std::int64_t no_more = std::numeric_limits<std::int64_t>::max();

struct Summary {
  Footprint footprint;
  bool allows_two_phase = false;
  bool has_failed = false;
};

// The offset at which two-phase I/O should begin, or `no_more` if independent I/O is better: when
// the ranks' accesses neither interleave nor adjoin, or their runs are large.
std::int64_t two_phase_start(std::vector<Summary> all) {
  if (!std::ranges::all_of(all, &Summary::allows_two_phase)) return no_more;
  std::erase_if(all, [](const Summary& each) { return each.footprint.bytes == 0; });
  std::ranges::sort(all, {}, [](const Summary& each) { return each.footprint.span.lower; });
  std::size_t bytes = 0;
  std::size_t run_count = 0;
  std::int64_t end = -1;
  bool do_some_touch = false;
  for (const auto& [footprint, allows_two_phase, has_failed] : all) {
    bytes += footprint.bytes;
    run_count += footprint.run_count;
    do_some_touch |=
        footprint.span.lower < end || (footprint.span.lower == end && footprint.run_count == 1);
    end = std::max(end, footprint.span.upper);
  }
  return do_some_touch && bytes / run_count < large_run_bytes ? all[0].footprint.span.lower
                                                              : no_more;
}

// An aggregator's collective buffer: its copy of one stripe of the file.
class Stripe {
 public:
  explicit Stripe(std::size_t bytes)
      : bytes_(bytes), copy_(std::make_unique_for_overwrite<std::byte[]>(bytes)) {}

  void begin(std::int64_t offset) {
    offset_ = offset;
    used_ = {no_more, 0};
    layouts_.clear();
  }

  // Adds one rank's stretches of the stripe, and returns a view of them in the buffer.
  Buffer add(std::span<const Stretch> stretches) {
    const Stretch& last = stretches.back();
    used_ = {std::min(used_.lower, stretches.front().offset),
             std::max(used_.upper, last.end_of(last.count - 1))};
    return {displaced(copy_.get(), -offset_), 1, 0, layouts_.emplace_back(layout_of(stretches))};
  }

  void read(const DiskFile& file) const {
    if (layouts_.empty()) return;
    const std::span<std::byte> used = part(used_);
    // Zeros past the end, if the file has shrunk.
    std::ranges::fill(used.subspan(file.read(used_.lower, used)), std::byte{});
  }

  void write(DiskFile& file, std::span<const std::vector<Stretch>> received) {
    if (layouts_.empty()) return;
    is_filled_.assign(static_cast<std::size_t>(used_.extent()), 0);
    for (const Stretch& each : received | std::views::join) {
      for (std::size_t run = 0; run < each.count; ++run)
        std::memset(is_filled_.data() + (each.offset_of(run) - used_.lower), 1, each.bytes);
    }
    const std::vector<Stretch> runs = filled_runs();
    const Layout filled = layout_of(runs);
    const Buffer places(nullptr, 1, 0, filled);
    std::optional<DiskFile::Lock> lock;
    if (file.locks_writes()) lock.emplace(file, used_, Direction::write);
    if (try_to_write_close_runs(file, places, {displaced(copy_.get(), -offset_), 1, 0, filled}))
      return;
    for (const Stretch& each : runs) {
      for (std::size_t run = 0; run < each.count; ++run)
        file.write(each.offset_of(run), part({each.offset_of(run), each.end_of(run)}));
    }
  }

 private:
  std::vector<Stretch> filled_runs() const {
    std::vector<Stretch> runs;
    for (std::size_t first = 0; first != std::string::npos;) {
      const std::size_t end = std::min(is_filled_.find('\0', first), is_filled_.size());
      const Stretch run{used_.lower + static_cast<std::ptrdiff_t>(first), 1, 0, end - first};
      if (runs.empty() || !runs.back().extend(run)) runs.push_back(run);
      first = is_filled_.find('\1', end);
    }
    return runs;
  }

  std::span<std::byte> part(Bounds range) const {
    return std::span(copy_.get(), bytes_)
        .subspan(static_cast<std::size_t>(range.lower - offset_),
                 static_cast<std::size_t>(range.extent()));
  }

  std::size_t bytes_;
  std::unique_ptr<std::byte[]> copy_;
  std::int64_t offset_ = 0;
  Bounds used_;
  std::deque<Layout> layouts_;
  std::string is_filled_;  // A flag for each byte that is used.
};

class TwoPhaseTransfer {
 public:
  TwoPhaseTransfer(const Team& team, DiskFile& file, Striping striping, const Portion& portion)
      : team_(team),
        file_(file),
        striping_(striping),
        portion_(portion),
        stripe_(striping.stripe_bytes) {}

  // Runs the round whose first stripe contains offset `next`, and advances `next`.
  Task do_round(std::int64_t& next);
  Pool& pool() const { return team_.pool(); }

  // After an I/O error the rounds go on without the file, so that no rank is left waiting.
  std::exception_ptr failure;

 private:
  // What each member tells each other in a round.
  struct RoundHeader {
    std::size_t stretch_count = 0;
    std::int64_t next = no_more;  // The offset of its first byte after this round.
  };

  // Adds a send or a receive: data goes to the aggregator in a write, and from it in a read.
  void add(Pattern& pattern, bool is_aggregator, int partner, const Buffer& data) const {
    if (is_aggregator == (portion_.direction == Direction::read)) {
      pattern.sends.push_back({partner, data});
    } else {
      pattern.receives.push_back({partner, data});
    }
  }

  const Team& team_;
  DiskFile& file_;
  Striping striping_;
  const Portion& portion_;
  Stripe stripe_;
  std::size_t moved_ = 0;
};

Task TwoPhaseTransfer::do_round(std::int64_t& next) {
  const auto size = static_cast<std::size_t>(team_.size());
  const auto stripe_bytes = static_cast<std::int64_t>(striping_.stripe_bytes);
  std::vector<RoundHeader> sent(size);
  std::vector<std::vector<Stretch>> own_places(size);
  Pattern descriptions;
  Pattern data;
  std::int64_t offset = next / stripe_bytes * stripe_bytes;
  for (std::int64_t turn = 0; turn < striping_.aggregator_count; ++turn, offset += stripe_bytes) {
    const auto aggregator = static_cast<int>(turn * team_.size() / striping_.aggregator_count);
    if (aggregator == team_.rank()) stripe_.begin(offset);
    const std::size_t bytes = bytes_below(portion_.places(), offset + stripe_bytes) - moved_;
    if (bytes == 0) continue;
    std::vector<Stretch>& places = own_places[static_cast<std::size_t>(aggregator)];
    places = stretches_of(portion_.places().slice(moved_, bytes));
    sent[static_cast<std::size_t>(aggregator)].stretch_count = places.size();
    descriptions.sends.push_back({aggregator, bytes_of(places)});
    add(data, false, aggregator, portion_.data.slice(moved_, bytes));
    moved_ += bytes;
  }
  const std::int64_t own_next = moved_ < portion_.data.size()
                                    ? portion_.view->offset_of(portion_.position + moved_)
                                    : no_more;
  for (RoundHeader& header : sent) header.next = own_next;

  std::vector<RoundHeader> received(size);
  co_await alltoall(team_, Blocks::equal(bytes_of(sent), sizeof(RoundHeader)),
                    Blocks::equal(bytes_of(received), sizeof(RoundHeader)));
  if (team_.has_failed()) co_return;
  next = std::ranges::min(received, {}, &RoundHeader::next).next;
  std::vector<std::vector<Stretch>> others_places(size);
  for (std::size_t rank = 0; rank < size; ++rank) {
    others_places[rank].resize(received[rank].stretch_count);
    if (received[rank].stretch_count > 0)
      descriptions.receives.push_back({static_cast<int>(rank), bytes_of(others_places[rank])});
  }
  co_await exchange(team_, descriptions);
  if (team_.has_failed()) co_return;

  for (const collectives::Receive& each : descriptions.receives)
    add(data, true, each.from, stripe_.add(others_places[static_cast<std::size_t>(each.from)]));
  if (portion_.direction == Direction::read && !failure)
    failure = attempt([&] { stripe_.read(file_); });
  co_await exchange(team_, data);
  if (portion_.direction == Direction::write && !failure && !team_.has_failed())
    failure = attempt([&] { stripe_.write(file_, others_places); });
}

}  // namespace

Task transfer_collectively(const Team& team, DiskFile& file, Striping striping, Portion portion,
                           std::exception_ptr failure, std::size_t& moved) {
  Summary own;
  const auto summarize = [&] {
    if (portion.is_atomic || !portion.view->is_ascending()) return;
    if (portion.direction == Direction::read)
      portion.data = portion.data.slice(0, bytes_below(portion.places(), file.size()));
    own = {Footprint(portion.places()), true};
  };
  if (!failure) failure = attempt(summarize);
  own.has_failed = failure != nullptr;
  std::vector<Summary> all(static_cast<std::size_t>(team.size()));
  co_await allgather(team, Buffer(&own, sizeof own), Blocks::equal(bytes_of(all), sizeof own));
  if (team.has_failed()) co_return;

  const bool are_all_ready = std::ranges::none_of(all, &Summary::has_failed);
  if (std::int64_t next = two_phase_start(std::move(all)); next != no_more) {
    TwoPhaseTransfer transfer(team, file, striping, portion);
    while (next != no_more && !team.has_failed()) co_await transfer.do_round(next);
    moved = portion.data.size();
    failure = transfer.failure;
  } else if (are_all_ready) {
    failure = attempt([&] { moved = transfer_independently(file, portion); });
  }
  co_await share_failure(team, failure);
}

}  // namespace troupe::io
