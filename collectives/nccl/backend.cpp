#include "collectives/nccl/backend.h"

#include "base/error.h"
#include "collectives/messages/algorithms.h"
#include "engine/until.h"

namespace troupe::collectives {

NcclBackend::NcclBackend(Engine& engine, device::Devices& devices)
    : Protocol(rendezvous::ProtocolId::device, engine.messaging,
               engine.messaging.rendezvous.sends()),
      engine_(engine),
      devices_(devices) {
  engine.messaging.rendezvous.use(*this);
  engine.faults.on_failure = [this](World& world, const Failure& failure) {
    abandon(world, failure);
  };
}

NcclBackend::Eligibility NcclBackend::check_eligibility(const Team& team,
                                                        std::span<const Buffer> buffers,
                                                        FallbackReason fallback,
                                                        bool is_on_stream) {
  Eligibility eligibility;
  const auto veto = [&](FallbackReason reason) {
    eligibility.vote.veto(reason, team.rank_in_world());
  };
  veto(is_nccl_on_ ? fallback : FallbackReason::turned_off);

  // An empty buffer only hints at a GPU, for a rank that has nothing else to go by.
  device::Gpu* hinted = nullptr;
  for (const Buffer& buffer : buffers) {
    const device::Gpu::Memory* memory = device::Gpu::Memory::of(buffer);
    if (buffer.empty()) {
      if (memory != nullptr) hinted = &memory->gpu;
    } else if (memory == nullptr) {
      veto(FallbackReason::host_memory);
    } else {
      eligibility.vote.has_device_memory = true;
      // On a stream there is no vote, in which a rank with managed memory could have said so.
      if (!memory->is_resident && !is_on_stream) veto(FallbackReason::managed_memory);
      if (!buffer.is_contiguous()) veto(FallbackReason::not_contiguous);
      if (eligibility.gpu != nullptr && eligibility.gpu != &memory->gpu)
        veto(FallbackReason::several_gpus);
      eligibility.gpu = &memory->gpu;
    }
  }
  if (eligibility.gpu == nullptr) eligibility.gpu = hinted;
  if (eligibility.gpu == nullptr && eligibility.vote.is_for_nccl())
    eligibility.gpu = devices_.current_gpu();
  if (eligibility.gpu == nullptr) veto(FallbackReason::host_memory);
  if (!eligibility.vote.is_for_nccl()) return eligibility;

  try {
    const auto version = static_cast<std::uint64_t>(devices_.nccl().version());
    eligibility.vote.version_balance = static_cast<std::uint32_t>(share_of_balance(version, team));
  } catch (const Error&) {
    veto(FallbackReason::no_library);
  }
  eligibility.vote.device_set =
      hash_together(eligibility.gpu->identity(), engine_.peers.own_card().identity);
  return eligibility;
}

Task NcclBackend::find_communicator(Team team, const Communicator& members,
                                    NcclCommunicators& cache, Eligibility& eligibility,
                                    std::shared_ptr<NcclCommunicator>& found) {
  const std::uint64_t device_set = eligibility.vote.device_set;
  const auto [entry, is_new] = cache.by_device_set.try_emplace(device_set);
  std::shared_ptr<NcclCommunicator>& nccl_comm = entry->second;
  if (is_new) {
    const std::uint64_t own = eligibility.gpu->identity();
    std::vector<std::uint64_t> gpus(static_cast<std::size_t>(team.size()));
    co_await dissemination_allgather(
        team, {&own, sizeof own},
        Blocks::equal({gpus.data(), gpus.size() * sizeof own}, sizeof own));
    std::ranges::sort(gpus);
    if (std::ranges::adjacent_find(gpus) == gpus.end() && !team.has_failed()) {
      nccl_comm = std::make_shared<NcclCommunicator>(*this, *eligibility.gpu, members, device_set);
      co_await nccl_comm->join(team);
    }
  }
  found = nccl_comm;
  if (!found) eligibility.vote.veto(FallbackReason::shared_gpu);
}

Communicator NcclBackend::pair_with(const Member& partner, Context context) const {
  World& world = *partner.world;
  std::vector peers{this_process};
  if (partner.peer != this_process) peers.push_back(partner.peer);
  std::ranges::sort(peers, {}, [&](PeerId peer) { return world.member(peer).rank; });
  return {world, std::make_shared<const Group>(std::move(peers)),
          derive_context(context, partner.card().identity + engine_.peers.own_card().identity)};
}

void NcclBackend::explain(std::string_view what, const RouteVote& vote, bool is_on_stream) const {
  if (!engine_.explainer.enabled()) return;
  const bool is_for_nccl = vote.is_for_nccl();
  engine_.explainer.say_once(
      fmt::format("{} of device memory{}: {}, because {}", what, is_on_stream ? " on a stream" : "",
                  is_for_nccl ? "NCCL" : "staged",
                  is_for_nccl && is_on_stream ? "each rank has a GPU of its own" : vote.reason()));
}

void NcclBackend::watch(std::shared_ptr<NcclCommunicator> nccl_comm, device::Stream stream) {
  has_used_streams_ = true;
  LaunchLock& launch_lock = launch_lock_of(nccl_comm->gpu());
  World& world = nccl_comm->world();
  run_in_background(world, launch_lock.watch(std::move(nccl_comm), stream));
}

bool NcclBackend::has_stream_work() {
  return std::ranges::any_of(
      launch_locks_, [](auto& launch_lock) { return launch_lock.second.has_stream_work(); });
}

Task NcclBackend::supervise(std::shared_ptr<World> world, Task task) {
  try {
    co_await task;
  } catch (...) {
    note_failure(*world, as_error(std::current_exception()));
  }
}

void NcclBackend::note_failure(World& world, const Error& error) {
  // After a loss, what the task served has failed already, and the rest may go on.
  if (error.error_class() != ErrorClass::peer_lost || world.losses.empty())
    engine_.faults.report(world, {error.error_class(), error.what()});
}

void NcclBackend::run_in_background(World& world, Task task) {
  // Looking at the oldest two keeps the list short, at a constant cost.
  for (int turn = 0; turn < 2 && !background_.empty(); ++turn) {
    if (!background_.front().is_done()) {
      background_.splice(background_.end(), background_, background_.begin());
    } else {
      background_.pop_front();
    }
  }
  background_.push_back(supervise(world.shared_from_this(), std::move(task)));
}

void NcclBackend::wait_for(const Task& task) const {
  engine_.progress.wait_until([&] { return task.is_done(); });
  task.rethrow_failure();
}

void NcclBackend::abandon(World& world, const Failure& failure) noexcept {
  // A program that waits for a stream is about to go on with wrong data, and may not call us soon.
  if (has_used_streams_ && failure.error_class != ErrorClass::communicator) {
    log_line(fmt::format("rank {}: calls on streams have been aborted: {}", world.options.rank,
                         failure.text));
  }
  const std::exception_ptr cause = std::make_exception_ptr(failure.error());
  for (NcclCommunicator* nccl_comm : nccl_comms_) {
    if (&nccl_comm->world() == &world) nccl_comm->start_aborting(cause);
  }
  reaper_.finish_aborting(cause);
}

void NcclBackend::close() {
  const auto wait_until = [&](auto condition) { wait_for(poll_until(engine_, condition)); };
  wait_until([&] { return !has_stream_work(); });
  for (NcclCommunicator* nccl_comm : nccl_comms_) nccl_comm->retire();
  const auto deadline = std::chrono::steady_clock::now() + device::CommunicatorReaper::timeout;
  wait_until([&] { return reaper_.is_idle() || std::chrono::steady_clock::now() > deadline; });
}

}  // namespace troupe::collectives
