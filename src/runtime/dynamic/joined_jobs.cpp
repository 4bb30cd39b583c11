#include "runtime/dynamic/joined_jobs.h"

#include "base/text.h"
#include "runtime/dynamic/connecting.h"

namespace troupe {
namespace {

template <typename Target>
bool has_handle_in(const World& world, const HandleTable& handles) {
  return std::ranges::any_of(handles.all<Target>(), [&](const Subject* each) {
    return each->communicator() != nullptr && &each->communicator()->world() == &world;
  });
}

}  // namespace

int JoinedJobs::universe_size() const {
  const std::optional<int> given = to_whole_number(environment_value("MPIEXEC_UNIVERSE_SIZE"));
  return std::max(given ? *given : launcher.universe().size, process_.everyone().size());
}

void JoinedJobs::attach_to_parents() {
  if (!parentage_ || parent_handle_ != 0) return;
  const Communicator& everyone = process_.everyone();
  Communicator children(everyone.world(), everyone.shared_group(),
                        internal_context(everyone.context(), InternalUse::bridge));
  children.open_record({"the spawned processes"});
  const auto call_parents = [&](SocketWaiter& waiter) {
    return call_port(parentage_->port, waiter, {},
                     std::chrono::seconds(process_.settings().silence_limit));
  };
  const auto parents = make<UserCommunicator>(
      join_over_socket(process_, children, 0, BridgeSide::second, call_parents),
      process_.error_handler(parentage_->on_error));
  parents->name = parents->record()->options.name = "MPI_COMM_PARENT";
  parents_world_ = parents->world().shared_from_this();
  parent_handle_ = process_.handles.publish(*parents);
  launcher.ask({LauncherRequest::Kind::attach});
}

std::optional<std::uint32_t> JoinedJobs::parent_handle() const {
  if (process_.handles.find<UserCommunicator>(parent_handle_) == nullptr) return std::nullopt;
  return parent_handle_;
}

// From the launcher's answer on, this process's end no longer ends its parents.
void JoinedJobs::detach_from_parents() {
  parents_world_.reset();
  launcher.ask({LauncherRequest::Kind::detach});
}

void JoinedJobs::note_release() {
  if (parents_world_ && parents_world_->use_count == 0) detach_from_parents();
  process_.bridges.leave_unused();
}

void JoinedJobs::note_disconnection() {
  const HandleTable& handles = process_.handles;
  if (parents_world_ && !has_handle_in<UserCommunicator>(*parents_world_, handles) &&
      !has_handle_in<UserWindow>(*parents_world_, handles) &&
      !has_handle_in<UserFile>(*parents_world_, handles))
    detach_from_parents();
  process_.forget_finished_orphans();
  process_.bridges.leave_unused();
}

void JoinedJobs::finish() {
  ports.clear();
  names.remove_files();
  launcher.finish();
}

}  // namespace troupe
