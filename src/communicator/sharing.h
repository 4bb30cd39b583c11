// Blocking collectives on plain values, within a communicator's own group.
#pragma once

#include <span>
#include <string>
#include <vector>

#include "collectives/collectives.h"

namespace troupe {

template <typename Value>
Buffer bytes_of(const std::vector<Value>& values) {
  return std::as_bytes(std::span(values));
}

inline void share_from(Communicator& communicator, int root, const Buffer& data) {
  collectives::run_to_completion(
      communicator, [&](const collectives::Team& team) { return broadcast(team, data, root); });
}

// The root's text, whose length the others need not know.
inline std::string share_text(Communicator& communicator, int root, std::string text) {
  std::size_t size = text.size();
  share_from(communicator, root, {&size, sizeof size});
  text.resize(size);
  share_from(communicator, root, {text.data(), size});
  return text;
}

// Every member's value, by rank.
template <typename Value>
std::vector<Value> share_all(Communicator& communicator, const Value& own) {
  std::vector<Value> all(communicator.group().peers().size());
  collectives::run_to_completion(communicator, [&](const collectives::Team& team) {
    return allgather(team, {&own, sizeof own},
                     collectives::Blocks::equal(bytes_of(all), sizeof own));
  });
  return all;
}

}  // namespace troupe
