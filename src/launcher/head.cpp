#include "launcher/head.h"

#include <fmt/format.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <cstring>

#include "base/archive.h"
#include "base/error.h"
#include "base/exit_status.h"
#include "base/settings.h"
#include "launcher/agent_start.h"
#include "launcher/job_monitor.h"
#include "launcher/output_tails.h"
#include "launcher/pmix_relay.h"
#include "launcher/processes.h"
#include "launcher/ray_broker.h"
#include "launcher/status_query.h"

namespace troupe::launcher {
namespace {

using namespace std::chrono_literals;

constexpr auto time_to_reach_hosts = 25s;
constexpr auto time_to_end_ranks = 3s;
constexpr auto time_for_children_to_exit = 2s;
constexpr auto foreground_check_interval = 200ms;
// Past this, the agents are not told that their output has been taken, and soon send no more.
constexpr std::size_t most_unwritten_bytes = 256 << 10;
// Silence is measured in heartbeats and not seconds, because mpirun may itself have been stopped.
constexpr int heartbeats_in_silence_limit = 6;
constexpr auto longest_tcp_retry = 120s;
constexpr int timed_out_status = 124;  // As timeout(1) gives.

// TCP doubles its wait before each retry, so after an outage a link can stay silent for as long
// again. The extra second is for the first wait, and the extra heartbeat for the answer.
std::int64_t heartbeats_to_outlast(std::chrono::seconds outage) {
  const std::chrono::seconds silence = outage + std::min(outage, longest_tcp_retry) + 1s;
  return heartbeats_in_silence_limit * silence / outage + 2;
}

// A job in the background must leave the terminal's input to the shell.
bool is_in_foreground() {
  const pid_t owner = tcgetpgrp(STDIN_FILENO);
  return owner < 0 || owner == getpgrp();
}

class Head {
 public:
  explicit Head(Options options)
      : options_(std::move(options)), output_(*new OutputForwarder(options_.tag)) {}

  int run() {
    if (options_.time_limit) time_limit_ = Clock::now() + *options_.time_limit;
    if (options_.job.is_on_ray) {
      ray_.emplace(options_);
    } else {
      links_ = start_agents(assign_ranks(options_.mapping, {}).nodes);
    }
    for (const std::string& warning : options_.warnings) output_.say(warning);
    while (ray_ && !ray_->has_all_nodes() && !is_ending_) serve();

    // No rank starts unless every host can be reached.
    if (!is_ending_) agent_deadline_ = Clock::now() + time_to_reach_hosts;
    while (capacities_.size() < links_.size() && !is_ending_) serve();
    if (!is_ending_) start_job();
    while (std::ranges::any_of(links_, [](const Link& link) { return link.channel.has_value(); }))
      serve();

    clean_up();
    if (signal_ == 0) agent_deadline_ = never;
    output_.release(never);
    while (output_.unwritten_bytes() > 0) serve();
    check_output();
    return signal_ != 0 ? exit_status_for_signal(signal_) : monitor_.result().status;
  }

 private:
  void start_job() {
    agent_deadline_ = never;
    Assignment assignment =
        ray_ ? ray_->assign_ranks(options_.mapping) : assign_ranks(options_.mapping, capacities_);
    monitor_.expect_ranks(assignment.locations.size(), options_.job.is_tolerant);
    if (silence_limit_.count() > 0) next_heartbeat_ = Clock::now();
    options_.job.locations = assignment.locations;
    // From here on a link's position is its node's number, and those with no ranks come last.
    const auto node_of = [&](const Link& link) {
      return std::ranges::find(assignment.nodes, link.host) - assignment.nodes.begin();
    };
    std::ranges::sort(links_, {}, node_of);
    const auto node_count = static_cast<int>(assignment.nodes.size());
    relay_.emplace(std::move(assignment.locations), node_count,
                   [this](int node, const AgentMessage& message) {
                     links_[static_cast<std::size_t>(node)].send(message);
                   });
    for (int node = 0; Link & link : links_) {
      if (node == node_count) {
        link.channel.reset();
        continue;
      }
      link.send({AgentMessage::Kind::start, 0, node,
                 to_bytes(ray_ ? ray_->job_for(node, options_.job) : options_.job)});
      ++node;
    }
  }

  // Waits for something to happen, and deals with it.
  void serve() {
    enum : std::uint8_t { input, signals, output_thread, broker, first_link };
    const bool reads_input = wants_input_ && is_in_foreground();
    std::vector<pollfd> ready{{reads_input ? STDIN_FILENO : -1, POLLIN},
                              {signals_.get(), POLLIN},
                              {output_.doorbell().descriptor(), POLLIN},
                              {ray_ ? ray_->descriptor() : -1, POLLIN}};
    for (const Link& link : links_) {
      const auto events = link.channel ? link.channel->events() : Channel::Events{{{-1}, {-1}}};
      ready.insert(ready.end(), events.begin(), events.end());
    }
    const Clock::time_point next_check =
        wants_input_ && !reads_input ? Clock::now() + foreground_check_interval : never;
    poll_until(ready,
               std::min({next_check, agent_deadline_, time_limit_, next_heartbeat_,
                         status_query_ ? status_query_->deadline() : never, output_.deadline()}));

    // First, and whatever poll says: the broker explains a lost node before it closes the channel.
    if (ray_) poll_broker();
    if (ready[input].revents != 0) forward_input();
    if (ready[signals].revents != 0) handle_signal(take_signal(signals_));
    if (ready[output_thread].revents != 0) output_.doorbell().silence();
    for (std::size_t node = 0; first_link + 2 * node < ready.size(); ++node) {
      if (links_[node].channel) listen_to(node, &ready[first_link + 2 * node]);
    }
    const Clock::time_point now = Clock::now();
    output_.release(now);
    check_output();
    if (now >= agent_deadline_) give_up();
    if (now >= next_heartbeat_) send_heartbeats();
    if (now >= time_limit_) {
      time_limit_ = never;
      has_timed_out_ = true;
      start_status_query();
    }
    if (status_query_ && now >= status_query_->deadline()) end_status_query();
  }

  void start_status_query() {
    if (status_query_) return;
    const auto agent_count =
        relay_ ? std::ranges::count_if(links_,
                                       [](const Link& link) { return link.channel.has_value(); })
               : 0;
    status_query_.emplace(agent_count);
    if (agent_count == 0) return end_status_query();
    for (Link& link : links_) link.send({AgentMessage::Kind::status});
  }

  void end_status_query() {
    output_.say(status_query_->report(monitor_, static_cast<int>(options_.job.locations.size())));
    status_query_.reset();
    if (!has_timed_out_) return;
    end_job(timed_out_status,
            fmt::format("the job has run for the {} s that {} allows", options_.time_limit->count(),
                        options_.time_limit_source));
  }

  void send_heartbeats() {
    next_heartbeat_ =
        Clock::now() + std::chrono::milliseconds(silence_limit_) / heartbeats_in_silence_limit;
    for (std::size_t node = 0; node < links_.size(); ++node) {
      Link& link = links_[node];
      if (!link.channel || link.means.empty() || ray_) continue;  // Ray watches its own nodes.
      link.send({AgentMessage::Kind::heartbeat});
      if (++link.missed_heartbeats > heartbeats_to_outlast(silence_limit_))
        lose_node(node, fmt::format(
                            "{} has gone silent for over the {} s that TROUPE_SILENCE_LIMIT allows",
                            link.name(), silence_limit_.count()));
    }
  }

  void lose_node(std::size_t node, const std::string& reason) {
    links_[node].channel.reset();
    if (!relay_ || !options_.job.is_tolerant) return end_job(1, reason);
    for (int rank = 0; const RankLocation& location : options_.job.locations) {
      if (std::cmp_equal(location.node, node))
        announce(monitor_.lose(rank, 1, fmt::format("rank {} is lost, as {}", rank, reason)));
      ++rank;
    }
  }

  void listen_to(std::size_t node, const pollfd* events) {
    Link& link = links_[node];
    try {
      const bool is_open = link.channel->transfer(events);
      while (std::optional<AgentMessage> message = link.next()) handle(node, *message);
      if (!is_open && link.channel) lose_node(node, link.describe_loss());
    } catch (const std::exception& error) {
      link.channel.reset();
      end_job(1, fmt::format("cannot understand the agent on {}: {}", link.name(), error.what()));
    }
  }

  void poll_broker() {
    if (std::optional<std::string> failure = ray_->listen(links_)) end_job(1, std::move(*failure));
  }

  void handle(std::size_t node, AgentMessage& message) {
    using enum AgentMessage::Kind;
    Link& link = links_[node];
    link.missed_heartbeats = 0;
    switch (message.kind) {
      case heartbeat:
        return;
      case status:
        if (status_query_) status_query_->add(from_bytes<Answers>(message.text).value());
        return;
      case ready:
        capacities_[link.host] = from_bytes<Capacity>(message.text).value();
        if (agent_deadline_ != never && !is_ending_)
          agent_deadline_ = Clock::now() + time_to_reach_hosts;
        return;
      case wants_input:
        wants_input_ = true;
        return;
      case output:
        link.untaken_bytes += message.text.size();
        if (ray_) output_tails_.add(message);
        return output_.show(std::move(message));
      case remark:
        return output_.say(message.text);
      case fence:
      case wants_data:
      case data:
        return relay_.value().handle(static_cast<int>(node), message);
      case finished:
        return link.channel.reset();
      default:
        return announce(monitor_.handle(message));
    }
  }

  void forward_input() {
    std::array<char, 65536> chunk;
    const ssize_t count = read(STDIN_FILENO, chunk.data(), chunk.size());
    if (count < 0 && (errno == EAGAIN || errno == EINTR || !is_in_foreground())) return;
    wants_input_ = false;
    links_.front().send(
        {.kind = AgentMessage::Kind::input,
         .text = {chunk.data(), static_cast<std::size_t>(std::max<ssize_t>(count, 0))}});
  }

  void handle_signal(int signal) {
    if (signal == SIGTSTP) return pause();
    if (signal == SIGUSR1) return start_status_query();
    if (signal == SIGUSR2) {
      for (Link& link : links_) link.send({.kind = AgentMessage::Kind::signal, .number = signal});
      return;
    }
    // If we are asked twice we leave, and the agents then kill at once.
    if (signal_ != 0) _exit(exit_status_for_signal(signal_));
    signal_ = signal;
    end_ranks({.kind = AgentMessage::Kind::interrupt, .number = signal});
  }

  void pause() {
    for (const int is_paused : {1, 0}) {
      for (Link& link : links_) {
        if (!link.channel || !relay_) continue;
        link.send({.kind = AgentMessage::Kind::pause, .number = is_paused});
        link.channel->flush();
      }
      if (is_paused != 0) raise(SIGSTOP);
    }
  }

  void check_output() {
    if (const int error = output_.error_number(); error == EPIPE) {
      end_job(exit_status_for_signal(SIGPIPE), "");  // Quietly, like any program in a pipeline.
    } else if (error != 0) {
      end_job(1, fmt::format("cannot write the job's output: {}", std::strerror(error)));
    }
    if (output_.unwritten_bytes() > most_unwritten_bytes) return;
    for (Link& link : links_) {
      if (const auto bytes = static_cast<int>(std::exchange(link.untaken_bytes, 0)); bytes > 0)
        link.send({.kind = AgentMessage::Kind::taken, .number = bytes});
    }
  }

  void end_job(int status, std::string reason) {
    announce(monitor_.end_job(status, std::move(reason)));
  }

  void announce(const std::optional<std::string>& failure) {
    for (const AgentMessage& loss : monitor_.take_losses()) {
      if (signal_ == 0 && loss.number != 0) output_.say(loss.text + "; the job goes on without it");
      for (Link& link : links_) link.send(loss);
    }
    if (!failure || signal_ != 0) return;
    if (!failure->empty()) output_.say(*failure);
    end_ranks({AgentMessage::Kind::stop});
  }

  void end_ranks(const AgentMessage& order) {
    is_ending_ = true;
    agent_deadline_ = Clock::now() + time_to_end_ranks;
    for (Link& link : links_) {
      link.send(order);
      if (!relay_) link.channel.reset();  // It has no ranks yet.
    }
  }

  // An agent that still lives sees its channel close, and kills its ranks.
  void give_up() {
    std::vector<std::string> silent;
    for (Link& link : links_) {
      if (link.channel && (relay_ || !capacities_.contains(link.host)))
        silent.push_back(link.name());
      link.channel.reset();
    }
    if (silent.empty() && signal_ != 0) _exit(exit_status_for_signal(signal_));  // Output is stuck.
    agent_deadline_ = signal_ != 0 ? Clock::now() + time_to_end_ranks : never;
    if (silent.empty()) return;
    if (is_ending_)
      return output_.say(
          fmt::format("{} did not answer when told to end the ranks", fmt::join(silent, ", ")));
    end_job(1, fmt::format("cannot reach {}: there was no answer within {} s",
                           fmt::join(silent, ", "), time_to_reach_hosts.count()));
  }

  // Waits for the agents' processes, since srun needs time to tell Slurm that its step is over.
  void clean_up() {
    wants_input_ = false;
    time_limit_ = next_heartbeat_ = never;
    status_query_.reset();
    const Clock::time_point deadline = Clock::now() + time_for_children_to_exit;
    bool are_all_well = true;
    for (const Link& link : links_) {
      if (link.process)
        are_all_well &=
            wait_for_exit(*link.process, link.has_greeted ? deadline : Clock::now()) == 0;
    }
    if (!are_all_well) kill_descendants();
    const JobResult& result = monitor_.result();
    if (ray_) ray_->dismiss(result, result.rank ? output_tails_.of(*result.rank) : "");
  }

  Options options_;
  OutputForwarder& output_;
  Descriptor signals_ = watch_signals(interrupting_signals());
  std::optional<RayBroker> ray_;
  std::vector<Link> links_;
  std::map<std::string, Capacity> capacities_;
  std::optional<PmixRelay> relay_;  // Once the job has started.
  JobMonitor monitor_;
  OutputTails output_tails_;
  bool wants_input_ = false;
  bool is_ending_ = false;
  int signal_ = 0;
  Clock::time_point agent_deadline_ = never;  // When to stop waiting for the agents.
  Clock::time_point time_limit_ = never;
  bool has_timed_out_ = false;
  std::optional<StatusQuery> status_query_;
  const std::chrono::seconds silence_limit_{read_settings(environ).silence_limit};
  Clock::time_point next_heartbeat_ = never;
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
