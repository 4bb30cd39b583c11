#include "runtime/process.h"

#include <unistd.h>

#include <algorithm>
#include <fstream>

#include "base/exit_status.h"
#include "runtime/memory_kinds.h"
#include "runtime/standard_streams.h"

namespace troupe {
namespace {

// Set before `instance_`, because the predefined objects come from the pool too.
Process* pool_owner = nullptr;

}  // namespace

std::atomic<Process*> Process::instance_ = nullptr;

void* Object::operator new(std::size_t bytes) { return pool_owner->engine.pool().allocate(bytes); }

void Object::operator delete(void* object, std::size_t bytes) {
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
    process->engine.lock().set_enabled(true);  // Until the program says how it uses threads.
    instance_.store(process, std::memory_order_release);
    return process;
  }();
  return *only;
}

void Process::initialize(ThreadLevel level) {
  if (stage() != Stage::fresh) {
    fail(ErrorClass::other,
         "MPI has been {} already, and can be initialised only once; ask "
         "MPI_Initialized first",
         stage() == Stage::running ? "initialised" : "finalized");
  }
  connect();
  ErrorHandler& fatal = error_handler(ErrorHandler::Action::end_job);
  world = make<UserCommunicator>(everyone(), fatal);
  world->name = "MPI_COMM_WORLD";
  self = make<UserCommunicator>(
      Communicator(engine, group_of({own_peer()}), derive_context(random_number(), 0)), fatal);
  self->name = "MPI_COMM_SELF";
  default_error_target = world.get();

  thread_level_ = level;
  main_thread_ = std::this_thread::get_id();
  engine.lock().set_enabled(level == ThreadLevel::multiple || has_had_session_ || progress_thread_);
  stage_.store(Stage::running, std::memory_order_release);
}

void Process::finalize() {
  require_running();
  // Libraries clean up in these attributes' callbacks, so MPI must still work.
  for (UserCommunicator* communicator : {self.get(), world.get()})
    communicator->attributes.clear(*communicator);
  for (const auto& type : datatypes_) type->attributes.clear(*type);
  if (!has_had_session_) disconnect();
  --users_;
  default_error_target = nullptr;
  stage_.store(Stage::finalized, std::memory_order_release);
}

// Any rank may open another session at any time, so the connection then lasts until exit.
void Process::open_session() {
  connect();
  engine.lock().set_enabled(true);
  if (std::exchange(has_had_session_, true)) return;
  static const pid_t owner = getpid();
  std::atexit([] {
    Process& process = get();
    if (getpid() != owner || process.users_ > 0) return;
    const EngineLock::Held held(process.engine.lock());
    try {
      process.disconnect();
    } catch (const std::exception& error) {
      log_line(process.rank_prefix() + error.what());
    }
  });
}

void Process::close_session() { --users_; }

void Process::connect() {
  if (has_left_) {
    fail(ErrorClass::other,
         "MPI_Finalize has left the job; to use sessions after it, open one before it");
  }
  if (!has_connected()) {
    const Settings& chosen = settings();
    launched_ = std::make_unique<World>();
    if (launched_->rank() == 0) {
      for (const std::string& warning : unknown_setting_warnings(environ)) log_line(warning);
    }
    if (chosen.explain) engine.explainer().enable();
    buffer_streams_by_lines();
    if (!chosen.nccl) router.turn_nccl_off();
    everyone_ =
        launched_->connect(engine, chosen, router, devices.may_come_into_use() && chosen.nccl);
    if (chosen.progress_thread) progress_thread_.emplace(engine);
  }
  ++users_;
}

void Process::disconnect() {
  progress_thread_.reset();
  router.close();
  launched_->disconnect(engine);
  has_left_ = true;
  orphans_.clear();
}

void Process::watch_over_streams() {
  if (!router.has_used_streams()) return;
  engine.lock().set_enabled(true);
  const EngineLock::Held held(engine.lock());
  if (!progress_thread_ && !has_left_) progress_thread_.emplace(engine);
}

Settings& Process::settings() {
  if (!settings_) settings_ = read_settings(environ);
  return *settings_;
}

std::shared_ptr<const Group> Process::group_of(std::vector<PeerId> peers) const {
  return std::make_shared<const Group>(std::move(peers), own_peer());
}

std::vector<Topology::Part> Process::own_parts() {
  require_connected();
  return launched_->topology().parts_holding(allowed_cpus());
}

Info& Process::environment_info() {
  if (!environment_info_) {
    Info& info = *(environment_info_ = make<Info>());
    std::string command;
    std::getline(std::ifstream("/proc/self/cmdline"), command, '\0');
    std::error_code unknown;
    info.set("command", command);
    info.set("host", host_name());
    info.set("wdir", std::filesystem::current_path(unknown).string());
  }
  environment_info_->set(memory_kinds_key, supported_memory_kinds(devices.are_present()));
  if (has_connected()) environment_info_->set("maxprocs", std::to_string(launched_->size()));
  return *environment_info_;
}

void Process::abort(int code, const std::string& reason) {
  flush_streams();
  Bootstrap* launcher = launched_ && !has_left_ ? &launched_->bootstrap() : nullptr;
  if (launcher == nullptr || !launcher->shows_reason_for_abort()) log_line(rank_prefix() + reason);
  if (launcher != nullptr) launcher->abort(exit_status_for_abort(code), reason);
  _exit(exit_status_for_abort(code));
}

void Process::refuse_stage() const {
  fail(ErrorClass::other, stage() == Stage::fresh
                              ? "MPI has not been initialised; call MPI_Init first"
                              : "MPI has been finalized; make this call before MPI_Finalize");
}

std::string Process::rank_prefix() const {
  return launched_ ? fmt::format("rank {}: ", launched_->rank()) : "";
}

void Process::adopt(UserRequest& request) {
  if (!request.is_active || request.is_done()) return;
  // Sweeping only when the list is full keeps the cost of each constant.
  if (orphans_.size() == orphans_.capacity()) {
    std::erase_if(orphans_, [](const auto& orphan) { return orphan->is_done(); });
    orphans_.reserve(2 * orphans_.size());
  }
  orphans_.emplace_back(request);
}

}  // namespace troupe
