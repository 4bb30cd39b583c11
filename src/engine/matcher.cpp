#include "engine/matcher.h"

#include <algorithm>

namespace troupe {

void Matcher::add(Message& message) {
  message.stamp = next_stamp_++ & (UINT64_MAX >> 8);
  if (!by_sequence_.empty()) [[unlikely]]
    by_sequence_[{message.member, message.header.sequence}] = &message;
  for (std::size_t kind = 0; kind < wildcard_kinds; ++kind) {
    if (is_indexed_[kind]) file(message, kind);
  }
}

void Matcher::remove(Message& message) {
  if (!by_sequence_.empty()) [[unlikely]]
    by_sequence_.erase({message.member, message.header.sequence});
  for (std::size_t kind = 0; kind < wildcard_kinds; ++kind) {
    if (is_indexed_[kind]) messages_[kind].erase(message.links[kind]);
  }
}

Message* Matcher::find_message(const Member& member, std::uint32_t sequence) {
  if (by_sequence_.empty()) {
    for (Message* message : unexpected_messages())
      by_sequence_[{message->member, message->header.sequence}] = message;
  }
  const auto found = by_sequence_.find({&member, sequence});
  return found == by_sequence_.end() ? nullptr : found->second;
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
  std::vector<Message*> messages = unexpected_messages();
  std::ranges::sort(messages, {}, [](const Message* message) { return message->stamp; });
  for (Message* message : messages) file(*message, kind);
  is_indexed_[kind] = true;
}

}  // namespace troupe
