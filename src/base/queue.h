#pragma once

#include <utility>

namespace troupe {

// A first-in, first-out queue that links its items through their `next` member, and so never
// allocates. An item can be in one queue at a time.
template <typename Item>
class Queue {
 public:
  bool empty() const { return first_ == nullptr; }
  Item& front() const { return *first_; }

  void push(Item& item) {
    item.next = nullptr;
    (empty() ? first_ : last_->next) = &item;
    last_ = &item;
  }

  Queue take_all() { return std::exchange(*this, {}); }
  Item& pop() { return *std::exchange(first_, first_->next); }

 private:
  Item* first_ = nullptr;
  Item* last_ = nullptr;
};

}  // namespace troupe
