#include "launcher/agent.h"

#include <fcntl.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <csignal>
#include <filesystem>
#include <functional>
#include <span>

#include "base/archive.h"
#include "base/error.h"
#include "base/limits.h"
#include "launcher/channel.h"
#include "launcher/line_reader.h"
#include "launcher/other_mpis.h"
#include "launcher/process_group_killer.h"
#include "launcher/processes.h"
#include "launcher/program.h"
#include "launcher/rank_environment.h"
#include "launcher/rank_resources.h"
#include "launcher/request_listener.h"
#include "pmix/server.h"
#include "topology/placement.h"
#include "transport/detector/queries.h"

namespace troupe::launcher {
namespace {

using namespace std::chrono_literals;

// After one rank fails, another may be about to print why.
constexpr auto time_for_final_output = 100ms;
// A rank's PMIx connection closes just before it exits. Its exit status makes the better message,
// so wait for that.
constexpr auto time_to_be_reaped = 200ms;
constexpr auto time_to_die_after_failure = 300ms;
constexpr auto time_to_die_after_interrupt = 1s;
constexpr auto time_to_catch_up = 1s;
constexpr auto probe_interval = 10s;
// Past this, we stop reading the ranks' output until the head has taken some.
constexpr std::size_t most_untaken_bytes = 256 << 10;

class Agent {
 public:
  explicit Agent(Channel& head) : head_(head) {}

  void run() {
    try {
      head_.send({.kind = AgentMessage::Kind::ready, .text = to_bytes(capacity_of(topology_))});
      while ((server_ == nullptr || !ranks_.empty()) && is_attached_) serve();
    } catch (const std::exception& error) {
      const auto* cannot_run = dynamic_cast<const CannotRun*>(&error);
      head_.send({.kind = AgentMessage::Kind::cannot_start,
                  .number = cannot_run ? cannot_run->status : 1,
                  .text = as_error(std::current_exception()).what()});
      is_ending_ = true;
    }
    // After a good run, what a rank left in the background is the user's business.
    if (is_ending_ || !is_attached_) kill_descendants();
    for (Output& output : outputs_) forward(output, output.lines.drain());
    if (is_attached_) head_.send({AgentMessage::Kind::finished});
  }

 private:
  struct Output {
    int rank;
    int stream;
    LineReader lines;
  };

  void start_ranks(const Job& job, int node) {
    std::vector<int> ranks;
    for (int rank = 0; const RankLocation& location : job.locations) {
      if (location.node == node) ranks.push_back(rank);
      ++rank;
    }
    // We hold three descriptors for each rank, and a rank may hold two for each of its peers.
    make_room_for_descriptors(2 * job.locations.size() + ranks.size(),
                              fmt::format("{} ranks", job.locations.size()));
    Universe universe = job.universe;
    universe.request_socket = requests_.name();
    server_ =
        new pmix::Server(job.identity, job.locations, node, topology_, job.is_tolerant, universe);
    has_mpich_abi_ = job.has_mpich_abi;
    const Descriptor first_folder(open(".", O_PATH | O_CLOEXEC));
    std::vector<RankResources> resources;
    std::optional<int> prepared_program;
    SpawnOptions options;
    for (std::size_t index = 0; index < ranks.size(); ++index) {
      const int rank = ranks[index];
      const int program = job.locations[static_cast<std::size_t>(rank)].program;
      if (std::exchange(prepared_program, program) != program)
        options = prepare(job, job.programs.at(static_cast<std::size_t>(program)), first_folder);
      if (resources.empty())
        resources =
            divide_host(topology_, job, static_cast<int>(ranks.size()), options.environment);
      options.cpus = resources[index].cpus;
      set_rank_variables(options.environment, {.rank = static_cast<std::size_t>(rank),
                                               .size = job.locations.size(),
                                               .local_rank = index,
                                               .local_size = ranks.size()});
      if (job.locations.size() > 1) other_mpis_.set_variables(options.environment, rank);
      if (job.gpus_per_rank > 0)
        options.environment["CUDA_VISIBLE_DEVICES"] = resources[index].gpus;
      if (job.reports_bindings) report_binding(rank, resources[index]);
      start_rank(rank, options);
    }
  }

  // Enters the program's folder too.
  SpawnOptions prepare(const Job& job, const Program& program, const Descriptor& first_folder) {
    const bool has_entered = chdir(program.folder.c_str()) == 0;
    const int why_not = errno;
    // If it cannot be entered again, we have never left it.
    if (!has_entered) std::ignore = fchdir(first_folder.get());
    std::error_code deleted;
    const std::string folder = std::filesystem::current_path(deleted);
    const bool is_elsewhere = !has_entered && folder != program.folder;
    if (is_elsewhere && !job.is_on_ray) {
      fail(ErrorClass::other,
           "cannot enter the working directory \"{}\" on {}: {}; choose another with {}",
           program.folder, host_name(), std::generic_category().message(why_not),
           job.is_spawned ? "the info key \"wdir\"" : "-wdir");
    }
    SpawnOptions options{.command = program.command,
                         .environment = environment_for_ranks(job, program, environment_)};
    if (job.is_on_ray) options.environment["PWD"] = folder;
    if (is_elsewhere) {
      head_.send(
          {.kind = AgentMessage::Kind::remark,
           .text = fmt::format("warning: {} has no folder \"{}\", so its ranks run in \"{}\"",
                               host_name(), program.folder, options.environment["PWD"])});
    }
    options.path = program.copy.empty() ? find_program(program.command.at(0), options.environment)
                                        : program.copy;
    // A spawn has no way to say --abi.
    const bool has_mpich_abi = job.has_mpich_abi || (job.is_spawned && needs_mpich(options.path));
    substitute_troupe(options.path, has_mpich_abi, options.environment);
    return options;
  }

  void report_binding(int rank, const RankResources& resources) {
    std::string binding =
        resources.cpus.empty() ? "not bound" : "bound to CPUs " + to_text(resources.cpus);
    if (!resources.gpus.empty()) binding += ", and has GPUs " + resources.gpus;
    head_.send({.kind = AgentMessage::Kind::remark,
                .text = fmt::format("rank {} on {} is {}", rank, host_name(), binding)});
  }

  void start_rank(int rank, SpawnOptions options) {
    for (const std::string& entry : server_->admit(rank)) set_entry(options.environment, entry);
    std::array<Pipe, 3> pipes;  // By stream. Only rank 0's input is left open.
    options.standard_streams = {pipes[0].reader.get(), pipes[1].writer.get(),
                                pipes[2].writer.get()};
    ranks_[spawn(options)] = rank;
    for (const int stream : {STDOUT_FILENO, STDERR_FILENO}) {
      Descriptor& reader = pipes.at(static_cast<std::size_t>(stream)).reader;
      make_non_blocking(reader);
      outputs_.push_back({rank, stream, LineReader(std::move(reader), rank == 0)});
    }
    if (rank != 0) return;
    input_ = std::move(pipes[0].writer);
    make_non_blocking(input_);
    head_.send({AgentMessage::Kind::wants_input});
  }

  // Waits for something to happen, and deals with it.
  void serve() {
    enum : std::uint8_t { head, input = 2, server, children, other_mpi, requests, first_output };
    const bool reads_output = untaken_bytes_ < most_untaken_bytes;
    std::vector<pollfd> ready{head_.events()[0],
                              head_.events()[1],
                              {unwritten_input_.empty() ? -1 : input_.get(), POLLOUT},
                              {server_ == nullptr ? -1 : server_->descriptor(), POLLIN},
                              {children_.get(), POLLIN},
                              {other_mpis_.descriptor(), POLLIN},
                              {requests_.descriptor(), POLLIN}};
    Clock::time_point deadline = timers_.empty() ? never : timers_.begin()->first;
    for (const Output& output : std::span(outputs_).first(reads_output ? outputs_.size() : 0)) {
      ready.push_back({output.lines.descriptor(), POLLIN});
      deadline = std::min(deadline, output.lines.deadline());
    }
    poll_until(ready, deadline);

    const Clock::time_point now = Clock::now();
    if (!reads_output) last_stall_ = now;
    for (std::size_t index = 0; first_output + index < ready.size(); ++index) {
      const bool has_more = ready[first_output + index].revents != 0;
      Output& output = outputs_[index];
      if (has_more) forward(output, output.lines.read());
      // An unfinished line is not overdue if it was this agent that had stopped reading.
      if (output.lines.deadline() < now && (!has_more || now > last_stall_ + time_to_catch_up))
        forward(output, output.lines.drain());
    }
    if (ready[server].revents != 0) handle_pmix_events();
    if (ready[other_mpi].revents != 0) handle_other_mpi();
    if (ready[requests].revents != 0) forward_requests();
    if (ready[children].revents != 0) reap();
    if (ready[input].revents != 0) write_input();
    is_attached_ &= head_.transfer(&ready[head]);
    while (std::optional<AgentMessage> message = head_.next()) handle_head_message(*message);
    while (!timers_.empty() && timers_.begin()->first <= now)
      timers_.extract(timers_.begin()).mapped()();
  }

  void forward(const Output& output, std::string text) {
    untaken_bytes_ += text.size();
    if (!text.empty())
      head_.send({AgentMessage::Kind::output, output.rank, output.stream, std::move(text)});
  }

  // So that what a rank wrote comes before the news of its end.
  void drain_output_of(int rank) {
    for (Output& output : std::ranges::equal_range(outputs_, rank, {}, &Output::rank))
      forward(output, output.lines.drain());
  }

  void forward_requests() {
    handle_pmix_events();  // The head must know that the rank has joined.
    for (const AgentMessage& message : requests_.take_messages()) head_.send(message);
  }

  void write_input() {
    if (!write_some(input_, unwritten_input_)) {
      unwritten_input_.clear();
    } else if (unwritten_input_.empty()) {
      head_.send({.kind = AgentMessage::Kind::wants_input});
    }
  }

  void handle_head_message(AgentMessage& message) {
    using enum AgentMessage::Kind;
    switch (message.kind) {
      case start:
        return start_ranks(from_bytes<Job>(message.text).value(), message.number);
      case input:
        unwritten_input_ = std::move(message.text);
        if (unwritten_input_.empty()) input_ = {};
        return;
      case taken:
        untaken_bytes_ -= static_cast<std::size_t>(message.number);
        return;
      case pause:
        return signal_descendants(message.number != 0 ? SIGSTOP : SIGCONT);
      case signal:
        return signal_ranks(message.number);
      case interrupt:
        return schedule_end(Clock::now(), message.number, time_to_die_after_interrupt);
      case lost:
        losses_.push_back({ErrorClass::peer_lost, message.text, message.rank});
        for (const auto& [rank, card] : cards_) tell_member(card, losses_.back());
        return;
      case answer:
        return requests_.answer(message.number, message.text);
      case heartbeat:
        if (!std::exchange(is_probing_head_, true)) probe_head();
        return head_.send(message);
      case status:
        return head_.send({.kind = status, .text = to_bytes(query_members(cards_))});
      case fence:
        return server_->end_fence(message.text);
      case wants_data:
        return server_->export_data(message.rank);
      case data:
        return server_->import_data(message.rank, message.text);
      default:
        return schedule_end(Clock::now() + time_for_final_output, SIGTERM,
                            time_to_die_after_failure);
    }
  }

  void schedule_end(Clock::time_point when, int signal, Clock::duration time_to_die) {
    is_ending_ = true;
    timers_.emplace(when, [this, signal] { signal_ranks(signal); });
    timers_.emplace(when + time_to_die, [this] { signal_ranks(SIGKILL); });
  }

  // If the head went away during an outage, only a write will show that the connection is broken.
  // Its silence proves nothing, since it may have been suspended.
  void probe_head() {
    timers_.emplace(Clock::now() + probe_interval, [this] {
      head_.send({AgentMessage::Kind::heartbeat});
      probe_head();
    });
  }

  void signal_ranks(int signal) {
    const bool is_for_groups = signal != SIGKILL && signal != SIGUSR2;
    // Reaches the ranks and their children. The agent blocks it.
    if (is_for_groups) kill(0, signal);
    // A rank may have made a process group of its own, as timeout(1) does.
    for (const auto& rank : ranks_) kill(is_for_groups ? -rank.first : rank.first, signal);
  }

  void handle_other_mpi() {
    if (const std::optional<int> rank = other_mpis_.take_caller())
      head_.send({AgentMessage::Kind::aborted, *rank, 1, refusal_of_mpich(*rank, has_mpich_abi_)});
  }

  void handle_pmix_events() {
    for (pmix::Server::Event& event : server_->take_events()) handle_pmix_events(event);
  }

  void handle_pmix_events(pmix::Server::Event& event) {
    using enum pmix::Server::Event::Kind;
    const int rank = event.rank;
    switch (event.kind) {
      case connected:
        return head_.send({AgentMessage::Kind::connected, rank});
      case joined:
        cards_[rank] = Card::decode(event.text);
        for (const Failure& loss : losses_) tell_member(cards_[rank], loss);
        return head_.send({AgentMessage::Kind::joined, rank});
      case finalized:
        cards_.erase(rank);
        return head_.send({AgentMessage::Kind::finalized, rank});
      case aborted:
        drain_output_of(rank);
        return head_.send({AgentMessage::Kind::aborted, rank, event.code,
                           fmt::format("rank {} on {} {}", rank, host_name(), event.text)});
      case disconnected:
        timers_.emplace(Clock::now() + time_to_be_reaped, [this, rank] {
          head_.send({AgentMessage::Kind::vanished, rank, 0, host_name()});
        });
        return;
      case started_open_mpi:
        return head_.send({AgentMessage::Kind::aborted, rank, 1, refusal_of_open_mpi(rank)});
      case fenced:
        return head_.send({.kind = AgentMessage::Kind::fence, .text = std::move(event.text)});
      case wants_data:
        return head_.send({AgentMessage::Kind::wants_data, rank});
      case offers_data:
        return head_.send({AgentMessage::Kind::data, rank, 0, std::move(event.text)});
    }
  }

  void reap() {
    take_signal(children_);
    is_attached_ &= getppid() == parent_;
    int status = 0;
    for (pid_t child = 0; (child = waitpid(-1, &status, WNOHANG)) > 0;) {
      const auto rank = ranks_.extract(child);
      if (!rank) continue;
      handle_pmix_events();  // The head must hear of a finalize or an abort before the exit.
      drain_output_of(rank.mapped());
      if (status == SIGKILL && count_kills_for_memory() > kills_for_memory_)
        head_.send(
            {.kind = AgentMessage::Kind::remark,
             .text = fmt::format("the kernel has killed a process on {} for want of memory{}",
                                 host_name(), memory_limits())});
      head_.send({AgentMessage::Kind::exited, rank.mapped(), status, host_name()});
      is_ending_ |= status != 0;
    }
  }

  Channel& head_;
  const Environment environment_ = own_environment();  // Before hwloc or PMIx adds to it.
  const std::uint64_t kills_for_memory_ = count_kills_for_memory();
  pid_t parent_ = getppid();
  bool is_attached_ = true;  // The head and our parent are still there.
  bool is_probing_head_ = false;
  std::size_t untaken_bytes_ = 0;
  Clock::time_point last_stall_;

  Descriptor children_ = watch_children();
  const Topology& topology_ = topology_of_host();
  pmix::Server* server_ = nullptr;  // Until there is a job.
  OtherMpis other_mpis_;
  RequestListener requests_;
  bool has_mpich_abi_ = false;
  std::map<pid_t, int> ranks_;  // Those still running.
  std::map<int, Card> cards_;   // Of those in MPI.
  std::vector<Failure> losses_;
  std::vector<Output> outputs_;  // In order of rank.
  Descriptor input_;
  std::string unwritten_input_;
  std::multimap<Clock::time_point, std::function<void()>> timers_;
  bool is_ending_ = false;
};

}  // namespace

const Topology& topology_of_host() {
  static const Topology& topology = *new Topology(Topology::discover());  // PMIx's threads use it.
  return topology;
}

void run_agent(Channel head) {
  // In a session of our own, we outlive whatever kills the head's process group.
  setsid();
  prctl(PR_SET_NAME, "troupe-agent");  // So that `pkill -9 mpirun` leaves us to clean up.
  prctl(PR_SET_PDEATHSIG, SIGCHLD);
  adopt_orphans();
  head.send_line(fmt::format("\n{}{}", greeting, TROUPE_VERSION));
  try {
    const ProcessGroupKiller group_killer;
    Agent(head).run();
  } catch (const std::exception&) {
    head.send({.kind = AgentMessage::Kind::cannot_start,
               .number = 1,
               .text = as_error(std::current_exception()).what()});
  }
  head.flush();
  _exit(0);
}

}  // namespace troupe::launcher
