#include "transport/shm/eager_pool.h"

#include <algorithm>
#include <bit>

namespace troupe::shm {
namespace {

// How far a ring has been read is told in a line that its reader owns, so we look seldom.
constexpr std::size_t pages_between_reclaims = 24;
constexpr std::size_t pages_to_look_at_when_full = 16;

}  // namespace

bool EagerPool::Closed::is_read() const {
  // The counts wrap, and the reader may have gone far past.
  const std::uint32_t unread = cell_count - ring->cells_read.load(std::memory_order_acquire);
  return unread == 0 || unread > wide_cell_count;
}

std::optional<EagerPool::Run> EagerPool::take(std::size_t count) {
  if (taken_since_reclaiming_ >= pages_between_reclaims) reclaim_all();
  for (const bool is_last_try : {false, true}) {
    for (std::size_t word = 0; word < free_.size(); ++word) {
      Bits starts = free_[word];
      for (std::size_t more = 1; more < count; ++more) starts &= free_[word] >> more;
      if (starts == 0) continue;
      const auto bit = static_cast<std::size_t>(std::countr_zero(starts));
      free_[word] &= ~(((Bits{1} << count) - 1) << bit);
      taken_since_reclaiming_ += count;
      return Run{word * word_bits + bit, count};
    }
    if (!is_last_try) reclaim_some();
  }
  return std::nullopt;
}

void EagerPool::close(Run run, const Ring& ring, std::uint32_t cell_count) {
  for (std::size_t page = run.first; page < run.first + run.count; ++page)
    closed_[page] = {&ring, cell_count};
}

bool EagerPool::is_held_by(const Ring& ring) const {
  return std::ranges::any_of(
      closed_, [&](const Closed& page) { return page.ring == &ring && !page.is_read(); });
}

void EagerPool::forget(const Ring& ring) {
  for (std::size_t page = 0; page < eager_page_count; ++page) {
    if (closed_[page].ring == &ring) release(page);
  }
}

void EagerPool::release(std::size_t page) {
  closed_[page] = {};
  free_[page / word_bits] |= Bits{1} << page % word_bits;
}

void EagerPool::release_if_read(std::size_t page) {
  if (closed_[page].ring != nullptr && closed_[page].is_read()) release(page);
}

void EagerPool::reclaim_all() {
  taken_since_reclaiming_ = 0;
  for (std::size_t word = 0; word < free_.size(); ++word) {
    for (Bits taken = ~free_[word]; taken != 0; taken &= taken - 1)
      release_if_read(word * word_bits + static_cast<std::size_t>(std::countr_zero(taken)));
  }
}

// Every ring that waits for a page asks on every poll, so each looks at only a few.
void EagerPool::reclaim_some() {
  for (std::size_t looks = 0; looks < pages_to_look_at_when_full; ++looks)
    release_if_read(next_to_reclaim_++ % eager_page_count);
}

}  // namespace troupe::shm
