// All of one mpirun's jobs, and which spawned which. It meets their requests, and decides how far
// a failure reaches and what the exit status is.
//
// A job that fails takes its descendants with it. It takes its parent too, unless the rank that
// failed had disconnected from that; or had not yet attached, in which case only the spawn fails.
#pragma once

#include <map>
#include <set>

#include "launcher/name_server.h"
#include "launcher/request_listener.h"
#include "launcher/running_job.h"

namespace troupe::launcher {

class JobTree final : RunningJob::Listener {
 public:
  // Starts the job of these options, if they have one. Throws if it cannot.
  JobTree(Options options, OutputForwarder& output);

  bool empty() const { return jobs_.empty(); }
  void for_each(const auto& visit) {
    for (auto& [number, entry] : jobs_) visit(entry.job);
  }
  // The job on the command line, while that runs.
  RunningJob* first_job();

  // As RunningJob has them.
  void add_events(std::vector<pollfd>& events);
  Clock::time_point deadline() const;
  void serve(std::span<const pollfd> events);
  void reap_children();

  // For what concerns all jobs. Only the first failure decides the exit status.
  void fail(int status, const std::string& reason);
  void interrupt(int signal);
  // These two are for when it is empty.
  void clean_up();
  JobResult result() const { return failure_.value_or(total_loss_.value_or(late_failure_)); }

 private:
  static constexpr int served_process = 0;  // In place of a job's number.

  // Where an answer goes.
  struct Caller {
    int job = served_process;
    int node = 0;
    int number = 0;
    bool operator==(const Caller&) const = default;
  };

  struct Entry {
    template <typename... Arguments>
    explicit Entry(Arguments&&... arguments) : job(std::forward<Arguments>(arguments)...) {}

    RunningJob job;
    int parent = served_process;    // Its nearest ancestor that is still running.
    std::optional<Caller> spawner;  // Until that has its answer.
    std::set<int> attached;         // The ranks that have, and have not disconnected since.
    bool has_attached = false;
  };

  Universe on_start(const RunningJob& job, const RunningJob::Capacities& capacities) override;
  void on_request(RunningJob& job, int node, const AgentMessage& message) override;
  void on_failure(RunningJob& job) override;
  void on_host_lost(const std::string& host) override;

  Slots::Load load() const;
  Entry& add_job(const Options& options);
  void handle(const Caller& caller, const AgentMessage& message);
  void answer(const Caller& caller, const LauncherAnswer& answer);
  void spawn(const Caller& caller, const LauncherRequest& request);
  void attach(Entry& entry);
  bool outlives_loss_of(const RunningJob& job);
  void stop_with_descendants(int number);
  void listen_to_broker();
  void retire(int number);

  Options options_;
  OutputForwarder& output_;
  std::optional<RayBroker> broker_;
  std::optional<RequestListener> requests_;  // Of the served process.
  std::optional<Slots> slots_;
  std::map<int, Entry> jobs_;
  int job_count_ = 0;
  NameServer names_;
  bool is_ending_ = false;
  bool have_agents_ended_well_ = true;

  std::optional<JobResult> failure_;
  int failed_job_ = 0;
  std::string output_tail_;  // Of the rank that failed.
  std::optional<JobResult>
      total_loss_;          // Of the first job, while no other has finished in its place.
  JobResult late_failure_;  // Of a rank that had finalized.
};

}  // namespace troupe::launcher
