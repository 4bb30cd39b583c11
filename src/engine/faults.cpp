#include "engine/faults.h"

#include <algorithm>

#include "engine/engine.h"
#include "transport/detector/failure_detector.h"
#include "transport/shm/link.h"

namespace troupe {
namespace {

constexpr std::chrono::milliseconds time_for_detector{250};
constexpr std::chrono::milliseconds detector_poll_interval{1};

Failure own_failure(const World& world, std::string_view reason) {
  const int rank = world.options.rank;
  return {ErrorClass::peer_lost, fmt::format("rank {} has failed: {}", rank, reason), rank};
}

}  // namespace

Faults::Faults(Engine& engine) : revocations(engine), engine_(engine) {
  engine.messaging.control.subscribe<WorldFailure>([this](Member& teller, WorldFailure& told) {
    if (!told.failure.makes_sense(static_cast<std::size_t>(teller.world->options.size)))
      return false;
    report_later(*teller.world, std::move(told.failure));
    return true;
  });
  engine.progress.add(*this, Progress::Polling::on_request);
}

const Failure& Faults::error_of(const Member& member, Context context) const {
  const World& world = *member.world;
  for (const Failure* failure : {world.failure_of(context), member.loss}) {
    if (failure != nullptr) return *failure;
  }
  const Failure& deadlock = engine_.progress.latest_deadlock;
  return deadlock.text.empty() && !world.losses.empty() ? world.losses.back() : deadlock;
}

void Faults::add(CommunicatorRecord& record) {
  records.add(record);
  World& world = record.world();
  if (!world.has_failures || world.failure || engine_.progress.is_broken()) return;
  const std::optional<Context> parent = record.options.parent;
  if (const Failure* failure = parent ? world.failure_of(*parent) : nullptr)
    revocations.mark(world.self(), record.context(), *failure);
  for (const Failure& loss : world.losses) apply_loss(record, *world.find_rank(loss.lost_rank));
}

void Faults::remove(CommunicatorRecord& record) {
  records.remove(record);
  if (record.world().has_failures) revocations.note_freed(record.world(), record.context());
}

void Faults::report_later(const World& world, Failure failure) {
  pending_.emplace_back(world.number, std::move(failure));
  engine_.progress.request_poll();
}

// A peer that has left a failed world seems lost too, so the failure detector's word must come
// first.
void Faults::on_unreachable(PeerId peer, std::string reason) {
  if (std::ranges::count(suspicions_, peer, &Suspicion::peer) > 0) return;
  const Time due = detector != nullptr ? engine_.progress.now() + time_for_detector : Time();
  suspicions_.push_back({peer, std::move(reason), due});
  engine_.progress.request_poll();
}

// Returns whether nothing more will come of it.
bool Faults::confirm(const Suspicion& suspicion, Time now) {
  for (const std::shared_ptr<World>& world : engine_.worlds.all_open()) {
    const Member* member = world->find(suspicion.peer);
    if (member == nullptr || member->is_cut_off) continue;
    if (now < suspicion.due && std::ranges::all_of(world->losses, &Failure::is_departure)) continue;
    report_later(*world, {ErrorClass::peer_lost,
                          fmt::format("cannot reach rank {} of the world: {}", member->rank,
                                      suspicion.reason),
                          member->rank});
  }
  return now >= suspicion.due || engine_.peers.use_count(suspicion.peer) == 0;
}

// Only the worlds fail that would otherwise wait for a connection which cannot be made.
void Faults::on_exhausted(std::optional<PeerId> peer, std::string_view reason) {
  const auto is_affected = [&](const auto& entry) {
    const Member& member = entry.second;
    if (member.is_cut_off) return false;
    if (peer) return member.peer == *peer && member.transport != nullptr;
    return distance_to(member) == Route::Distance::node &&
           (member.link == nullptr || !member.link->reader);
  };
  for (const std::shared_ptr<World>& world : engine_.worlds.all_open()) {
    if (std::ranges::any_of(world->members(), is_affected))
      report_later(*world, own_failure(*world, reason));
  }
}

void Faults::poll_detector() {
  if (detector == nullptr) return;
  std::vector<std::pair<WorldNumber, Failure>> news = detector->poll();
  // In order: a death comes before the departures that it causes, and those before their hang-ups.
  pending_.insert(pending_.end(), news.begin(), news.end());
  if (!pending_.empty()) engine_.progress.request_poll();
}

bool Faults::poll() {
  bool progressed = false;
  if (!pending_.empty() || !suspicions_.empty()) {
    poll_detector();
    const Time now = engine_.progress.now();
    std::erase_if(suspicions_, [&](const Suspicion& each) { return confirm(each, now); });
    for (const auto& [number, failure] : std::exchange(pending_, {})) {
      if (World* world = engine_.worlds.find(number)) report(*world, failure);
      progressed = true;
    }
  }
  return revocations.act() || progressed;
}

bool Faults::poll_rarely(Time now) {
  if (now < next_detector_poll_) return false;
  next_detector_poll_ = now + detector_poll_interval;
  poll_detector();
  return poll();
}

void Faults::tick(Time now) {
  if (detector != nullptr) detector->tick(now);
}

ProgressSource::Sleep Faults::prepare_to_sleep() {
  if (!pending_.empty() || !revocations.is_idle()) return Sleep::not_now;
  if (!suspicions_.empty()) return Sleep::briefly;
  return detector != nullptr && detector->needs_tick() ? Sleep::until_tick : Sleep::until_woken;
}

void Faults::stop_sleeping(bool is_readable) {
  if (is_readable) next_detector_poll_ = {};
}

int Faults::descriptor() const {
  return detector != nullptr ? detector->sockets().descriptor() : -1;
}

bool Faults::is_idle() const {
  return pending_.empty() && suspicions_.empty() && revocations.is_idle();
}

void Faults::report(World& world, const Failure& failure) {
  if (engine_.progress.is_broken() || world.state != World::State::open) return;
  const bool is_own_loss = failure.lost_rank == world.options.rank;
  const bool is_another_loss = failure.lost_rank != Failure::nobody && !is_own_loss;
  if (is_another_loss && world.find_rank(failure.lost_rank) == nullptr) return;
  engine_.progress.guarded([&] {
    world.has_failures = true;
    if (detector != nullptr) detector->spread(world.number, failure);
    if (is_another_loss) return lose(*world.find_rank(failure.lost_rank), failure);
    const bool is_first = !world.failure;
    if (is_first) world.failure = failure;
    if (is_own_loss)
      cut_off_all(world, false);  // The others take us for lost, and will cut us off.
    if (!is_first) return;
    engine_.messaging.sweep_out_failures(world);

    // Whatever the failure detector does, those that we wait for must hear, and drop what we sent.
    std::set<int> partners;
    for (const Request* request : engine_.messaging.requests_under_way()) {
      if (request->member->world == &world) partners.insert(request->member->rank);
    }
    for (const int rank : partners)
      engine_.messaging.control.send(*world.find_rank(rank), WorldFailure{failure});
    if (on_failure) on_failure(world, failure);
  });
}

void Faults::lose(Member& member, const Failure& failure) {
  if (member.loss != nullptr) return;
  World& world = *member.world;
  engine_.progress.drain_transports();  // What it sent before it ended still counts.
  member.loss = &world.losses.emplace_back(failure);
  ++failure_epoch_;
  const bool cuts_off_transfer =
      std::ranges::count(engine_.messaging.requests_under_way(), &member, &Request::member) > 0;
  engine_.messaging.cut_off(std::array{&member}, failure.is_departure());
  if (on_loss) on_loss(member);

  // These come first, as any revocation sweeps out the receives that they must see.
  for (const auto& [context, record] : records.all()) {
    if (&record->world() == &world && record->defers(failure)) apply_loss(*record, member);
  }
  apply_deferred_loss_to_pending(member, cuts_off_transfer);
  for (const auto& [context, record] : records.all()) {
    if (&record->world() != &world) continue;
    revocations.repeat_news_from(member, *record);
    if (!record->defers(failure)) apply_loss(*record, member);
  }
  revocations.act();
  engine_.messaging.sweep_out_failures(world);
  if (on_failure) on_failure(world, failure);
}

void Faults::apply_loss(CommunicatorRecord& record, const Member& member) {
  World& world = record.world();
  const Failure& loss = *member.loss;
  const bool is_member = record.has_member(member.peer);
  if (is_member) record.lost.push_back(member.peer);
  if (record.defers(loss)) return;
  const std::shared_ptr<const Group>& scope = record.options.failure_scope;
  if (world.options.is_tolerant && !record.options.needs_all_members) {
    if (is_member) revocations.mark(world.self(), for_collectives(record.context()), loss);
  } else if (scope ? scope->contains(member.peer) : is_member || !world.options.is_bridge) {
    revocations.mark(world.self(), record.context(), loss);
    // A lost member matters more than an earlier mistake, since a new communicator will not help.
    Failure& kept = world.revoked.at(record.context()).failure;
    if (kept.lost_rank == Failure::nobody) kept = loss;
  }
}

void Faults::cut_off_all(World& world, bool is_graceful) {
  std::vector<Member*> members;
  for (auto& [rank, member] : world.members()) members.push_back(&member);
  engine_.messaging.cut_off(members, is_graceful);
}

void Faults::close(World& world, const Failure& why) {
  poll_detector();  // For subscriptions that have only just been made.
  if (detector != nullptr) detector->spread(world.number, why);
  const bool is_first = !world.failure;
  if (is_first) world.failure = world.losses.empty() ? why : world.losses.front();
  world.has_failures = true;
  cut_off_all(world, true);
  engine_.messaging.drop_early_arrivals(world);
  engine_.messaging.sweep_out_failures(world);
  engine_.areas.close(world);
  if (is_first && on_failure && world.state == World::State::open) on_failure(world, why);
  engine_.progress.run_ready_tasks();
}

void Faults::on_breakdown(const Error& cause) noexcept {
  for (const std::shared_ptr<World>& world : engine_.worlds.all_open()) {
    if (detector != nullptr) detector->spread(world->number, own_failure(*world, cause.what()));
    if (on_failure) on_failure(*world, {cause.error_class(), cause.what()});
  }
}

}  // namespace troupe
