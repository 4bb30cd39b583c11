#include "collectives/device/clique.h"

#include "base/error.h"
#include "collectives/algorithms.h"
#include "collectives/device/router.h"
#include "engine/until.h"

namespace troupe::collectives {
namespace {

using namespace std::chrono_literals;

constexpr auto roll_call_interval = 1s;
constexpr int most_members_to_watch = 64;

// A failure, in a form that can be sent.
struct Alarm {
  bool is_raised = false;
  ErrorClass error_class{};
  std::array<char, 1000> text{};

  Alarm() = default;
  Alarm(const std::exception_ptr& failure, int rank) : is_raised(true) {
    const Error error = as_error(failure);
    error_class = error.error_class();
    fmt::format("on rank {} of the world, {}", rank, error.what())
        .copy(text.data(), text.size() - 1);
  }
  void pass_on() const {
    if (is_raised) throw Error(error_class, text.data());
  }
};

Task sound(const Router& /*pool*/, Communicator members, Alarm alarm) {
  Verdict ignored;
  const Team team(members, ignored);
  Batch batch(team, static_cast<std::size_t>(team.size()), 0);
  for (int rank = 0; rank < team.size(); ++rank) {
    if (rank != team.rank() && !team.engine().has_died(members.group().peer(rank)))
      batch.add(Send{rank, {&alarm, sizeof alarm}});
  }
  co_await batch;
}

}  // namespace

Clique::Clique(Router& router, device::Gpu& gpu, const Communicator& parent, std::uint64_t seating)
    : router_(router),
      nccl_(router.devices().nccl()),
      gpu_(gpu),
      members_(parent.engine(), parent.shared_group(), derive_context(parent.context(), seating)),
      parent_(parent.context()) {
  router_.cliques().insert(this);
}

Clique::~Clique() {
  retire();
  router_.cliques().erase(this);
}

Task Clique::join(Team team) {
  struct {
    device::Nccl::Id id{};
    Alarm alarm;
  } invitation;
  try {
    if (team.rank() == 0) invitation.id = nccl_.make_id();
  } catch (const Error&) {
    invitation.alarm = {std::current_exception(), team.rank_in_world()};
  }
  co_await tree_broadcast(team, {&invitation, sizeof invitation}, 0);
  try {
    if (team.has_failed()) check_members();
    invitation.alarm.pass_on();
    next_roll_call_ = Clock::now() + roll_call_interval;
    {
      const device::Gpu::Current current(gpu_);
      nccl_.start_joining(handle_, invitation.id, team.rank(), team.size());
    }
    co_await Until(team.engine(), [this] { return is_ready(); });
  } catch (const Error&) {
    break_off(std::current_exception());
    throw;
  }
}

Task Clique::launch(const Clique& first, std::span<const Order> orders) {
  if (Tracer* tracer = first.members_.engine().tracer.get()) tracer->note_route(Tracer::nccl);
  std::vector<device::Nccl::Order> calls;
  std::set<Clique*> cliques;
  for (const Order& order : orders) {
    if (order.clique->failure_) std::rethrow_exception(order.clique->failure_);
    calls.push_back({order.clique->handle_, &order.instruction, order.stream});
    cliques.insert(order.clique);
    // A roll call is for a wait that drags on, so one that is overdue from idleness is put off.
    if (Clock::now() > order.clique->next_roll_call_ + roll_call_interval)
      order.clique->next_roll_call_ = Clock::now() + roll_call_interval;
  }
  try {
    {
      const device::Gpu::Current current(first.gpu_);
      first.nccl_.start_launching(calls);
    }
    co_await Until(first.members_.engine(),
                   [&] { return std::ranges::all_of(cliques, &Clique::is_ready); });
  } catch (const Error&) {
    for (Clique* clique : cliques) clique->break_off(std::current_exception());
    throw;
  }
}

Task Clique::finish() {
  try {
    const device::Mark end(gpu_, gpu_.nccl_stream());
    co_await Until(members_.engine(), [&] {
      const bool is_done = end.is_done();
      check(is_done);
      return is_done;
    });
  } catch (const Error&) {
    break_off(std::current_exception());
    throw;
  }
}

bool Clique::is_ready() {
  if (failure_) std::rethrow_exception(failure_);
  check_members();
  return nccl_.is_ready(handle_);
}

void Clique::check(bool has_ended) {
  try {
    // After the end, another member's failure or death is no longer this operation's concern.
    if (failure_) std::rethrow_exception(failure_);
    if (!has_ended) check_members();
    nccl_.is_ready(handle_);
  } catch (const Error&) {
    break_off(std::current_exception());
    throw;
  }
}

// NCCL may not notice a death. In a large clique we watch only our two neighbours on other nodes,
// or one late rank would make every rank connect to every other.
void Clique::check_members() {
  Engine& engine = members_.engine();
  if (const Failure* failure = engine.failure_of(world(), for_collectives(parent_)))
    throw failure->error();
  if (const Message* heard = engine.probe({for_collectives(members_.context()), any, 0})) {
    Alarm alarm;
    std::memcpy(&alarm, heard->payload.bytes().data(), heard->payload.bytes().size());
    if (!alarm.is_raised)
      fail(ErrorClass::other, "NCCL has failed on rank {} of the world", rank_of(heard->peer));
    // Kept at once, so that it is not sounded again.
    failure_ = std::make_exception_ptr(Error(alarm.error_class, alarm.text.data()));
    std::rethrow_exception(failure_);
  }
  if (Clock::now() < next_roll_call_) return;
  next_roll_call_ = Clock::now() + roll_call_interval;
  for (int distance = 1; distance < members_.size(); ++distance) {
    const PeerId peer = members_.group().peer((members_.rank() + distance) % members_.size());
    const bool is_watched = members_.size() <= most_members_to_watch || distance == 1 ||
                            distance == members_.size() - 1 ||
                            engine.node_of(peer) == engine.node_of(members_.self());
    if (is_watched && engine.has_died(peer))
      fail(ErrorClass::peer_lost, "rank {} of the world died during an NCCL call", rank_of(peer));
  }
}

// Work on streams may be stuck in other cliques too, and would hold up the abort.
void Clique::break_off(const std::exception_ptr& failure) {
  if (handle_ == nullptr && failure_) return;
  for (Clique* each : router_.has_used_streams() ? router_.cliques() : std::set{this}) {
    if (!each->failure_)
      router_.run_in_background(
          each->world(), sound(router_, each->members_, {failure, rank_of(members_.self())}));
    each->start_aborting(failure);
  }
  router_.undertaker().finish_aborting(failure);
}

void Clique::start_aborting(const std::exception_ptr& failure) {
  if (!failure_) failure_ = failure;
  if (handle_ != nullptr)
    router_.undertaker().start_aborting(nccl_, std::exchange(handle_, nullptr));
}

void Clique::retire() noexcept {
  if (handle_ != nullptr) router_.undertaker().destroy(nccl_, std::exchange(handle_, nullptr));
}

}  // namespace troupe::collectives
