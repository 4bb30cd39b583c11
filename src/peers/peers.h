// The processes that this one knows. A peer is the same whatever worlds it is in, so groups of
// different worlds can be compared and joined, and all worlds share one connection to it.
#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <unordered_map>
#include <vector>

#include "bootstrap/card.h"

namespace troupe {

// Means nothing to another process, and is never used twice.
using PeerId = std::uint32_t;
inline constexpr PeerId this_process = 0;

class Peers {
 public:
  // The processes that a launcher has started together with this one. A job may be large and most
  // of its pairs never talk, so their cards are fetched only when first needed.
  class Job {
   public:
    virtual int rank() const = 0;
    virtual int size() const = 0;
    // What rank 0 is called on the wire. The others count up from it.
    virtual std::uint64_t first_name() = 0;
    virtual Card fetch_card(int rank) = 0;

   protected:
    ~Job() = default;
  };

  Peers() : entries_(1) {}

  Card& own_card() { return own_card_; }

  // Finds the peer if it is known already.
  PeerId add(const Card& card);
  // Once at most. Returns the peers by rank.
  std::vector<PeerId> add(Job& job);
  // For a card of the job's that the caller has fetched itself.
  void set_card(PeerId peer, Card card);

  // Without its `cpus`. The reference is valid while an open world lists the peer.
  const Card& card_of(PeerId peer);

  // What this process calls itself on the wire when it writes to that peer.
  std::uint64_t own_name_for(PeerId peer) const;
  std::optional<PeerId> find(std::uint64_t name) const;
  // The same for a process that has shown our secret. Having joined a world first, it may write
  // before we have its card, so while newcomers are expected it is added without one.
  std::optional<PeerId> find_or_admit(std::uint64_t name);
  bool expects_newcomers = false;

  // Each open world *lists* its members, which keeps their cards, and *uses* those that it has not
  // lost, which keeps the connections to them.
  void list(PeerId peer) { ++entries_[peer].list_count; }
  void unlist(PeerId peer);
  void use(PeerId peer) { ++entries_[peer].use_count; }
  void stop_using(PeerId peer) { --entries_[peer].use_count; }
  unsigned use_count(PeerId peer) const { return entries_[peer].use_count; }

 private:
  struct Entry {
    std::unique_ptr<Card> card;
    unsigned list_count = 0;
    unsigned use_count = 0;
  };

  PeerId add_by_identity(std::uint64_t identity);
  bool is_in_job(PeerId peer) const;
  std::optional<PeerId> find_in_job(std::uint64_t name) const;

  Card own_card_;
  std::vector<Entry> entries_;
  std::unordered_map<std::uint64_t, PeerId> by_identity_;
  Job* job_ = nullptr;
  PeerId first_in_job_ = 0;
};

}  // namespace troupe
