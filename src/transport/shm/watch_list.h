// Which rings a process polls, so that a poll costs the same however many peers have sent to it.
//
// It *watches* the rings that are in use, and a few that were lately. It *parks* the others: it
// asks each one's writer for a *notice* of the next cell, which is a bit in the process's ReadySet.
// A poll reads the watched rings and that one word. Before sleeping it asks all writers for notice.
//
// A writer does not fence between writing a cell and looking at what is wanted, so it may miss a
// request that is made at that very moment. A ring is therefore still watched for a while after the
// request, and `sweep` bounds the delay of a cell that even so gets past.
#pragma once

#include <array>
#include <span>
#include <vector>

#include "transport/shm/link.h"

namespace troupe::shm {

class WatchList {
 public:
  // So many rings cost less to poll than their notices would.
  static constexpr std::size_t most_idle_rings = 8;

  struct Entry {
    Link* link;
    std::uint32_t cells_read = 0;  // At the latest review.
    std::uint64_t latest_use = 0;  // As a count of reviews.
    bool is_being_parked = false;
  };

  explicit WatchList(ReadySet& ready_set) : ready_set_(ready_set) {}

  // Of links that have a reader.
  void add(Link& link) { watched_.push_back({&link, link.reader->cells_read(), review_count_}); }
  void remove(Link& link);
  std::span<const Entry> watched() const { return watched_; }

  // Before each poll. These two return whether they have begun to watch a ring.
  bool update() {
    if (watched_.size() > most_idle_rings && ++poll_count_ % polls_between_reviews == 0) review();
    return ready_set_.bits.load(std::memory_order_relaxed) != 0 && take_notices();
  }
  // Looks at every parked ring.
  bool sweep();
  // For a notice that has come through a ring's socket. Null unless that ring was parked.
  Link* watch_if_parked(int socket);

  void set_asleep(bool is_asleep);

 private:
  static constexpr unsigned polls_between_reviews = 256;

  static unsigned bit_of(const Link& link) { return link.peer % ReadySet::bit_count; }
  bool take_notices();
  bool watch_if_written(std::vector<Link*>& parked);
  void review();

  ReadySet& ready_set_;
  std::vector<Entry> watched_;
  unsigned poll_count_ = 0;
  bool is_asleep_ = false;
  std::uint64_t review_count_ = 0;
  std::array<std::vector<Link*>, ReadySet::bit_count> parked_;  // By bit.
};

}  // namespace troupe::shm
