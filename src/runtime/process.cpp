#include "runtime/process.h"

#include <unistd.h>

#include <algorithm>

#include "base/exit_status.h"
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
  const Settings settings = read_settings(environ);
  launched_ = std::make_unique<World>();
  if (launched_->rank() == 0) {
    for (const std::string& warning : unknown_setting_warnings(environ)) log_line(warning);
  }
  if (settings.explain) engine.explainer().enable();
  buffer_streams_by_lines();

  ErrorHandler& fatal = error_handler(ErrorHandler::Action::end_job);
  world = make<UserCommunicator>(launched_->connect(engine, settings), fatal);
  const PeerId own = world->group().peer(world->rank());
  self = make<UserCommunicator>(
      Communicator(engine, std::make_shared<const Group>(std::vector{own}, own),
                   derive_context(random_number(), 0)),
      fatal);
  default_error_target = world.get();

  thread_level_ = level;
  main_thread_ = std::this_thread::get_id();
  engine.lock().set_enabled(level == ThreadLevel::multiple);
  stage_.store(Stage::running, std::memory_order_release);
}

void Process::finalize() {
  require_running();
  launched_->disconnect(engine);
  orphans_.clear();
  default_error_target = nullptr;
  stage_.store(Stage::finalized, std::memory_order_release);
}

void Process::abort(int code, const std::string& reason) {
  flush_streams();
  const bool may_ask = launched_ && stage() != Stage::finalized;
  if (!may_ask || !launched_->bootstrap().abort(code, reason)) log_line(rank_prefix() + reason);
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
  if (request.is_done()) return;
  // Sweeping only when the list is full keeps the cost of each constant.
  if (orphans_.size() == orphans_.capacity()) {
    std::erase_if(orphans_, [](const auto& orphan) { return orphan->is_done(); });
    orphans_.reserve(2 * orphans_.size());
  }
  orphans_.emplace_back(request);
}

}  // namespace troupe
