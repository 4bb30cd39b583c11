#include "channel.h"

#include <algorithm>
#include <set>

namespace troupe::python {
namespace {

std::set<Channel*>& open_channels() {
  static auto& channels = *new std::set<Channel*>;
  return channels;
}

}  // namespace

Channel::Channel(const Communicator& for_mpi, CommunicatorRecord::Options record_options,
                 bool is_private)
    : for_mpi(for_mpi),
      members(for_mpi.world(), for_mpi.shared_group(),
              internal_context(for_mpi.context(), InternalUse::arrays)),
      payloads(members.world(), members.shared_group(),
               subcontext_of(members.context(), Subcontext::payloads)),
      is_private(is_private) {
  record_options.needs_all_members = true;
  // The libraries that form private worlds let a member end as soon as its last call has returned.
  record_options.deferral =
      is_private ? CommunicatorRecord::Deferral::all : CommunicatorRecord::Deferral::departures;
  members.open_record(std::move(record_options));
  if (!is_private) {
    mpi_history_ = Process::get().diagnosis.skips.history_of(for_mpi.world(), for_mpi.context(),
                                                             members.group().peers());
  }
}

std::shared_ptr<Channel> Channel::open(const Communicator& for_mpi,
                                       CommunicatorRecord::Options record_options, bool is_private,
                                       const Channel* parent) {
  const auto destroy = [](Channel* channel) {
    channel->mpi4py.reset();
    if (is_forked_child()) return;
    const InEngine in_engine(InEngine::Unchecked{});
    open_channels().erase(channel);
    delete channel;
  };
  std::shared_ptr<Channel> channel(new Channel(for_mpi, std::move(record_options), is_private),
                                   destroy);
  if (parent != nullptr) {
    channel->ancestors_ = parent->ancestors_;
    channel->ancestors_.push_back(parent->members.context());
  }
  open_channels().insert(channel.get());
  return channel;
}

void Channel::close_all_in(World& world) {
  for (Channel* channel : open_channels()) {
    const Communicator& members = channel->members;
    // Every member does so for itself.
    if (&members.world() == &world) {
      world.engine.faults.revocations.revoke(
          world, {}, members.context(), {ErrorClass::communicator, "the world has been closed"});
    }
  }
}

void Channel::abort(std::string_view reason) const {
  const InEngine in_engine;
  const Failure failure{ErrorClass::revoked,
                        fmt::format("rank {} has aborted {}: {}", members.rank(), name(), reason)
                            .substr(0, Failure::most_text_bytes)};
  for (const Channel* each : open_channels()) {
    if (each != this && std::ranges::count(each->ancestors_, members.context()) == 0) continue;
    each->members.revoke(failure);
    if (members.engine().faults.record_of(each->for_mpi.context()) != nullptr)
      each->for_mpi.revoke(failure);
  }
}

int Channel::checked_rank(int rank, std::string_view noun) const {
  if (rank < 0 || rank >= members.size())
    fail(ErrorClass::rank, "{} is {}, but must be from 0 to {}", noun, rank, members.size() - 1);
  return rank;
}

}  // namespace troupe::python
