#include "transport/shm/watch_list.h"

#include <algorithm>
#include <bit>

namespace troupe::shm {

void WatchList::remove(Link& link) {
  std::erase_if(watched_, [&](const Entry& entry) { return entry.link == &link; });
  std::erase(parked_[bit_of(link)], &link);
}

bool WatchList::take_notices() {
  bool has_added = false;
  for (std::uint64_t bits = ready_set_.bits.exchange(0); bits != 0; bits &= bits - 1)
    has_added |= watch_if_written(parked_[static_cast<std::size_t>(std::countr_zero(bits))]);
  return has_added;
}

bool WatchList::sweep() {
  bool has_added = false;
  for (std::vector<Link*>& parked : parked_) has_added |= watch_if_written(parked);
  return has_added;
}

bool WatchList::watch_if_written(std::vector<Link*>& parked) {
  return std::erase_if(parked, [&](Link* link) {
           if (link->reader->awaits_notice() && link->reader->peek() == nullptr) return false;
           add(*link);
           return true;
         }) > 0;
}

Link* WatchList::watch_if_parked(int socket) {
  for (std::vector<Link*>& parked : parked_) {
    const auto found = std::ranges::find(
        parked, socket, [](const Link* link) { return link->reader->connection().get(); });
    if (found == parked.end()) continue;
    Link* link = *found;
    parked.erase(found);
    add(*link);
    return link;
  }
  return nullptr;
}

void WatchList::review() {
  if (is_asleep_) return;
  ++review_count_;
  for (Entry& entry : watched_) {
    const RingReader& reader = *entry.link->reader;
    const bool is_in_use =
        std::exchange(entry.cells_read, reader.cells_read()) != reader.cells_read() ||
        reader.peek() != nullptr;
    if (is_in_use) entry.latest_use = review_count_;
    entry.is_being_parked &= !is_in_use && reader.awaits_notice();
    if (entry.is_being_parked) parked_[bit_of(*entry.link)].push_back(entry.link);
  }
  std::erase_if(watched_, [](const Entry& entry) { return entry.is_being_parked; });

  std::ranges::sort(watched_, std::greater(), &Entry::latest_use);
  for (std::size_t index = most_idle_rings; index < watched_.size(); ++index) {
    Entry& entry = watched_[index];
    entry.is_being_parked = entry.latest_use != review_count_;
    if (entry.is_being_parked) entry.link->reader->ask_for(notice_by(bit_of(*entry.link)));
  }
}

void WatchList::set_asleep(bool is_asleep) {
  is_asleep_ = is_asleep;
  ready_set_.is_asleep = is_asleep;
  for (const Entry& entry : watched_)
    entry.link->reader->ask_for(is_asleep ? notice_by(bit_of(*entry.link)) : no_notice);
}

}  // namespace troupe::shm
