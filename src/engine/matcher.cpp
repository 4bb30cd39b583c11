#include "engine/matcher.h"

#include <algorithm>

namespace troupe {

void Matcher::hold(Message& message) {
  message.stamp = next_stamp_++;
  for (std::size_t kind = 0; kind < wildcard_kinds; ++kind) {
    if (is_indexed_[kind]) file(message, kind);
  }
}

void Matcher::release(Message& message) {
  for (std::size_t kind = 0; kind < wildcard_kinds; ++kind) {
    if (is_indexed_[kind]) messages_[kind].erase(message.links[kind]);
  }
}

std::vector<ReceiveRequest*> Matcher::posted_receives() const {
  std::vector<ReceiveRequest*> receives;
  for (const auto& table : receives_)
    std::ranges::copy(table.items(), std::back_inserter(receives));
  return receives;
}

void Matcher::file(Message& message, std::size_t kind) {
  messages_[kind].insert(message.links[kind], pattern_of(message.header.envelope, kind), message);
}

void Matcher::index_messages(std::size_t kind) {
  std::vector<Message*> messages = held_messages();
  std::ranges::sort(messages, {}, &Message::stamp);
  for (Message* message : messages) file(*message, kind);
  is_indexed_[kind] = true;
}

}  // namespace troupe
