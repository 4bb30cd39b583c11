// The head's side of one job: the one on the command line, or the children of one spawn. Each job
// has agents of its own, so that it can be ended, and its memory freed, with no effect on another.
#pragma once

#include <span>

#include "launcher/job_monitor.h"
#include "launcher/output_tails.h"
#include "launcher/pmix_relay.h"
#include "launcher/ray_reservation.h"
#include "launcher/slots.h"
#include "launcher/status_query.h"

namespace troupe::launcher {

class RunningJob {
 public:
  using Capacities = std::map<std::string, Capacity>;

  class Listener {
   public:
    // Its agents have answered, and its ranks are about to start. Not on Ray.
    virtual Universe on_start(const RunningJob& job, const Capacities& capacities) = 0;
    // A `request` or a `withdrawal`.
    virtual void on_request(RunningJob& job, int node, const AgentMessage& message) = 0;
    // Its ranks are being ended. The listener tells the user.
    virtual void on_failure(RunningJob& job) = 0;
    virtual void on_host_lost(const std::string& host) = 0;

   protected:
    ~Listener() = default;
  };

  // Jobs are numbered from 1. The broker is null except on Ray. Throws if an agent cannot start.
  RunningJob(int number, Options options, Listener& listener, OutputForwarder& output,
             RayBroker* broker);

  int number() const { return number_; }
  const Options& options() const { return options_; }
  const JobMonitor& monitor() const { return monitor_; }
  // Such as `job 2 ("./child"): `, or nothing for the job on the command line.
  std::string prefix() const;
  std::string output_tail() const;
  void add_load(Slots::Load& load) const;
  // Slots are counted through the nodes in order.
  std::vector<int> lost_slots() const;
  std::size_t agent_count() const { return links_.size(); }

  // Appends what to poll, and remembers where. `serve` is given the whole list afterwards.
  void add_events(std::vector<pollfd>& events);
  Clock::time_point deadline() const;
  void serve(std::span<const pollfd> events);
  // For any child of the head that has been reaped.
  void note_exit(pid_t process, int status);
  // Its agents are gone. If one of them has not ended well, ranks may be left.
  bool is_over() const;
  bool have_agents_ended_well() const { return have_agents_ended_well_; }

  void send(int node, const AgentMessage& message);
  void send_to_all(const AgentMessage& message);
  // Until the first child has attached, a spawned job cannot do without any rank.
  void note_attached();
  void fail(int status, std::string reason);
  // Ends the ranks with a `stop` or an `interrupt`. What becomes of them is then no failure.
  void end(const AgentMessage& order);
  void pause(bool is_paused);
  // Lets the agents send more output.
  void acknowledge_output();

  bool wants_input() const { return wants_input_; }
  void give_input(std::string text);

  void start_status_query();
  bool is_querying_status() const { return status_query_.has_value(); }

 private:
  bool has_started() const { return relay_.has_value(); }
  bool has_channels() const;
  void advance();
  void start();
  void listen_to_broker();
  void listen_to(std::size_t node, const pollfd* events);
  void handle(std::size_t node, AgentMessage& message);
  void end_status_query();
  void send_heartbeats();
  void lose_node(std::size_t node, const std::string& reason);
  void announce(const std::optional<std::string>& failure);
  void give_up();
  void kill_agents(bool only_silent_ones);

  int number_;
  Options options_;
  Listener& listener_;
  OutputForwarder& output_;
  std::optional<RayReservation> ray_;
  std::vector<Link> links_;
  Capacities capacities_;
  std::optional<PmixRelay> relay_;
  JobMonitor monitor_;
  OutputTails output_tails_;
  std::optional<StatusQuery> status_query_;
  std::size_t first_event_ = 0;
  std::size_t polled_link_count_ = 0;
  bool wants_input_ = false;
  bool is_ending_ = false;
  bool is_reaping_ = false;
  bool have_agents_ended_well_ = true;
  Clock::time_point agent_deadline_ = never;  // When to stop waiting for the agents.
  Clock::time_point attach_deadline_ = never;
  std::chrono::seconds silence_limit_;
  Clock::time_point next_heartbeat_ = never;
};

}  // namespace troupe::launcher
