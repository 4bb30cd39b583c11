#pragma once

#include <algorithm>
#include <bit>
#include <cstddef>
#include <utility>
#include <vector>

#include "transport/transport.h"

namespace troupe {

// Finds the oldest item filed under an envelope, in constant time. Items bring their own links, so
// filing one allocates nothing.
template <typename Item>
class EnvelopeTable {
 public:
  struct Link {
    Envelope key;
    Item* item = nullptr;
    Link* previous = nullptr;
    Link* next = nullptr;
  };

  bool empty() const { return count_ == 0; }

  Item* oldest(const Envelope& key) {
    const Link* first = bucket_of(key);
    for (const Link* link = first; link != nullptr;
         link = link->next == first ? nullptr : link->next) {
      if (link->key == key) return link->item;
    }
    return nullptr;
  }

  void insert(Link& link, const Envelope& key, Item& item) {
    if (++count_ > buckets_.size()) rehash(bucket_bits_ + 1);
    link.key = key;
    link.item = &item;
    append(link);
  }

  void erase(Link& link) {
    Link*& first = bucket_of(link.key);
    if (first == &link) first = link.next == &link ? nullptr : link.next;
    link.previous->next = link.next;
    link.next->previous = link.previous;
    link.item = nullptr;
    --count_;
  }

  std::vector<Item*> items() const {
    // Or a burst long past would make every listing slow.
    const int bits = std::max(fewest_bucket_bits, static_cast<int>(std::bit_width(count_)));
    if (bucket_bits_ > bits + 3) rehash(bits);
    std::vector<Item*> items;
    for_each_link(buckets_, [&](const Link& link) { items.push_back(link.item); });
    return items;
  }

 private:
  static constexpr int fewest_bucket_bits = 6;

  // Multiplicative hashing: the top bits of the product depend on all of the key.
  Link*& bucket_of(const Envelope& key) const {
    const std::uint64_t source_and_tag = std::uint64_t{static_cast<std::uint32_t>(key.source)}
                                             << 32 |
                                         static_cast<std::uint32_t>(key.tag);
    return buckets_[((key.context + source_and_tag) * 0x9e3779b97f4a7c15) >> (64 - bucket_bits_)];
  }

  // A bucket is a circular list, oldest first.
  void append(Link& link) const {
    Link*& first = bucket_of(link.key);
    if (first == nullptr) {
      first = link.previous = link.next = &link;
    } else {
      link.next = first;
      link.previous = std::exchange(first->previous, &link);
      link.previous->next = &link;
    }
  }

  [[gnu::noinline]] void rehash(int bits) const {
    bucket_bits_ = bits;
    const auto old = std::exchange(buckets_, std::vector<Link*>(std::size_t{1} << bits));
    for_each_link(old, [&](Link& link) { append(link); });
  }

  template <typename Visitor>
  static void for_each_link(const std::vector<Link*>& buckets, Visitor visit) {
    for (Link* first : buckets) {
      for (Link* link = first; link != nullptr;) {
        visit(*std::exchange(link, link->next == first ? nullptr : link->next));
      }
    }
  }

  mutable int bucket_bits_ = fewest_bucket_bits;
  mutable std::vector<Link*> buckets_ = std::vector<Link*>(std::size_t{1} << bucket_bits_);
  std::size_t count_ = 0;
};

}  // namespace troupe
