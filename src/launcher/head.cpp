#include "launcher/head.h"

#include <fmt/format.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <cstring>

#include "base/exit_status.h"
#include "launcher/job_tree.h"
#include "launcher/processes.h"

namespace troupe::launcher {
namespace {

using namespace std::chrono_literals;

constexpr auto foreground_check_interval = 200ms;
// After a signal, output that is stuck must not keep mpirun from exiting.
constexpr auto time_for_output_after_signal = 2s;
// Past this, the agents are not told that their output has been taken, and soon send no more.
constexpr std::size_t most_unwritten_bytes = 256 << 10;
constexpr int timed_out_status = 124;  // As timeout(1) gives.

// A job in the background must leave the terminal's input to the shell.
bool is_in_foreground() {
  const pid_t owner = tcgetpgrp(STDIN_FILENO);
  return owner < 0 || owner == getpgrp();
}

class Head {
 public:
  explicit Head(Options options)
      : options_(std::move(options)),
        output_(*new OutputForwarder(options_.tag)),
        jobs_(options_, output_) {}

  int run() {
    while (!jobs_.empty() || awaits_requests_) serve();
    time_limit_ = never;
    output_.release(never);
    if (signal_ != 0) output_deadline_ = Clock::now() + time_for_output_after_signal;
    jobs_.clean_up();
    while (output_.unwritten_bytes() > 0 && Clock::now() < output_deadline_) serve();
    check_output();
    return signal_ != 0 ? exit_status_for_signal(signal_) : jobs_.result().status;
  }

 private:
  // Waits for something to happen, and deals with it.
  void serve() {
    enum : std::uint8_t { input, signals, children, output_thread };
    const RunningJob* reader = jobs_.first_job();
    const bool wants_input = reader != nullptr && reader->wants_input();
    const bool reads_input = is_serving_ || (wants_input && is_in_foreground());
    std::vector<pollfd> ready{{reads_input ? STDIN_FILENO : -1, POLLIN},
                              {signals_.get(), POLLIN},
                              {children_.get(), POLLIN},
                              {output_.doorbell().descriptor(), POLLIN}};
    jobs_.add_events(ready);
    const Clock::time_point next_check =
        wants_input && !reads_input ? Clock::now() + foreground_check_interval : never;
    poll_until(ready, std::min({next_check, time_limit_, output_deadline_, jobs_.deadline(),
                                output_.deadline()}));

    if (ready[input].revents != 0) is_serving_ ? hear_served_process() : forward_input();
    if (ready[signals].revents != 0) handle_signal(take_signal(signals_));
    if (ready[children].revents != 0 && take_signal(children_) != 0) jobs_.reap_children();
    if (ready[output_thread].revents != 0) output_.doorbell().silence();
    jobs_.serve(ready);
    const Clock::time_point now = Clock::now();
    output_.release(now);
    check_output();
    if (now >= time_limit_) {
      time_limit_ = never;
      has_timed_out_ = true;
      start_status_queries();
    }
    if (has_timed_out_) end_once_status_is_known();
  }

  void start_status_queries() {
    jobs_.for_each([](RunningJob& job) { job.start_status_query(); });
  }

  void end_once_status_is_known() {
    bool is_known = true;
    jobs_.for_each([&](const RunningJob& job) { is_known &= !job.is_querying_status(); });
    if (!is_known) return;
    has_timed_out_ = false;
    jobs_.fail(timed_out_status,
               fmt::format("the job has run for the {} s that {} allows",
                           options_.time_limit->count(), options_.time_limit_source));
  }

  void hear_served_process() {
    awaits_requests_ = false;
    if (char byte = 0; read(STDIN_FILENO, &byte, 1) > 0) return;
    is_serving_ = false;
    jobs_.fail(1, "");
  }

  void forward_input() {
    std::array<char, 65536> chunk;
    const ssize_t count = read(STDIN_FILENO, chunk.data(), chunk.size());
    if (count < 0 && (errno == EAGAIN || errno == EINTR || !is_in_foreground())) return;
    jobs_.first_job()->give_input(
        {chunk.data(), static_cast<std::size_t>(std::max<ssize_t>(count, 0))});
  }

  void handle_signal(int signal) {
    if (signal == SIGTSTP) return pause();
    if (signal == SIGUSR1) return start_status_queries();
    if (signal == SIGUSR2) {
      return jobs_.for_each([&](RunningJob& job) {
        job.send_to_all({.kind = AgentMessage::Kind::signal, .number = signal});
      });
    }
    // If we are asked twice we leave, and the agents then kill at once.
    if (signal_ != 0) _exit(exit_status_for_signal(signal_));
    signal_ = signal;
    awaits_requests_ = false;
    if (jobs_.empty()) output_deadline_ = Clock::now() + time_for_output_after_signal;
    jobs_.interrupt(signal);
  }

  void pause() {
    jobs_.for_each([](RunningJob& job) { job.pause(true); });
    raise(SIGSTOP);
    jobs_.for_each([](RunningJob& job) { job.pause(false); });
  }

  void check_output() {
    if (const int error = output_.error_number(); error == EPIPE) {
      jobs_.fail(exit_status_for_signal(SIGPIPE), "");  // Quietly, like any program in a pipeline.
    } else if (error != 0) {
      jobs_.fail(1, fmt::format("cannot write the job's output: {}", std::strerror(error)));
    }
    if (output_.unwritten_bytes() <= most_unwritten_bytes)
      jobs_.for_each([](RunningJob& job) { job.acknowledge_output(); });
  }

  Options options_;
  OutputForwarder& output_;
  Descriptor signals_ = watch_signals(interrupting_signals());
  Descriptor children_ = watch_children();
  Clock::time_point time_limit_ = options_.time_limit ? Clock::now() + *options_.time_limit : never;
  JobTree jobs_;
  // Standard input is the socket of a process that has started us to serve it.
  bool is_serving_ = options_.served_slots.has_value();
  bool awaits_requests_ = is_serving_;
  int signal_ = 0;
  bool has_timed_out_ = false;
  Clock::time_point output_deadline_ = never;
};

}  // namespace

sigset_t interrupting_signals() {
  sigset_t signals;
  sigemptyset(&signals);
  for (const int signal : {SIGINT, SIGTERM, SIGQUIT, SIGTSTP, SIGUSR1, SIGUSR2})
    sigaddset(&signals, signal);
  struct sigaction hangup{};
  sigaction(SIGHUP, nullptr, &hangup);
  if (hangup.sa_handler != SIG_IGN) sigaddset(&signals, SIGHUP);  // Respect nohup.
  return signals;
}

int run_head(Options options) { return Head(std::move(options)).run(); }

}  // namespace troupe::launcher
