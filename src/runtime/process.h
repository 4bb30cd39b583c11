#pragma once

#include <array>
#include <atomic>
#include <memory>
#include <thread>

#include "base/settings.h"
#include "base/threads.h"
#include "collectives/forced.h"
#include "collectives/nccl/backend.h"
#include "diagnosis/diagnosis.h"
#include "runtime/bridges.h"
#include "runtime/dynamic/joined_jobs.h"
#include "runtime/handle_table.h"
#include "runtime/launched_job.h"
#include "runtime/objects.h"
#include "runtime/progress_thread.h"
#include "runtime/standby_thread.h"
#include "runtime/trace_delivery.h"
#include "runtime/user_file.h"
#include "runtime/user_request.h"
#include "runtime/user_window.h"

namespace troupe {

enum class ThreadLevel : std::uint8_t { single, funneled, serialized, multiple };

// All of the library's state. Made on first use and never destroyed, so that MPI works in exit
// handlers, and a forked child that exits disturbs nothing.
class Process {
 public:
  enum class Phase : std::uint8_t { fresh, running, finalized };

  static Process& get() {
    Process* process = instance_.load(std::memory_order_acquire);
    return process != nullptr ? *process : create();
  }

  void initialize(ThreadLevel level);
  void finalize();
  void open_session();
  void close_session();
  // Opening a session waits for no other process. Making a communicator from a group waits here.
  void reach(const Group& members);
  // For Python: initialises MPI if need be, and then finalizes it at a successful exit.
  void initialize_for_script();

  // Made on first need, and destroyed when the last world is closed.
  Network& network();
  // With it go the worlds that were formed for its intercommunicators.
  void close_world(World& world, const Failure& why);
  // An open one that has all of those peers: the launched world if it does, or else that with the
  // number `likely`. Throws if there is none.
  World& world_of(const std::vector<PeerId>& peers, std::optional<WorldNumber> likely = {});

  // For a Membership. The first world that an actor joins serves as MPI_COMM_WORLD.
  void become_actor();
  // As it will be once the world `replaced`, if there is one, has been closed.
  CommWorldState comm_world_state(const World* replaced = nullptr) const;
  // Only while that state is `none` or `unused`.
  void adopt_as_mpi_world(const Communicator& everyone);
  // For when other members of this process's world have a different MPI_COMM_WORLD. Even its rank
  // and size then give that error, since code that splits work by them would go wrong in silence.
  void refuse_mpi_world(const Failure& why) { mpi_world_refusal_ = why; }
  const std::optional<Failure>& mpi_world_refusal() const { return mpi_world_refusal_; }
  // Once. The error's own text is lost if mpi4py's exception goes to another process.
  void log_mpi_world_refusal();
  // For a world that the program has left, and that stays open as its MPI_COMM_WORLD.
  void note_kept_for_mpi() { has_left_first_world_ = true; }
  // Keeps MPI_COMM_SELF working: it moves to this world if its own has been closed.
  void offer_for_self(World& joined);
  void note_joined();
  bool is_first_world(const World& world) const {
    return everyone_ && &everyone_->world() == &world;
  }
  bool uses_as_mpi_world(const World& world) const {
    return is_first_world(world) && (this->world || has_had_session_);
  }
  std::optional<std::uint64_t> name_in_job() const;
  // What the failure detector says when it is asked what this process waits for.
  std::function<std::string()> answerer_for(World& world);
  std::vector<CpuSet> cpus_of_ranks_so_far;  // Of an actor's host, in its first world.

  // An actor has other work, and outlives its worlds. Where a launched process would abort, it
  // fails a world: that of `communicator`, or if there is none its first.
  bool is_actor() const { return is_actor_; }
  void fail_world(const Communicator* communicator, const std::string& reason);
  // Ends every rank of the job. The launcher shows `reason` after this rank's number.
  [[noreturn]] void abort(int code, const std::string& reason);

  Phase phase() const { return phase_.load(std::memory_order_acquire); }
  // An actor need not call MPI_Init. Returns whether it has a world, and MPI is now running on it.
  bool start_if_actor();
  void require_running() {
    if (phase() != Phase::running && !start_if_actor()) refuse_phase();
  }
  bool is_in_use() const { return users_ > 0; }
  // For calls that a session allows as well.
  void require_connected() {
    if (!is_in_use() && !start_if_actor()) refuse_phase();
  }
  // Read on first need. They may be changed until the process connects.
  Settings& settings() { return settings_ ? *settings_ : read_settings_now(); }
  bool has_connected() const { return everyone_.has_value(); }
  // The members of the first world. Only when connected; and with sessions alone, only its group
  // may be used.
  const Communicator& everyone() const { return *everyone_; }
  int program_number() const;
  std::vector<Topology::Part> own_parts();
  // How this process was started, as far as is known yet. Any thread may ask.
  Info& environment_info();
  ThreadLevel thread_level() const { return thread_level_; }
  bool is_main_thread() const { return std::this_thread::get_id() == main_thread_; }
  // "rank 3: ", or nothing while that is not known.
  std::string rank_prefix() const;

  std::string memory_kinds_in(const Reference<Session>& session);

  UserDatatype& datatype(Element element) const {
    return *datatypes_[static_cast<std::size_t>(element)];
  }
  ErrorHandler& error_handler(ErrorHandler::Action action) const {
    return *error_handlers_.at(static_cast<std::size_t>(action));
  }

  // The program's threads that could act without being woken by another.
  std::vector<Thread> active_program_threads();

  // A *progress client* is a window or a file that must answer other processes whatever the program
  // is doing.
  void add_progress_client() { ++progress_client_count_; }
  void remove_progress_client() { --progress_client_count_; }
  // Starts the progress thread if there is a progress client, or if a failure must be noticed while
  // the program waits for a stream. Call it from outside the engine, whose lock it turns on.
  void start_thread_if_needed();
  void wake_progress_thread() const {
    if (progress_thread_) progress_thread_->wake();
  }
  // For a launched process that has new peers, and perhaps new addresses.
  void keep_standby_thread_reachable();
  // The ordinal of the GPU that suits this rank's CPUs. Initialises CUDA.
  int nearest_gpu();

  // Keeps a request that the program has freed until it is done.
  void adopt(UserRequest& request);
  void forget_finished_orphans() {
    std::erase_if(orphans_, [](const auto& orphan) { return orphan->is_done(); });
  }

  // Whether sends and receives must be looked at, for TROUPE_STRICT or TROUPE_TRACE.
  bool inspects_messages = false;
  Engine engine;
  Diagnosis diagnosis{engine};
  Agreements agreements;
  Bridges bridges{*this, engine};
  JoinedJobs jobs{*this, engine};
  device::Devices devices;
  collectives::NcclBackend nccl_backend{engine, devices};
  HandleTable handles;
  SendBuffer send_buffer;

  // The types that Fortran programs ask for by kind, precision and range.
  std::map<std::tuple<Combiner, int, int>, Reference<UserDatatype>> fortran_types;
  std::map<std::string, DataRepresentation, std::less<>> encodings{
      {"native", {}}, {"internal", {}}, {"external32", DataRepresentation::external32()}};
  Reference<UserFile> no_file;
  int tool_users = 0;  // Of the MPI_T interface.
  // Ranks that disagree may all return, and find out only as they finalize.
  std::optional<std::pair<Reference<UserCommunicator>, Error>> unreported_mismatch;
  Reference<UserCommunicator> world;
  Reference<UserCommunicator> self;
  // Where errors go that belong to no communicator. The standard says MPI_COMM_SELF, and once said
  // MPI_COMM_WORLD; so it is the world until the program gives MPI_COMM_SELF a handler.
  UserCommunicator* default_error_target = nullptr;

 private:
  Process() = default;
  static Process& create();
  [[noreturn]] void refuse_phase() const;
  Settings& read_settings_now();
  void start(ThreadLevel level);
  void open_self(World& home);
  void connect();
  void start_progress_thread();
  void warn_of_unknown_settings() const;
  void prepare_for_first_network();
  const Topology& topology();
  void connect_first_world();
  void reach_everyone();
  void find_last_mismatches();
  void finish_diagnosis(std::optional<TraceDelivery>& trace);
  void disconnect();
  void disconnect_at_exit();
  void disconnect_after_python(int status);

  static std::atomic<Process*> instance_;

  std::atomic<Phase> phase_ = Phase::fresh;
  ThreadLevel thread_level_ = ThreadLevel::multiple;  // As every session is.
  std::thread::id main_thread_;
  int users_ = 0;  // The world model, and each session.
  bool has_had_session_ = false;
  bool has_reached_anyone_ = false;
  bool has_reached_everyone_ = false;
  bool has_left_ = false;
  std::atomic<bool> is_actor_ = false;
  bool joined_first_world_ = false;
  bool has_left_first_world_ = false;
  std::optional<Failure> mpi_world_refusal_;
  bool has_logged_refusal_ = false;
  bool is_managed_ = false;  // MPI lasts as long as the process, whatever the program calls.
  std::optional<Settings> settings_;
  std::optional<collectives::ForcedAlgorithms> forced_algorithms_;
  Reference<Info> environment_info_;
  std::optional<Topology> topology_;
  bool has_had_network_ = false;
  std::unique_ptr<Network> network_;
  std::unique_ptr<LaunchedJob> job_;  // Null in an actor.
  std::optional<Communicator> everyone_;
  std::shared_ptr<World> world_of_self_;  // Null unless it is an actor.
  std::atomic<int> progress_client_count_ = 0;
  std::optional<ProgressThread> progress_thread_;
  std::unique_ptr<StandbyThread> standby_thread_;
  std::array<Reference<UserDatatype>, element_count> datatypes_;
  std::array<Reference<ErrorHandler>, 3> error_handlers_;
  std::vector<Reference<UserRequest>> orphans_;
  std::set<pid_t> library_threads_;
};

}  // namespace troupe
