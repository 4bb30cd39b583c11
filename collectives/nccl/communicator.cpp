#include "collectives/nccl/communicator.h"

#include "base/error.h"
#include "collectives/messages/algorithms.h"
#include "collectives/nccl/backend.h"
#include "engine/until.h"

namespace troupe::collectives {
namespace {

using namespace std::chrono_literals;

constexpr auto liveness_interval = 1s;
constexpr int most_members_to_watch = 64;

// An error, in a form that can be sent to the other members.
struct ErrorReport {
  bool has_error = false;
  ErrorClass error_class{};
  std::array<char, 1000> text{};

  ErrorReport() = default;
  ErrorReport(const std::exception_ptr& failure, int rank) : has_error(true) {
    const Error error = as_error(failure);
    error_class = error.error_class();
    fmt::format("on rank {} of the world, {}", rank, error.what())
        .copy(text.data(), text.size() - 1);
  }
  void throw_if_error() const {
    if (has_error) throw Error(error_class, text.data());
  }
};

Task report_to_members(const NcclBackend& /*pool*/, Communicator members, ErrorReport report) {
  FirstError ignored;
  const Team team(members, ignored);
  Batch batch(team, static_cast<std::size_t>(team.size()), 0);
  for (int rank = 0; rank < team.size(); ++rank) {
    if (rank != team.rank() && !team.engine().messaging.routes.has_died(members.partner(rank)))
      batch.add(Send{rank, {&report, sizeof report}});
  }
  co_await batch;
}

}  // namespace

NcclCommunicator::NcclCommunicator(NcclBackend& backend, device::Gpu& gpu,
                                   const Communicator& parent, std::uint64_t device_set)
    : backend_(backend),
      nccl_(backend.devices().nccl()),
      gpu_(gpu),
      members_(parent.world(), parent.shared_group(), derive_context(parent.context(), device_set)),
      parent_(parent.context()) {
  backend_.nccl_comms().insert(this);
}

NcclCommunicator::~NcclCommunicator() {
  retire();
  backend_.nccl_comms().erase(this);
}

Task NcclCommunicator::join(Team team) {
  struct {
    device::Nccl::Id id{};
    ErrorReport report;
  } bootstrap;
  try {
    if (team.rank() == 0) bootstrap.id = nccl_.make_id();
  } catch (const Error&) {
    bootstrap.report = {std::current_exception(), team.rank_in_world()};
  }
  co_await tree_broadcast(team, {&bootstrap, sizeof bootstrap}, 0);
  try {
    if (team.has_failed()) check_members();
    bootstrap.report.throw_if_error();
    next_liveness_check_ = Clock::now() + liveness_interval;
    {
      const device::Gpu::Current current(gpu_);
      nccl_.start_joining(handle_, bootstrap.id, team.rank(), team.size());
    }
    co_await Until(team.engine(), [this] { return is_ready(); });
  } catch (const Error&) {
    abort_everywhere(std::current_exception());
    throw;
  }
}

Task NcclCommunicator::launch(const NcclCommunicator& first, std::span<const Order> orders) {
  if (Tracer* tracer = first.members_.engine().tracer.get()) tracer->note_path(Tracer::nccl);
  std::vector<device::Nccl::Order> calls;
  std::set<NcclCommunicator*> nccl_comms;
  for (const Order& order : orders) {
    if (order.nccl_comm->failure_) std::rethrow_exception(order.nccl_comm->failure_);
    calls.push_back({order.nccl_comm->handle_, &order.instruction, order.stream});
    nccl_comms.insert(order.nccl_comm);
    // Liveness is checked only during long waits, so time spent idle does not count.
    if (Clock::now() > order.nccl_comm->next_liveness_check_ + liveness_interval)
      order.nccl_comm->next_liveness_check_ = Clock::now() + liveness_interval;
  }
  try {
    {
      const device::Gpu::Current current(first.gpu_);
      first.nccl_.start_launching(calls);
    }
    co_await Until(first.members_.engine(),
                   [&] { return std::ranges::all_of(nccl_comms, &NcclCommunicator::is_ready); });
  } catch (const Error&) {
    for (NcclCommunicator* nccl_comm : nccl_comms)
      nccl_comm->abort_everywhere(std::current_exception());
    throw;
  }
}

Task NcclCommunicator::finish() {
  try {
    const device::Event end(gpu_, gpu_.nccl_stream());
    co_await Until(members_.engine(), [&] {
      const bool is_done = end.is_done();
      check(is_done);
      return is_done;
    });
  } catch (const Error&) {
    abort_everywhere(std::current_exception());
    throw;
  }
}

bool NcclCommunicator::is_ready() {
  if (failure_) std::rethrow_exception(failure_);
  check_members();
  return nccl_.is_ready(handle_);
}

void NcclCommunicator::check(bool has_ended) {
  try {
    // After the end, another member's failure or death is no longer this operation's concern.
    if (failure_) std::rethrow_exception(failure_);
    if (!has_ended) check_members();
    nccl_.is_ready(handle_);
  } catch (const Error&) {
    abort_everywhere(std::current_exception());
    throw;
  }
}

// NCCL may not notice a death. In a large communicator we watch only our two neighbours on other
// nodes, or one late rank would make every rank connect to every other.
void NcclCommunicator::check_members() {
  Engine& engine = members_.engine();
  if (const Failure* failure = world().failure_of(for_collectives(parent_))) throw failure->error();
  if (const Message* heard =
          engine.messaging.probe({for_collectives(members_.context()), any, 0})) {
    ErrorReport report;
    std::memcpy(&report, heard->bytes.bytes().data(), heard->bytes.bytes().size());
    if (!report.has_error)
      fail(ErrorClass::other, "NCCL has failed on rank {} of the world", heard->member->rank);
    // Recorded now, so that this rank does not report it back to the others.
    failure_ = std::make_exception_ptr(Error(report.error_class, report.text.data()));
    std::rethrow_exception(failure_);
  }
  if (Clock::now() < next_liveness_check_) return;
  next_liveness_check_ = Clock::now() + liveness_interval;
  for (int distance = 1; distance < members_.size(); ++distance) {
    Member& peer = members_.partner((members_.rank() + distance) % members_.size());
    const bool is_watched = members_.size() <= most_members_to_watch || distance == 1 ||
                            distance == members_.size() - 1 ||
                            distance_to(peer) == Route::Distance::node;
    if (is_watched && engine.messaging.routes.has_died(peer))
      fail(ErrorClass::peer_lost, "rank {} of the world died during an NCCL call", peer.rank);
  }
}

// Work on streams may be stuck in other NCCL communicators too, and would hold up the abort.
void NcclCommunicator::abort_everywhere(const std::exception_ptr& failure) {
  if (handle_ == nullptr && failure_) return;
  for (NcclCommunicator* each :
       backend_.has_used_streams() ? backend_.nccl_comms() : std::set{this}) {
    if (!each->failure_)
      backend_.run_in_background(
          each->world(),
          report_to_members(backend_, each->members_, {failure, each->world().options.rank}));
    each->start_aborting(failure);
  }
  backend_.reaper().finish_aborting(failure);
}

void NcclCommunicator::start_aborting(const std::exception_ptr& failure) {
  if (!failure_) failure_ = failure;
  if (handle_ != nullptr) backend_.reaper().start_aborting(nccl_, std::exchange(handle_, nullptr));
}

void NcclCommunicator::retire() noexcept {
  if (handle_ != nullptr) backend_.reaper().destroy(nccl_, std::exchange(handle_, nullptr));
}

}  // namespace troupe::collectives
