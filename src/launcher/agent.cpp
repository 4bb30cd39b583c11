#include "launcher/agent.h"

#include <fcntl.h>
#include <poll.h>
#include <sys/resource.h>
#include <sys/signalfd.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <csignal>
#include <functional>
#include <span>

#include "base/error.h"
#include "launcher/channel.h"
#include "launcher/line_keeper.h"
#include "launcher/line_reader.h"
#include "launcher/processes.h"
#include "launcher/program.h"
#include "launcher/referee.h"
#include "pmix/server.h"
#include "topology/placement.h"

namespace troupe::launcher {
namespace {

using namespace std::chrono_literals;

// After one rank fails, another may be about to print why.
constexpr auto time_for_last_words = 100ms;
// A rank that we started ourselves is better described by its exit status.
constexpr auto time_to_be_reaped = 200ms;
constexpr auto time_to_die_after_failure = 300ms;
constexpr auto time_to_die_after_interrupt = 1s;
// Past this, we stop reading the ranks' output until the head catches up.
constexpr std::size_t most_unsent_bytes = 256 << 10;

// We hold three descriptors for each rank, and a rank may hold two for each of its peers.
void make_room_for_descriptors(int rank_count) {
  const rlim_t needed = 3 * static_cast<rlim_t>(rank_count) + 32;
  rlimit limit{};
  getrlimit(RLIMIT_NOFILE, &limit);
  if (limit.rlim_max < needed) {
    fail(ErrorClass::other,
         "{} ranks need {} open files, but the limit is {}; raise it with `ulimit -Hn`", rank_count,
         needed, limit.rlim_max);
  }
  limit.rlim_cur =
      std::clamp(limit.rlim_cur, std::min(needed + 512, limit.rlim_max), limit.rlim_max);
  setrlimit(RLIMIT_NOFILE, &limit);
}

Descriptor watch_children() {
  sigset_t signals;
  sigemptyset(&signals);
  sigaddset(&signals, SIGCHLD);
  return Descriptor(
      check_system_call(signalfd(-1, &signals, SFD_CLOEXEC | SFD_NONBLOCK), "watch for exits"));
}

// Writes what fits, and drops it from `bytes`. Returns false if the reader has gone.
bool write_some(const Descriptor& stream, std::string& bytes) {
  const ssize_t written = write(stream.get(), bytes.data(), bytes.size());
  if (written > 0) bytes.erase(0, static_cast<std::size_t>(written));
  return written >= 0 || errno == EAGAIN;
}

class Agent {
 public:
  Agent(const Job& job, const Descriptor& head) : job_(job), head_(head), notes_(head.get()) {}

  // Returns what the head has still to be sent.
  std::string run() {
    try {
      start_ranks();
      while (!ranks_.empty() && head_is_there_) serve();
    } catch (const std::exception& error) {
      const auto* cannot_run = dynamic_cast<const CannotRun*>(&error);
      tell({.kind = Note::Kind::cannot_start,
            .number = cannot_run ? cannot_run->status : 1,
            .text = error.what()});
      is_ending_ = true;
    }
    // After a good run, what a rank left in the background is the user's business.
    if (is_ending_ || !head_is_there_) kill_descendants();
    for (std::size_t stream = 0; stream < outputs_.size(); ++stream)
      forward(stream, outputs_[stream].drain());
    return unsent_ + lines_.release(never);
  }

 private:
  void start_ranks() {
    const std::string program = find_program(job_.command.front());
    make_room_for_descriptors(job_.rank_count);
    Environment common;
    for (char** entry = environ; *entry != nullptr; ++entry) set_entry(common, *entry);
    put_troupe_under(program, job_.has_mpich_abi, common);

    const std::vector<CpuSet> shares =
        place_ranks(topology_.cores(allowed_cpus()), cpu_quota(), job_.rank_count);
    const Descriptor no_input(
        check_system_call(open("/dev/null", O_RDONLY | O_CLOEXEC), "open /dev/null"));
    Pipe input;
    for (int rank = 0; const CpuSet& cpus : shares) {
      Environment environment = common;
      for (const std::string& entry : server_.admit(rank)) set_entry(environment, entry);
      std::array<Pipe, 2> pipes;
      const std::array streams{(rank == 0 ? input.reader : no_input).get(), pipes[0].writer.get(),
                               pipes[1].writer.get()};
      ranks_[spawn(program, job_.command, environment, cpus, streams)] = rank;
      for (Pipe& pipe : pipes) {
        make_non_blocking(pipe.reader);
        outputs_.emplace_back(std::move(pipe.reader), rank == 0);
      }
      ++rank;
    }
    input_ = std::move(input.writer);
    make_non_blocking(input_);
    tell({.kind = Note::Kind::wants_input});
  }

  // Waits for something to happen, and deals with it.
  void serve() {
    enum : std::uint8_t { head, input, server, children, first_output };
    const bool reads_output = unsent_.size() < most_unsent_bytes;
    std::vector<pollfd> ready{
        {head_.get(), static_cast<short>(POLLIN | (unsent_.empty() ? 0 : POLLOUT))},
        {unwritten_input_.empty() ? -1 : input_.get(), POLLOUT},
        {server_.descriptor(), POLLIN},
        {children_.get(), POLLIN}};
    Clock::time_point deadline =
        std::min(lines_.deadline(), plans_.empty() ? never : plans_.begin()->first);
    for (const LineReader& output : std::span(outputs_).first(reads_output ? outputs_.size() : 0)) {
      ready.push_back({output.descriptor(), POLLIN});
      deadline = std::min(deadline, output.deadline());
    }
    const auto wait = std::chrono::ceil<std::chrono::milliseconds>(deadline - Clock::now());
    poll(ready.data(), ready.size(),
         deadline == never ? -1 : static_cast<int>(std::max(wait, 0ms).count()));

    const Clock::time_point now = Clock::now();
    for (std::size_t stream = 0; first_output + stream < ready.size(); ++stream) {
      const bool has_more = ready[first_output + stream].revents != 0;
      LineReader& output = outputs_[stream];
      if (has_more) forward(stream, output.read());
      // A line that waited for us, and not for its rank, is not late.
      if (output.deadline() < now && (!has_more || unsent_.empty()))
        forward(stream, output.drain());
    }
    if (ready[server].revents != 0) hear_server();
    if (ready[children].revents != 0) reap();
    if (ready[input].revents != 0) write_input();
    if ((ready[head].revents & POLLOUT) != 0) head_is_there_ &= write_some(head_, unsent_);
    if ((ready[head].revents & ~POLLOUT) != 0) hear_head();
    unsent_ += lines_.release(now);
    while (!plans_.empty() && plans_.begin()->first <= now)
      plans_.extract(plans_.begin()).mapped()();
  }

  // We judge the job too, because the head may be stuck behind a reader that has stalled.
  void tell(const Note& note) {
    if (referee_.hear(note)) {
      unsent_ += lines_.release(never);
      stop_ranks();
    }
    unsent_ += lines_.pass(note, Clock::now());
  }

  // Each rank has two streams: standard output, then standard error.
  void forward(std::size_t stream, std::string text) {
    if (text.empty()) return;
    tell({Note::Kind::output, static_cast<int>(stream / 2),
          stream % 2 == 0 ? STDOUT_FILENO : STDERR_FILENO, std::move(text)});
  }

  // So that what a rank wrote comes before the news of its end.
  void drain_output_of(int rank) {
    const std::size_t first = 2 * static_cast<std::size_t>(rank);
    for (const std::size_t stream : {first, first + 1}) forward(stream, outputs_[stream].drain());
  }

  void write_input() {
    if (!write_some(input_, unwritten_input_)) {
      unwritten_input_.clear();
    } else if (unwritten_input_.empty()) {
      tell({.kind = Note::Kind::wants_input});
    }
  }

  void hear_head() {
    head_is_there_ &= notes_.read();
    while (std::optional<Note> note = notes_.next()) {
      if (note->kind == Note::Kind::input) {
        unwritten_input_ = std::move(note->text);
        if (unwritten_input_.empty()) input_ = {};
      } else if (note->kind == Note::Kind::pause) {
        signal_ranks(note->number != 0 ? SIGSTOP : SIGCONT);
      } else if (note->kind == Note::Kind::interrupt) {
        plan_end(Clock::now(), note->number, time_to_die_after_interrupt);
      } else {
        stop_ranks();
      }
    }
  }

  void stop_ranks() {
    plan_end(Clock::now() + time_for_last_words, SIGTERM, time_to_die_after_failure);
  }

  void plan_end(Clock::time_point when, int signal, Clock::duration time_to_die) {
    is_ending_ = true;
    plans_.emplace(when, [this, signal] { signal_ranks(signal); });
    plans_.emplace(when + time_to_die, [this] { signal_ranks(SIGKILL); });
  }

  void signal_ranks(int signal) {
    if (signal == SIGKILL || signal == SIGSTOP) {
      for (const auto& rank : ranks_) kill(rank.first, signal);
    } else {
      kill(0, signal);  // Our process group: the ranks, their children, and we who block it.
    }
  }

  void hear_server() {
    using enum pmix::Server::Event::Kind;
    for (const pmix::Server::Event& event : server_.take_events()) {
      if (event.kind == aborted) {
        drain_output_of(event.rank);
        tell({Note::Kind::aborted, event.rank, event.code,
              fmt::format("rank {} on {} {}", event.rank, host_name(), event.reason)});
      } else if (event.kind == disconnected) {
        plans_.emplace(Clock::now() + time_to_be_reaped, [this, rank = event.rank] {
          tell({Note::Kind::vanished, rank, 0, host_name()});
        });
      } else {
        tell({event.kind == connected ? Note::Kind::connected : Note::Kind::finalized, event.rank});
      }
    }
  }

  void reap() {
    signalfd_siginfo signal{};
    while (read(children_.get(), &signal, sizeof signal) > 0) {
    }
    int status = 0;
    for (pid_t child = 0; (child = waitpid(-1, &status, WNOHANG)) > 0;) {
      const auto rank = ranks_.extract(child);
      if (!rank) continue;
      hear_server();  // Whether it finalized or aborted comes first.
      drain_output_of(rank.mapped());
      tell({Note::Kind::exited, rank.mapped(), status, host_name()});
      is_ending_ |= status != 0;
    }
  }

  const Job& job_;
  const Descriptor& head_;
  NoteReader notes_;
  std::string unsent_;
  LineKeeper lines_;
  Referee referee_{job_.rank_count};
  bool head_is_there_ = true;

  Descriptor children_ = watch_children();
  const Topology& topology_ = *new Topology(Topology::discover());
  pmix::Server& server_ = *new pmix::Server(job_.rank_count, topology_);
  std::map<pid_t, int> ranks_;  // Those still running.
  std::vector<LineReader> outputs_;
  Descriptor input_;
  std::string unwritten_input_;
  std::multimap<Clock::time_point, std::function<void()>> plans_;
  bool is_ending_ = false;
};

}  // namespace

void run_agent(const Job& job, const Descriptor& head) {
  // In a session of our own, we outlive whatever kills the head's process group.
  setsid();
  adopt_orphans();
  make_non_blocking(head);
  std::string last_notes;
  try {
    last_notes = Agent(job, head).run();
  } catch (const std::exception& error) {
    last_notes = Note{.kind = Note::Kind::cannot_start, .number = 1, .text = error.what()}.encode();
  }
  write_all(head.get(), last_notes);
}

}  // namespace troupe::launcher
