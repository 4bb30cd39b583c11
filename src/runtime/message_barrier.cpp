#include "runtime/message_barrier.h"

#include <vector>

namespace troupe {

// A rank's parent is the rank without its lowest set bit.
void MessageBarrier::run(const Communicator& members, const Wait& wait) {
  const auto finish = [&](const Request& request) {
    wait(request);
    if (request.has_failed) std::rethrow_exception(members.failure_of(request));
  };
  const auto send_to = [&](int rank) {
    members.start_send(sends_.emplace_back(), rank, 0, {});
    finish(sends_.back());
  };
  const auto receive_from = [&](int rank) {
    members.start_receive(receives_.emplace_back(), rank, 0, {});
    finish(receives_.back());
  };

  const int rank = members.rank();
  std::vector<int> children;
  for (int bit = 1; (rank & bit) == 0 && rank + bit < members.size(); bit *= 2)
    children.push_back(rank + bit);
  for (const int child : children) receive_from(child);
  if (rank != 0) {
    const int parent = rank & (rank - 1);
    send_to(parent);
    receive_from(parent);
  }
  for (const int child : children) send_to(child);
}

}  // namespace troupe
