#include "runtime/dynamic/connecting.h"

#include "base/archive.h"
#include "communicator/sharing.h"

namespace troupe {

void check_same_call(Communicator& group, int root, JoiningCall call) {
  const auto all = share_all(group, std::array{static_cast<int>(call), root});
  const auto odd = std::ranges::find_if(all, [&](const auto& each) { return each != all.front(); });
  if (odd == all.end()) return;
  const auto describe = [](const std::array<int, 2>& each) {
    constexpr std::array deeds{"spawns", "accepts", "connects"};
    return fmt::format("{} with root {}", deeds.at(static_cast<std::size_t>(each[0])), each[1]);
  };
  fail(ErrorClass::not_same,
       "rank 0 {} but rank {} {}; every rank must make the same call, with the same root",
       describe(all.front()), odd - all.begin(), describe(*odd));
}

std::string at_root(Communicator& group, int root, const std::function<std::string()>& work) {
  Failure outcome{ErrorClass::success};
  if (group.rank() == root) {
    try {
      outcome.text = work();
    } catch (...) {
      const Error error = as_error(std::current_exception());
      outcome = {error.error_class(), error.what()};
    }
  }
  outcome = from_bytes<Failure>(share_text(group, root, to_bytes(outcome))).value();
  if (outcome.error_class != ErrorClass::success) throw outcome.error();
  return std::move(outcome.text);
}

Communicator join_over_socket(Process& process, Communicator& group, int root, BridgeSide side,
                              const std::function<FramedSocket(SocketWaiter& waiter)>& dial) {
  std::optional<SocketWaiter> waiter;
  std::optional<FramedSocket> socket;
  const auto swap_at_root = [&](const std::string& ours) {
    if (!socket) socket.emplace(dial(waiter.emplace(process.engine, &group)));
    socket->send(ours);
    std::optional<std::string> theirs;
    waiter->wait_until([&] {
      if (!theirs) theirs = socket->receive();
      const bool has_sent = socket->flush();
      return theirs ? has_sent : socket->has_ended();
    });
    if (!theirs) {
      fail(ErrorClass::peer_lost,
           "the other side has ended, or given up, while the two were connecting");
    }
    return std::move(*theirs);
  };
  return form_bridge(process, group, side, [&](const std::string& ours) {
    return at_root(group, root, [&] { return swap_at_root(ours); });
  });
}

}  // namespace troupe
