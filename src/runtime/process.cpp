#include "runtime/process.h"

#include <pthread.h>
#include <unistd.h>

#include <algorithm>
#include <cstdlib>
#include <fstream>
#include <future>

#include "base/archive.h"
#include "base/exit_status.h"
#include "runtime/interpreter.h"
#include "runtime/launch.h"
#include "runtime/leftovers.h"
#include "runtime/memory_kinds.h"
#include "runtime/standard_streams.h"
#include "runtime/thread_safe_state.h"
#include "topology/caches.h"
#include "topology/gpus.h"
#include "transport/tcp/background_writer.h"

namespace troupe {
namespace {

// Set before `instance_`, because the predefined objects come from the pool too.
Process* pool_owner = nullptr;
// Such a child has a copy of each world and no part in any, yet runs the parent's exit handlers.
bool is_forked_from_member = false;

// Many programs allocate and free their buffers in every exchange, and glibc would give the pages
// back to the kernel each time. It keeps twice as much as the largest mapped block that has been
// freed, unless the program has set its thresholds.
void keep_freed_pages() {
  void* volatile block = std::malloc(4 << 20);
  std::free(block);
}

}  // namespace

std::atomic<Process*> Process::instance_ = nullptr;

void* Object::operator new(std::size_t bytes) { return pool_owner->engine.pool().allocate(bytes); }

// If only this one were inlined, GCC would take the pool's own `delete` for a mismatch.
[[gnu::noinline]] void Object::operator delete(void* object, std::size_t bytes) {
  pool_owner->engine.pool().release(object, bytes);
}

Process& Process::create() {
  static Process* const only = [] {
    auto* process = pool_owner = new Process;
    for (std::size_t index = 0; index < element_count; ++index) {
      process->datatypes_[index] = make<UserDatatype>(static_cast<Element>(index));
    }
    for (std::size_t index = 0; index < process->error_handlers_.size(); ++index) {
      process->error_handlers_[index] =
          make<ErrorHandler>(static_cast<ErrorHandler::Action>(index));
    }
    process->no_file = make<UserFile>(process->error_handler(ErrorHandler::Action::return_code));
    process->engine.progress.lock().set_enabled(
        true);  // Until the program says how it uses threads.
    pthread_atfork([] { pool_owner->engine.heap.prepare_to_fork(); },
                   [] { pool_owner->engine.heap.resume_in_parent(); },
                   [] { pool_owner->engine.heap.resume_in_child(); });
    instance_.store(process, std::memory_order_release);
    return process;
  }();
  return *only;
}

void Process::initialize(ThreadLevel level) {
  refuse_open_mpi();
  if (start_if_actor() || (is_managed_ && phase() == Phase::running)) return;
  if (phase() != Phase::fresh) {
    fail(ErrorClass::other,
         "MPI has been {} already, and can be initialised only once; ask "
         "MPI_Initialized first",
         phase() == Phase::running ? "initialised" : "finalized");
  }
  start(level);
}

void Process::start(ThreadLevel level) {
  connect();
  reach_everyone();
  jobs.attach_to_parents();
  ErrorHandler& initial = error_handler(jobs.initial_error_action());
  world =
      make<UserCommunicator>(everyone(), initial, CommunicatorRecord::Options{"MPI_COMM_WORLD"});
  world->name = "MPI_COMM_WORLD";
  open_self(world_of_self_ ? *world_of_self_ : everyone().world());
  self->error_handler = initial;
  default_error_target = world.get();

  if (!is_actor_ && everyone().size() > 1) interpreter::limit_wait_for_threads();
  thread_level_ = level;
  main_thread_ = std::this_thread::get_id();
  engine.progress.lock().set_enabled(level == ThreadLevel::multiple || has_had_session_ ||
                                     progress_thread_);
  phase_.store(Phase::running, std::memory_order_release);
}

void Process::open_self(World& home) {
  const auto alone = std::make_shared<const Group>(std::vector{this_process});
  const Reference<UserCommunicator> earlier = std::exchange(
      self, make<UserCommunicator>(Communicator(home, alone, derive_context(random_number(), 0)),
                                   error_handler(ErrorHandler::Action::end_job),
                                   CommunicatorRecord::Options{"MPI_COMM_SELF", alone}));
  self->name = "MPI_COMM_SELF";
  if (!earlier) return;
  const ThreadSafeState::Access held;
  self->error_handler = earlier->error_handler;
  self->attributes = std::move(earlier->attributes);
  if (default_error_target == earlier.get()) default_error_target = self.get();
}

bool Process::start_if_actor() {
  if (!joined_first_world_) return false;
  if (phase() == Phase::fresh) start(ThreadLevel::multiple);
  return true;
}

void Process::initialize_for_script() {
  if (phase() == Phase::finalized) refuse_phase();
  if (phase() == Phase::fresh) {
    start(ThreadLevel::multiple);
    is_managed_ = true;
    // A script that has failed must not wait for ranks that are waiting for it.
    on_exit(
        [](int status, void* /*unused*/) {
          if (status == 0) get().disconnect_at_exit();
        },
        nullptr);
  }
  start_progress_thread();
}

void Process::finalize() {
  require_running();
  if (is_managed_) return self->attributes.clear(*self);
  // Libraries clean up in these attributes' callbacks, so MPI must still work.
  for (UserCommunicator* communicator : {self.get(), world.get()})
    communicator->attributes.clear(*communicator);
  for (const auto& type : datatypes_) type->attributes.clear(*type);
  if (!has_had_session_ && interpreter::has_ended()) {
    on_exit([](int status, void* /*unused*/) { get().disconnect_after_python(status); }, nullptr);
  } else if (!has_had_session_) {
    disconnect();
  }
  --users_;
  default_error_target = nullptr;
  phase_.store(Phase::finalized, std::memory_order_release);
}

// Any rank may open another session at any time, so the connection then lasts until exit.
void Process::open_session() {
  refuse_open_mpi();
  connect();
  engine.progress.lock().set_enabled(true);
  if (std::exchange(has_had_session_, true)) return;
  if (jobs.parentage()) reach_everyone();  // The parents are waiting.
  jobs.attach_to_parents();
  std::atexit([] {
    Process& process = get();
    if (process.users_ == 0 && !process.is_managed_) process.disconnect_at_exit();
  });
}

void Process::disconnect_at_exit() {
  const EngineLock::Held held(engine.progress.lock());
  try {
    engine.progress.caller = {"its exit"};
    disconnect();
    if (unreported_mismatch) throw Error(unreported_mismatch->second);
  } catch (const std::exception& error) {
    log_line(rank_prefix() + error.what());
  }
}

// mpi4py finalizes as Python ends, even if it has failed and other ranks are waiting for this one.
// Its exit ends the job, so it lets them finish their work, but only while they can. After an
// uncaught exception they may as well be polling for it, and it waits only a little.
void Process::disconnect_after_python(int status) {
  constexpr std::chrono::seconds time_after_exception{3};
  const auto leave = [status] {
    flush_streams();
    _exit(status);
  };
  if (status != 0) {
    const EngineLock::Held held(engine.progress.lock());
    diagnosis.exits.on_being_awaited = leave;
  }
  std::promise<void> disconnected;
  if (interpreter::has_had_uncaught_exception() && !is_forked_from_member) {
    std::thread([=, done = disconnected.get_future()] {
      if (done.wait_for(time_after_exception) != std::future_status::ready) leave();
    }).detach();
  }
  disconnect_at_exit();
  disconnected.set_value();
}

void Process::close_session() { --users_; }

void Process::connect() {
  if (has_left_) {
    fail(ErrorClass::other,
         "MPI_Finalize has left the job; to use sessions after it, open one before it");
  }
  if (!has_connected()) connect_first_world();
  ++users_;
}

void Process::connect_first_world() {
  const NewThreads new_threads;
  // The network comes first, to register for membarrier before the launcher's library starts a
  // thread.
  std::optional<Parentage> parentage = Parentage::of_this_process();
  job_ = std::make_unique<LaunchedJob>(engine, network(), settings());
  if (dynamic_cast<Alone*>(&job_->bootstrap()) == nullptr)
    jobs.use_launcher(job_->bootstrap(), std::move(parentage));
  everyone_.emplace(job_->world(), job_->all_members(), 0);
  warn_of_unknown_settings();
  if (engine.tracer && job_->rank() == 0) TraceDelivery::check_path(settings().trace);
  buffer_streams_by_lines();
  job_->publish_card();
  for (const Thread& thread : new_threads.list()) library_threads_.insert(thread.id);
  if (job_->size() == 1) reach_everyone();
}

void Process::reach(const Group& members) {
  if (!job_ || has_reached_everyone_) return;
  std::vector<int> ranks;
  for (const PeerId peer : members.peers()) {
    const Member* member = job_->world().find(peer);
    if (member == nullptr) return;
    ranks.push_back(member->rank);
  }
  if (ranks.empty()) return;
  job_->await_cards(ranks);
  if (std::exchange(has_reached_anyone_, true)) return;
  job_->open(answerer_for(job_->world()));
  if (settings().progress_thread) start_progress_thread();
  if (job_->size() > 1) keep_standby_thread_reachable();
}

void Process::keep_standby_thread_reachable() {
  const Card& card = engine.peers.own_card();
  if (!job_ || has_left_ || (standby_thread_ && standby_thread_->listens_as(card))) return;
  standby_thread_.reset();  // Other threads may come in meanwhile.
  if (!standby_thread_) standby_thread_ = std::make_unique<StandbyThread>(engine, card);
  library_threads_.insert(standby_thread_->id());
}

void Process::reach_everyone() {
  if (!job_ || has_reached_everyone_) return;
  reach(*job_->all_members());
  everyone_ = job_->everyone();
  has_reached_everyone_ = true;
}

void Process::prepare_for_first_network() {
  const Settings& chosen = settings();
  keep_freed_pages();
  pthread_atfork(nullptr, nullptr, [] {
    is_forked_from_member = true;
    get().engine.progress.lock().set_enabled(false);  // A thread that the child lacks may hold it.
  });
  diagnosis.waits.are_alone = [this](std::size_t waiters) {
    if (is_actor_) return false;
    if (thread_level_ != ThreadLevel::multiple && !has_had_session_) return true;
    return active_program_threads().size() == waiters;
  };
  diagnosis.waits.may_be_certain = chosen.fail_deadlocks;
  if (!chosen.trace.empty()) engine.tracer = std::make_unique<Tracer>();
  inspects_messages = chosen.strict || engine.tracer;
  if (!chosen.algorithms.empty()) {
    engine.forcing = {&forced_algorithms_.emplace(chosen.algorithms),
                      fmt::format("TROUPE_ALGORITHMS={:.1000}", chosen.algorithms),
                      number_for(chosen.algorithms) << 32};
  }
  if (chosen.explain) engine.explainer.enable();
  if (!chosen.nccl) nccl_backend.turn_nccl_off();
}

Network& Process::network() {
  if (is_forked_from_member) {
    fail(ErrorClass::other,
         "this process was forked from a member of a world, and cannot join one itself; start it "
         "with exec");
  }
  if (network_) return *network_;
  if (!std::exchange(has_had_network_, true)) prepare_for_first_network();
  network_ =
      std::make_unique<Network>(engine, settings(), devices.may_come_into_use() && settings().nccl,
                                [this]() -> const Topology& { return topology(); });
  return *network_;
}

void Process::close_world(World& world, const Failure& why) {
  if (is_forked_from_member) return;
  bridges.close_formed_from(world, why);
  const WorldNumber number = world.number;
  network_->close_world(world, why);
  agreements.forget(number);
  if (engine.worlds.empty()) network_.reset();
}

World& Process::world_of(const std::vector<PeerId>& peers, std::optional<WorldNumber> likely) {
  const auto preference = [&](const World* each) {
    return std::tuple(each->number != launched_world, each->number != likely, each->options.name());
  };
  World* best = nullptr;
  for (const std::shared_ptr<World>& each : engine.worlds.all_open()) {
    if (each->options.is_for_mpi &&
        std::ranges::all_of(peers, [&](PeerId peer) { return each->find(peer) != nullptr; }) &&
        (best == nullptr || preference(each.get()) < preference(best)))
      best = each.get();
  }
  if (best != nullptr) return *best;
  fail(ErrorClass::group,
       "no open world has all of the group's members, so some may not know the others; join their "
       "communicators with MPI_Intercomm_create and MPI_Intercomm_merge");
}

std::optional<std::uint64_t> Process::name_in_job() const {
  return has_reached_anyone_ && !has_left_ ? std::optional(job_->own_name()) : std::nullopt;
}

int Process::program_number() const {
  if (jobs.parentage()) return jobs.parentage()->program_number;
  return job_ ? job_->bootstrap().program_number() : 0;
}

std::function<std::string()> Process::answerer_for(World& world) {
  return [this, &world] { return to_bytes(diagnosis.waits.state_in(world)); };
}

const Topology& Process::topology() {
  if (!topology_) {
    const std::optional<std::string> xml =
        job_ && !has_left_ ? job_->bootstrap().topology_xml() : std::nullopt;
    topology_ = xml ? Topology::from_xml(*xml) : Topology::discover();
    offer_cache_sizes(topology_->cache_sizes());
  }
  return *topology_;
}

int Process::nearest_gpu() {
  const std::vector<device::GpuFacts> gpus = devices.driver().list_gpus();
  if (gpus.empty()) fail(ErrorClass::other, "CUDA sees no GPU; check CUDA_VISIBLE_DEVICES");
  return nearest_gpus(Topology::discover_with_devices(), bus_addresses_of(gpus),
                      job_ ? job_->cpus_of_ranks_so_far() : cpus_of_ranks_so_far)
      .back();
}

void Process::become_actor() {
  const bool was_launched = job_ != nullptr;
  if (!was_launched || job_->size() == 1) is_actor_ = true;
  if (was_launched && job_->size() == 1) {
    fail(
        ErrorClass::other,
        "MPI was initialised too early: this process had joined no world, so its MPI_COMM_WORLD "
        "has one rank for good. Start a new process, and form the world before MPI_Init is called; "
        "in Python, import mpi4py.MPI inside the methods that use it");
  }
}

CommWorldState Process::comm_world_state(const World* replaced) const {
  using enum CommWorldState;
  if (!has_connected()) return none;
  const World& first = everyone().world();
  const bool is_over = !job_ && (&first == replaced || first.failure || !first.losses.empty());
  if (is_over && !uses_as_mpi_world(first)) return unused;
  return is_over || has_left_first_world_ || replaced != nullptr ? outdated : current;
}

void Process::adopt_as_mpi_world(const Communicator& everyone) {
  everyone_ = everyone;
  is_managed_ = true;
  has_left_first_world_ = false;
  mpi_world_refusal_.reset();
  if (!std::exchange(joined_first_world_, true)) warn_of_unknown_settings();
}

void Process::log_mpi_world_refusal() {
  if (mpi_world_refusal_ && !std::exchange(has_logged_refusal_, true))
    log_line(rank_prefix() + mpi_world_refusal_->text);
}

void Process::offer_for_self(World& joined) {
  const bool has_one = world_of_self_ && world_of_self_->state != World::State::closed;
  if (job_ || (has_one && !is_first_world(joined))) return;
  world_of_self_ = joined.shared_from_this();
  if (self) open_self(joined);
}

void Process::warn_of_unknown_settings() const {
  if (everyone().rank() != 0) return;
  for (const std::string& warning : unknown_setting_warnings(environ)) log_line(warning);
}

void Process::note_joined() {
  if (is_actor_ || !has_connected()) nccl_backend.reaper().may_exit = false;
  start_progress_thread();
}

void Process::fail_world(const Communicator* communicator, const std::string& reason) {
  if (communicator == nullptr || communicator->size() == 0)
    communicator = everyone_ ? &*everyone_ : nullptr;
  if (communicator == nullptr) return;
  const int rank = communicator->world().options.rank;
  engine.faults.report(
      communicator->world(),
      {ErrorClass::peer_lost,
       fmt::format("rank {} {}", rank, reason).substr(0, Failure::most_text_bytes), rank});
}

void Process::find_last_mismatches() {
  MismatchChecker& mismatches = diagnosis.mismatches;
  engine.progress.catch_up();
  mismatches.check_leftovers();
  engine.progress.wait_until([&] { return !mismatches.has_disputes(); });
  std::vector<UserCommunicator*> communicators = handles.all<UserCommunicator>();
  if (world) communicators.push_back(world.get());
  for (UserCommunicator* each : communicators) {
    const Failure* failure = each->failure();
    if (failure != nullptr && failure->error_class == ErrorClass::not_same &&
        !each->has_raised_mismatch)
      unreported_mismatch.emplace(*each, failure->error());
  }
}

// Every rank is finalizing, so what has not been received never will be.
void Process::finish_diagnosis(std::optional<TraceDelivery>& trace) {
  std::string& finding = diagnosis.mismatches.latest_finding;
  // A script's communicators may be gone by now. It clears each finding that it raises.
  if (!is_managed_) finding.clear();
  find_last_mismatches();
  if (!unreported_mismatch && !finding.empty()) log_line(rank_prefix() + finding);
  list_leftovers(*this);
  if (engine.tracer) trace.emplace(*everyone_, settings().trace).finish();
}

void Process::disconnect() {
  if (is_forked_from_member) return;
  reach_everyone();
  jobs.finish();
  if (!bridges.empty()) find_last_mismatches();
  bridges.leave_all();
  if (engine.worlds.all_open().size() == 1) progress_thread_.reset();
  standby_thread_.reset();
  nccl_backend.close();
  std::optional<TraceDelivery> trace;
  job_->finalize(*everyone_, agreements, [&] { finish_diagnosis(trace); });
  const int rank = job_->rank();
  close_world(job_->world(),
              {ErrorClass::communicator, fmt::format("rank {} has finalized MPI", rank), rank});
  job_->bootstrap().leave();
  has_left_ = true;
  orphans_.clear();
}

void Process::start_progress_thread() {
  if (!progress_thread_)
    library_threads_.insert(progress_thread_.emplace(engine, progress_client_count_).id());
}

std::vector<Thread> Process::active_program_threads() {
  std::vector<Thread> threads =
      active_threads(std::as_bytes(std::span(&engine.progress.lock(), 1)));
  std::erase_if(threads, [&](const Thread& each) {
    return library_threads_.contains(each.id) || each.name == tcp::BackgroundWriter::thread_name;
  });
  return threads;
}

void Process::start_thread_if_needed() {
  if (progress_client_count_ == 0 && !nccl_backend.has_used_streams()) return;
  engine.progress.lock().set_enabled(true);
  const EngineLock::Held held(engine.progress.lock());
  if (!has_left_) start_progress_thread();
}

Settings& Process::read_settings_now() { return settings_.emplace(read_settings(environ)); }

std::vector<Topology::Part> Process::own_parts() {
  require_connected();
  return topology().parts_holding(allowed_cpus());
}

std::string Process::memory_kinds_in(const Reference<Session>& session) {
  return session ? *session->hints.find(memory_kinds_key)
                 : supported_memory_kinds(devices.are_present());
}

Info& Process::environment_info() {
  const ThreadSafeState::Access held;
  if (!environment_info_) {
    Info& info = *(environment_info_ = make<Info>());
    std::string command;
    std::getline(std::ifstream("/proc/self/cmdline"), command, '\0');
    std::error_code unknown;
    info.set("command", command);
    info.set("host", host_name());
    info.set("wdir", std::filesystem::current_path(unknown).string());
  }
  // The process's own `devices` are for the thread that is in the engine.
  environment_info_->set(memory_kinds_key, supported_memory_kinds(device::Devices().are_present()));
  if (has_connected()) environment_info_->set("maxprocs", std::to_string(everyone().size()));
  return *environment_info_;
}

void Process::abort(int code, const std::string& reason) {
  flush_streams();
  Bootstrap* launcher = job_ && !has_left_ ? &job_->bootstrap() : nullptr;
  if (launcher == nullptr || !launcher->is_own_launcher()) log_line(rank_prefix() + reason);
  if (launcher != nullptr) launcher->abort(exit_status_for_abort(code), reason);
  _exit(exit_status_for_abort(code));
}

void Process::refuse_phase() const {
  fail(
      ErrorClass::other,
      phase() == Phase::fresh
          ? "MPI has not been initialised; call MPI_Init first, or in an actor form its world first"
          : "MPI has been finalized; make this call before MPI_Finalize");
}

std::string Process::rank_prefix() const {
  return everyone_ ? fmt::format("rank {}: ", everyone_->rank()) : "";
}

void Process::adopt(UserRequest& request) {
  if (!request.is_active || request.is_done()) return;
  // Sweeping only when the list is full keeps the cost of each constant.
  if (orphans_.size() == orphans_.capacity()) {
    forget_finished_orphans();
    orphans_.reserve(2 * orphans_.size());
  }
  orphans_.emplace_back(request);
}

}  // namespace troupe
