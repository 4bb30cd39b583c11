#include "launcher/running_job.h"

#include <fmt/format.h>

#include <algorithm>
#include <csignal>
#include <numeric>

#include "base/archive.h"
#include "base/error.h"
#include "base/settings.h"
#include "launcher/agent_start.h"

namespace troupe::launcher {
namespace {

using namespace std::chrono_literals;

constexpr auto time_to_reach_hosts = 25s;
constexpr auto time_to_end_ranks = 3s;
// srun needs time to tell Slurm that its step is over.
constexpr auto time_for_agents_to_exit = 2s;
// Silence is measured in heartbeats and not seconds, because mpirun may itself have been stopped.
constexpr int heartbeats_in_silence_limit = 6;
constexpr auto longest_tcp_retry = 120s;

// TCP doubles its wait before each retry, so after an outage a link can stay silent for as long
// again. The extra second is for the first wait, and the extra heartbeat for the answer.
std::int64_t heartbeats_to_outlast(std::chrono::seconds outage) {
  const std::chrono::seconds silence = outage + std::min(outage, longest_tcp_retry) + 1s;
  return heartbeats_in_silence_limit * silence / outage + 2;
}

}  // namespace

RunningJob::RunningJob(int number, Options options, Listener& listener, OutputForwarder& output,
                       RayBroker* broker)
    : number_(number),
      options_(std::move(options)),
      listener_(listener),
      output_(output),
      silence_limit_(read_settings(environ).silence_limit) {
  if (broker != nullptr) {
    ray_.emplace(*broker, number, options_);
  } else {
    links_ = start_agents(assign_ranks(options_.mapping, {}).nodes, options_.job.is_spawned);
    agent_deadline_ = Clock::now() + time_to_reach_hosts;
  }
  for (const std::string& warning : options_.warnings) output_.say(warning);
}

std::string RunningJob::prefix() const {
  if (!options_.job.is_spawned) return "";
  return fmt::format("job {} (\"{}\"): ", number_,
                     printable(options_.job.programs.front().command.front()));
}

std::string RunningJob::output_tail() const {
  const std::optional<int> rank = monitor_.result().rank;
  return rank ? output_tails_.of(*rank) : "";
}

void RunningJob::add_load(Slots::Load& load) const {
  if (!has_started() && !is_ending_) {
    const Assignment planned = assign_ranks(options_.mapping, capacities_);
    for (const RankLocation& each : planned.locations)
      ++load[planned.nodes[static_cast<std::size_t>(each.node)]];
  }
  for (int rank = 0; const RankLocation& each : options_.job.locations) {
    if (monitor_.is_live(rank++)) ++load[links_[static_cast<std::size_t>(each.node)].host];
  }
}

std::vector<int> RunningJob::lost_slots() const {
  const std::vector<RankLocation>& locations = options_.job.locations;
  std::vector<int> ranks(locations.size());
  std::iota(ranks.begin(), ranks.end(), 0);
  std::ranges::sort(ranks, {}, [&](int rank) {
    return std::pair(locations[static_cast<std::size_t>(rank)].node, rank);
  });
  std::vector<int> lost;
  for (int slot = 0; const int rank : ranks) {
    if (monitor_.is_lost(rank)) lost.push_back(slot);
    ++slot;
  }
  return lost;
}

void RunningJob::add_events(std::vector<pollfd>& events) {
  events.push_back({ray_ ? ray_->descriptor() : -1, POLLIN});
  first_event_ = events.size();
  polled_link_count_ = links_.size();
  for (const Link& link : links_) {
    const auto own = link.channel ? link.channel->events() : Channel::Events{{{-1}, {-1}}};
    events.insert(events.end(), own.begin(), own.end());
  }
}

Clock::time_point RunningJob::deadline() const {
  if (is_ending_ && !is_reaping_ && !has_channels()) return {};
  return std::min({agent_deadline_, attach_deadline_, next_heartbeat_,
                   status_query_ ? status_query_->deadline() : never});
}

void RunningJob::serve(std::span<const pollfd> events) {
  // First, and whatever poll says: the broker explains a lost node before it closes the channel.
  if (ray_) listen_to_broker();
  const std::size_t count = std::exchange(polled_link_count_, 0);
  for (std::size_t node = 0; node < count; ++node) {
    if (links_[node].channel) listen_to(node, &events[first_event_ + 2 * node]);
  }
  const Clock::time_point now = Clock::now();
  if (now >= agent_deadline_) is_reaping_ ? kill_agents(false) : give_up();
  if (now >= attach_deadline_) {
    attach_deadline_ = never;
    fail(1, describe_late_children(options_.time_to_attach));
  }
  if (now >= next_heartbeat_) send_heartbeats();
  if (status_query_ && now >= status_query_->deadline()) end_status_query();
  advance();
}

bool RunningJob::has_channels() const {
  return std::ranges::any_of(links_, [](const Link& link) { return link.channel.has_value(); });
}

void RunningJob::advance() {
  if (!has_started() && !is_ending_ && (!ray_ || ray_->has_all_nodes())) {
    // No rank starts unless every host can be reached.
    if (agent_deadline_ == never) agent_deadline_ = Clock::now() + time_to_reach_hosts;
    try {
      if (capacities_.size() >= links_.size()) start();
    } catch (const Error& error) {
      fail(1, error.what());
    }
  }
  if (is_reaping_ || has_channels() || (!has_started() && !is_ending_)) return;
  is_reaping_ = true;
  wants_input_ = false;
  next_heartbeat_ = never;
  status_query_.reset();
  ray_.reset();
  kill_agents(true);
  agent_deadline_ = Clock::now() + time_for_agents_to_exit;
}

void RunningJob::start() {
  Job& job = options_.job;
  agent_deadline_ = never;
  Assignment assignment =
      ray_ ? ray_->assign_ranks(options_.mapping) : assign_ranks(options_.mapping, capacities_);
  job.universe = ray_ ? ray_->universe() : listener_.on_start(*this, capacities_);
  job.universe.spans_hosts |= assignment.nodes != std::vector<std::string>{"localhost"};
  job.locations = assignment.locations;
  monitor_.expect_ranks(job.locations.size(), job.is_spawned);
  if (job.is_tolerant && !job.is_spawned) monitor_.tolerate_losses();
  if (silence_limit_.count() > 0) next_heartbeat_ = Clock::now();
  if (options_.time_to_attach.count() > 0)
    attach_deadline_ = Clock::now() + options_.time_to_attach;
  // From here on a link's position is its node's number, and those with no ranks come last.
  const auto node_of = [&](const Link& link) {
    return std::ranges::find(assignment.nodes, link.host) - assignment.nodes.begin();
  };
  std::ranges::sort(links_, {}, node_of);
  const auto node_count = static_cast<int>(assignment.nodes.size());
  relay_.emplace(std::move(assignment.locations), node_count,
                 [this](int node, const AgentMessage& message) { send(node, message); });
  for (int node = 0; Link & link : links_) {
    if (node == node_count) {
      link.channel.reset();
      continue;
    }
    link.send(
        {AgentMessage::Kind::start, 0, node, to_bytes(ray_ ? ray_->job_for(node, job) : job)});
    ++node;
  }
}

void RunningJob::note_attached() {
  attach_deadline_ = never;
  if (options_.job.is_tolerant) monitor_.tolerate_losses();
}

void RunningJob::note_exit(pid_t process, int status) {
  const auto link = std::ranges::find(links_, process, &Link::process);
  if (link == links_.end()) return;
  link->has_exited = true;
  have_agents_ended_well_ &= status == 0;
}

bool RunningJob::is_over() const {
  return is_reaping_ && std::ranges::all_of(links_, [](const Link& link) {
           return !link.process || link.has_exited;
         });
}

void RunningJob::kill_agents(bool only_silent_ones) {
  agent_deadline_ = never;
  for (const Link& link : links_) {
    if (link.process && !link.has_exited && !(only_silent_ones && link.has_greeted))
      kill(*link.process, SIGKILL);
  }
}

void RunningJob::send(int node, const AgentMessage& message) {
  links_.at(static_cast<std::size_t>(node)).send(message);
}

void RunningJob::send_to_all(const AgentMessage& message) {
  for (Link& link : links_) link.send(message);
}

void RunningJob::start_status_query() {
  if (status_query_ || is_reaping_) return;
  const auto agent_count =
      has_started()
          ? std::ranges::count_if(links_, [](const Link& link) { return link.channel.has_value(); })
          : 0;
  status_query_.emplace(agent_count);
  if (agent_count == 0) return end_status_query();
  send_to_all({AgentMessage::Kind::status});
}

void RunningJob::end_status_query() {
  output_.say(prefix() +
              status_query_->report(monitor_, static_cast<int>(options_.job.locations.size())));
  status_query_.reset();
}

void RunningJob::send_heartbeats() {
  next_heartbeat_ =
      Clock::now() + std::chrono::milliseconds(silence_limit_) / heartbeats_in_silence_limit;
  for (std::size_t node = 0; node < links_.size(); ++node) {
    Link& link = links_[node];
    if (!link.channel || link.means.empty() || ray_) continue;  // Ray watches its own nodes.
    link.send({AgentMessage::Kind::heartbeat});
    if (++link.missed_heartbeats > heartbeats_to_outlast(silence_limit_))
      lose_node(node,
                fmt::format("{} has gone silent for over the {} s that TROUPE_SILENCE_LIMIT allows",
                            link.name(), silence_limit_.count()));
  }
}

void RunningJob::lose_node(std::size_t node, const std::string& reason) {
  Link& link = links_[node];
  link.channel.reset();
  if (!link.means.empty() && !is_ending_) listener_.on_host_lost(link.host);
  if (!has_started() || !options_.job.is_tolerant) return fail(1, reason);
  for (int rank = 0; const RankLocation& location : options_.job.locations) {
    if (std::cmp_equal(location.node, node))
      announce(monitor_.lose(rank, 1, fmt::format("rank {} is lost, as {}", rank, reason)));
    ++rank;
  }
}

void RunningJob::listen_to(std::size_t node, const pollfd* events) {
  Link& link = links_[node];
  try {
    const bool is_open = link.channel->transfer(events);
    while (std::optional<AgentMessage> message = link.next()) handle(node, *message);
    if (!is_open && link.channel) lose_node(node, link.describe_loss());
  } catch (const std::exception& error) {
    link.channel.reset();
    fail(1, fmt::format("cannot understand the agent on {}: {}", link.name(), error.what()));
  }
}

void RunningJob::listen_to_broker() try {
  std::optional<std::string> failure = ray_->listen(links_);
  if (!failure) return;
  // The node's channel closes next, and its ranks are then lost one by one.
  if (has_started() && options_.job.is_tolerant) return output_.say(prefix() + *failure);
  fail(1, std::move(*failure));
} catch (const Error& error) {
  fail(1, error.what());
}

void RunningJob::handle(std::size_t node, AgentMessage& message) {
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
    case AgentMessage::Kind::wants_input:
      wants_input_ = true;
      if (options_.job.is_spawned) give_input("");
      return;
    case output:
      link.untaken_bytes += message.text.size();
      if (options_.job.is_on_ray) output_tails_.add(message);
      return output_.show(number_, std::move(message));
    case remark:
      return output_.say(message.text);
    case fence:
    case wants_data:
    case data:
      return relay_.value().handle(static_cast<int>(node), message);
    case request:
    case withdrawal:
      return listener_.on_request(*this, static_cast<int>(node), message);
    case finished:
      return link.channel.reset();
    default:
      return announce(monitor_.handle(message));
  }
}

void RunningJob::give_input(std::string text) {
  wants_input_ = false;
  send(0, {.kind = AgentMessage::Kind::input, .text = std::move(text)});
}

void RunningJob::pause(bool is_paused) {
  for (Link& link : links_) {
    if (!link.channel || !has_started()) continue;
    link.send({.kind = AgentMessage::Kind::pause, .number = is_paused});
    link.channel->flush();
  }
}

void RunningJob::acknowledge_output() {
  for (Link& link : links_) {
    if (const auto bytes = static_cast<int>(std::exchange(link.untaken_bytes, 0)); bytes > 0)
      link.send({.kind = AgentMessage::Kind::taken, .number = bytes});
  }
}

void RunningJob::fail(int status, std::string reason) {
  announce(monitor_.end_job(status, std::move(reason)));
}

void RunningJob::announce(const std::optional<std::string>& failure) {
  for (const AgentMessage& loss : monitor_.take_losses()) {
    if (loss.number != 0) output_.say(prefix() + loss.text + "; the job goes on without it");
    send_to_all(loss);
  }
  if (!failure) return;
  end({AgentMessage::Kind::stop});
  listener_.on_failure(*this);
}

void RunningJob::end(const AgentMessage& order) {
  if (is_reaping_ || (is_ending_ && order.kind == AgentMessage::Kind::stop)) return;
  monitor_.end_job(0, "");
  is_ending_ = true;
  agent_deadline_ = Clock::now() + time_to_end_ranks;
  for (Link& link : links_) {
    link.send(order);
    if (!has_started()) link.channel.reset();  // It has no ranks yet.
  }
  if (!has_started()) ray_.reset();
}

// An agent that still lives sees its channel close, and kills its ranks.
void RunningJob::give_up() {
  std::vector<std::string> silent;
  for (Link& link : links_) {
    if (link.channel && (has_started() || !capacities_.contains(link.host))) {
      silent.push_back(link.name());
      listener_.on_host_lost(link.host);
    }
    link.channel.reset();
  }
  agent_deadline_ = never;
  if (silent.empty()) return;
  if (is_ending_)
    return output_.say(
        fmt::format("{} did not answer when told to end the ranks", fmt::join(silent, ", ")));
  fail(1, fmt::format("cannot reach {}: there was no answer within {} s", fmt::join(silent, ", "),
                      time_to_reach_hosts.count()));
}

}  // namespace troupe::launcher
