#include "peers/peers.h"

#include <numeric>
#include <utility>

namespace troupe {

PeerId Peers::add(const Card& card) {
  if (card.identity == own_card_.identity) return this_process;
  const std::optional<PeerId> in_job =
      card.name_in_job ? find_in_job(*card.name_in_job) : std::nullopt;
  const PeerId peer = in_job ? *in_job : add_by_identity(card.identity);
  // All that changes in a process's card is that it gains a network address.
  if (!entries_[peer].card || card.has_network_address()) set_card(peer, card);
  return peer;
}

std::vector<PeerId> Peers::add(Job& job) {
  job_ = &job;
  first_in_job_ = static_cast<PeerId>(entries_.size());
  std::vector<PeerId> peers(static_cast<std::size_t>(job.size()));
  entries_.resize(entries_.size() + peers.size());
  std::iota(peers.begin(), peers.end(), first_in_job_);
  peers[static_cast<std::size_t>(job.rank())] = this_process;
  return peers;
}

PeerId Peers::add_by_identity(std::uint64_t identity) {
  const auto [known, is_new] = by_identity_.try_emplace(identity, entries_.size());
  if (is_new) entries_.emplace_back();
  return known->second;
}

void Peers::set_card(PeerId peer, Card card) {
  card.cpus.clear();  // Those of a large host's unbound ranks would come to megabytes.
  std::unique_ptr<Card>& kept = entries_[peer].card;
  if (!kept) kept = std::make_unique<Card>();
  *kept = std::move(card);
}

const Card& Peers::card_of(PeerId peer) {
  if (peer == this_process) return own_card_;
  if (!entries_[peer].card)
    set_card(peer, job_->fetch_card(static_cast<int>(peer - first_in_job_)));
  return *entries_[peer].card;
}

bool Peers::is_in_job(PeerId peer) const {
  return job_ != nullptr && std::cmp_less(peer - first_in_job_, job_->size());
}

std::uint64_t Peers::own_name_for(PeerId peer) const {
  if (!is_in_job(peer)) return own_card_.identity;
  return job_->first_name() + static_cast<std::uint64_t>(job_->rank());
}

std::optional<PeerId> Peers::find_in_job(std::uint64_t name) const {
  if (job_ == nullptr) return std::nullopt;
  const std::uint64_t rank = name - job_->first_name();
  if (std::cmp_greater_equal(rank, job_->size())) return std::nullopt;
  return first_in_job_ + static_cast<PeerId>(rank);
}

std::optional<PeerId> Peers::find(std::uint64_t name) const {
  const auto found = by_identity_.find(name);
  return found != by_identity_.end() ? found->second : find_in_job(name);
}

std::optional<PeerId> Peers::find_or_admit(std::uint64_t name) {
  const std::optional<PeerId> known = find(name);
  return known || !expects_newcomers ? known : add_by_identity(name);
}

void Peers::unlist(PeerId peer) {
  if (--entries_[peer].list_count == 0) entries_[peer].card.reset();
}

}  // namespace troupe
