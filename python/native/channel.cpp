#include "channel.h"

#include <set>

namespace troupe::python {
namespace {

std::set<Channel*>& open_channels() {
  static auto& channels = *new std::set<Channel*>;
  return channels;
}

}  // namespace

Channel::Channel(const Communicator& for_mpi, Ledger::Terms terms, bool is_private)
    : for_mpi(for_mpi),
      members(for_mpi.engine(), for_mpi.shared_group(),
              aside_from(for_mpi.context(), Aside::arrays)),
      payloads(members.engine(), members.shared_group(),
               stage_of(members.context(), Stage::payloads)),
      is_private(is_private) {
  terms.is_brittle = true;
  members.open_ledger(std::move(terms));
}

std::shared_ptr<Channel> Channel::open(const Communicator& for_mpi, Ledger::Terms terms,
                                       bool is_private) {
  const auto destroy = [](Channel* channel) {
    channel->mpi4py.reset();
    if (is_forked_child()) return;
    const InEngine in_engine;
    open_channels().erase(channel);
    delete channel;
  };
  std::shared_ptr<Channel> channel(new Channel(for_mpi, std::move(terms), is_private), destroy);
  open_channels().insert(channel.get());
  return channel;
}

void Channel::close_all_in(WorldId world) {
  for (Channel* channel : open_channels()) {
    const Communicator& members = channel->members;
    // Every member does so for itself.
    if (members.world() == world) {
      members.engine().revoke(std::array{members.self()}, members.context(),
                              {ErrorClass::communicator, "the world has been closed"});
    }
  }
}

int Channel::checked_rank(int rank, std::string_view noun) const {
  if (rank < 0 || rank >= members.size())
    fail(ErrorClass::rank, "{} is {}, but must be from 0 to {}", noun, rank, members.size() - 1);
  return rank;
}

}  // namespace troupe::python
