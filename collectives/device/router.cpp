#include "collectives/device/router.h"

#include "base/error.h"
#include "collectives/algorithms.h"
#include "engine/until.h"

namespace troupe::collectives {

Router::Stance Router::consider(const Team& team, std::span<const Buffer> buffers,
                                Objection objection, bool is_on_stream) {
  Stance stance;
  const auto object = [&](Objection reason) { stance.ballot.object(reason, team.rank_in_world()); };
  object(is_nccl_on_ ? objection : Objection::turned_off);

  // An empty buffer only hints at a GPU, for a rank that has nothing else to go by.
  device::Gpu* hinted = nullptr;
  for (const Buffer& buffer : buffers) {
    const device::Gpu::Memory* memory = device::Gpu::Memory::of(buffer);
    if (buffer.size() == 0) {
      if (memory != nullptr) hinted = &memory->gpu;
    } else if (memory == nullptr) {
      object(Objection::host_memory);
    } else {
      stance.ballot.has_device_memory = true;
      // On a stream there is no vote, in which a rank with managed memory could have said so.
      if (!memory->is_resident && !is_on_stream) object(Objection::managed_memory);
      if (!buffer.is_contiguous()) object(Objection::scattered);
      if (stance.gpu != nullptr && stance.gpu != &memory->gpu) object(Objection::several_gpus);
      stance.gpu = &memory->gpu;
    }
  }
  if (stance.gpu == nullptr) stance.gpu = hinted;
  if (stance.gpu == nullptr && stance.ballot.is_for_nccl()) stance.gpu = devices_.current_gpu();
  if (stance.gpu == nullptr) object(Objection::host_memory);
  if (!stance.ballot.is_for_nccl()) return stance;

  try {
    const auto version = static_cast<std::uint64_t>(devices_.nccl().version());
    stance.ballot.version_balance = static_cast<std::uint32_t>(share_of_balance(version, team));
  } catch (const Error&) {
    object(Objection::no_library);
  }
  stance.ballot.seating = hash_together(stance.gpu->identity(),
                                        engine_.card_of(engine_.self_in(team.world())).identity);
  return stance;
}

Task Router::find_clique(Team team, const Communicator& members, Cliques& cache, Stance& stance,
                         std::shared_ptr<Clique>& found) {
  const std::uint64_t seating = stance.ballot.seating;
  const auto [entry, is_new] = cache.by_seating.try_emplace(seating);
  std::shared_ptr<Clique>& clique = entry->second;
  if (is_new) {
    const std::uint64_t own = stance.gpu->identity();
    std::vector<std::uint64_t> gpus(static_cast<std::size_t>(team.size()));
    co_await dissemination_allgather(
        team, {&own, sizeof own},
        Blocks::equal({gpus.data(), gpus.size() * sizeof own}, sizeof own));
    std::ranges::sort(gpus);
    if (std::ranges::adjacent_find(gpus) == gpus.end() && !team.has_failed()) {
      clique = std::make_shared<Clique>(*this, *stance.gpu, members, seating);
      co_await clique->join(team);
    }
  }
  found = clique;
  if (!found) stance.ballot.object(Objection::shared_gpu);
}

Communicator Router::pair_with(PeerId peer, Context context) const {
  const auto identity_of = [&](PeerId each) { return engine_.card_of(each).identity; };
  const PeerId self = engine_.self_in(world_of(peer));
  std::vector<PeerId> peers{self};
  if (peer != self) peers.push_back(peer);
  std::ranges::sort(peers, {}, identity_of);
  return {engine_, std::make_shared<const Group>(std::move(peers), self),
          derive_context(context, identity_of(peer) + identity_of(self))};
}

void Router::explain(std::string_view what, const Ballot& ballot, bool is_on_stream) const {
  if (!engine_.explainer().enabled()) return;
  const bool is_for_nccl = ballot.is_for_nccl();
  engine_.explainer().say_once(fmt::format(
      "{} of device memory{}: {}, because {}", what, is_on_stream ? " on a stream" : "",
      is_for_nccl ? "NCCL" : "staged",
      is_for_nccl && is_on_stream ? "each rank has a GPU of its own" : ballot.reason()));
}

void Router::watch(std::shared_ptr<Clique> clique, device::Stream stream) {
  has_used_streams_ = true;
  Slot& slot = slot_of(clique->gpu());
  const WorldId world = clique->world();
  run_in_background(world, slot.watch(std::move(clique), stream));
}

bool Router::has_stream_work() {
  return std::ranges::any_of(slots_, [](auto& slot) { return slot.second.has_stream_work(); });
}

Task Router::supervise(WorldId world, Task task) {
  try {
    co_await task;
  } catch (...) {
    note_failure(world, as_error(std::current_exception()));
  }
}

void Router::note_failure(WorldId world, const Error& error) {
  // After a loss, what the task served has failed already, and the rest may go on.
  if (error.error_class() != ErrorClass::peer_lost || engine_.losses_in(world).empty())
    engine_.fail_world(world, {error.error_class(), error.what()});
}

void Router::run_in_background(WorldId world, Task task) {
  // Looking at the oldest two keeps the list short, at a constant cost.
  for (int turn = 0; turn < 2 && !background_.empty(); ++turn) {
    if (!background_.front().is_done()) {
      background_.splice(background_.end(), background_, background_.begin());
    } else {
      background_.pop_front();
    }
  }
  background_.push_back(supervise(world, std::move(task)));
}

void Router::wait_for(const Task& task) const {
  engine_.wait_until([&] { return task.is_done(); });
  task.rethrow_failure();
}

void Router::abandon(WorldId world, const Failure& failure) noexcept {
  // A program that waits for a stream is about to go on with wrong data, and may not call us soon.
  if (has_used_streams_ && failure.error_class != ErrorClass::communicator) {
    log_line(fmt::format("rank {}: calls on streams have been aborted: {}",
                         rank_of(engine_.self_in(world)), failure.text));
  }
  const std::exception_ptr cause = std::make_exception_ptr(failure.error());
  for (Clique* clique : cliques_) {
    if (clique->world() == world) clique->start_aborting(cause);
  }
  undertaker_.finish_aborting(cause);
}

void Router::close() {
  const auto wait_until = [&](auto condition) { wait_for(poll_until(engine_, condition)); };
  wait_until([&] { return !has_stream_work(); });
  for (Clique* clique : cliques_) clique->retire();
  const auto deadline = std::chrono::steady_clock::now() + device::Undertaker::patience;
  wait_until([&] { return undertaker_.is_idle() || std::chrono::steady_clock::now() > deadline; });
}

}  // namespace troupe::collectives
