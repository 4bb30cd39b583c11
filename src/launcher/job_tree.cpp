#include "launcher/job_tree.h"

#include <sys/wait.h>

#include <algorithm>

#include "base/archive.h"
#include "launcher/processes.h"
#include "launcher/spawn_options.h"

namespace troupe::launcher {

JobTree::JobTree(Options options, OutputForwarder& output)
    : options_(std::move(options)), output_(output) {
  if (!options_.served_slots) {
    add_job(options_);
    return;
  }
  job_count_ = 1;
  requests_.emplace(Descriptor(serve_descriptor));
  slots_.emplace(
      std::vector<std::string>(static_cast<std::size_t>(*options_.served_slots), "localhost"),
      false);
}

JobTree::Entry& JobTree::add_job(const Options& options) {
  const bool is_on_ray = options.job.is_on_ray;
  if (is_on_ray && !broker_) broker_.emplace(options_.ray.broker);
  const int number = ++job_count_;
  return jobs_
      .try_emplace(number, number, options, static_cast<Listener&>(*this), output_,
                   is_on_ray ? &*broker_ : nullptr)
      .first->second;
}

RunningJob* JobTree::first_job() { return jobs_.contains(1) ? &jobs_.at(1).job : nullptr; }

void JobTree::add_events(std::vector<pollfd>& events) {
  events.push_back({broker_ ? broker_->descriptor() : -1, POLLIN});
  events.push_back({requests_ ? requests_->descriptor() : -1, POLLIN});
  for_each([&](RunningJob& job) { job.add_events(events); });
}

Clock::time_point JobTree::deadline() const {
  Clock::time_point first = never;
  for (const auto& [number, entry] : jobs_) first = std::min(first, entry.job.deadline());
  return first;
}

void JobTree::serve(std::span<const pollfd> events) {
  if (broker_) listen_to_broker();  // First, as it has the reason if the jobs' sockets have closed.
  if (requests_) {
    for (const AgentMessage& message : requests_->take_messages())
      handle({.number = message.number}, message);
  }
  std::vector<int> over;
  for_each([&](RunningJob& job) {
    job.serve(events);
    if (job.is_over()) over.push_back(job.number());
  });
  for (const int number : over) retire(number);
}

void JobTree::listen_to_broker() {
  const std::optional<std::string> failure = broker_->listen();
  if (!failure) return;
  for_each([&](RunningJob& job) { job.fail(1, *failure); });
  broker_->dismiss(failure_.value_or(JobResult()), "");
  broker_.reset();  // The served process may try again.
}

// What ranks leave in the background becomes our child too.
void JobTree::reap_children() {
  int status = 0;
  for (pid_t child = 0; (child = waitpid(-1, &status, WNOHANG)) > 0;)
    for_each([&](RunningJob& job) { job.note_exit(child, status); });
}

Universe JobTree::on_start(const RunningJob& job, const RunningJob::Capacities& capacities) {
  const Mapping& mapping = job.options().mapping;
  if (!slots_) slots_.emplace(all_slots(mapping, capacities), mapping.alternates_hosts);
  // On oversubscribed hosts it must still hold the children and their parents.
  Universe universe = slots_->universe();
  int process_count = 0;
  for (const auto& [host, count] : load()) process_count += count;
  universe.size = std::max(universe.size, process_count);
  return universe;
}

Slots::Load JobTree::load() const {
  Slots::Load load;
  if (requests_) load["localhost"] = 1;
  for (const auto& [number, entry] : jobs_) entry.job.add_load(load);
  return load;
}

void JobTree::on_host_lost(const std::string& host) {
  if (slots_) slots_->remove(host);
}

void JobTree::on_request(RunningJob& job, int node, const AgentMessage& message) {
  handle({job.number(), node, message.number}, message);
}

void JobTree::handle(const Caller& caller, const AgentMessage& message) {
  using Kind = LauncherRequest::Kind;
  if (message.kind == AgentMessage::Kind::withdrawal) {
    for (auto& [number, entry] : jobs_) {
      if (entry.spawner == caller) stop_with_descendants(number);
    }
    return;
  }
  const LauncherRequest request = from_bytes<LauncherRequest>(message.text).value();
  try {
    switch (request.kind) {
      case Kind::spawn:
        return spawn(caller, request);
      case Kind::look_up:
        return answer(caller, {.text = names_.look_up(request.service)});
      case Kind::attach:
        attach(jobs_.at(caller.job));
        break;
      case Kind::detach:
        jobs_.at(caller.job).attached.erase(request.rank);
        break;
      case Kind::publish:
        names_.publish(request.service, request.port,
                       [this, job = caller.job, rank = request.rank] {
                         return job == served_process ||
                                (jobs_.contains(job) && jobs_.at(job).job.monitor().is_live(rank));
                       });
        break;
      case Kind::unpublish:
        names_.unpublish(request.service, request.port);
        break;
    }
    answer(caller, {});
  } catch (...) {
    const Error error = as_error(std::current_exception());
    answer(caller,
           {request.kind == Kind::spawn ? ErrorClass::spawn : error.error_class(), error.what()});
  }
}

void JobTree::answer(const Caller& caller, const LauncherAnswer& answer) {
  if (caller.job == served_process) return requests_->answer(caller.number, to_bytes(answer));
  if (!jobs_.contains(caller.job)) return;
  jobs_.at(caller.job)
      .job.send(caller.node, {AgentMessage::Kind::answer, 0, caller.number, to_bytes(answer)});
}

void JobTree::spawn(const Caller& caller, const LauncherRequest& request) {
  const RunningJob* parent = caller.job == served_process ? nullptr : &jobs_.at(caller.job).job;
  if (parent != nullptr && parent->monitor().has_ended()) return;  // The caller is being ended.
  if (is_ending_) troupe::fail(ErrorClass::spawn, "mpirun is ending");
  const Options& inherited = parent != nullptr ? parent->options() : options_;
  Program spawner;
  if (parent != nullptr) {
    const RankLocation& location =
        inherited.job.locations.at(static_cast<std::size_t>(request.rank));
    spawner = inherited.job.programs.at(static_cast<std::size_t>(location.program));
  }
  Options options = options_for_spawn(inherited, spawner, request.programs, job_count_ + 1);
  options.time_to_attach = std::chrono::seconds(request.seconds_to_attach);

  std::size_t agent_count = 0;
  for_each([&](const RunningJob& job) {
    agent_count += job.agent_count() + 1;
    if (options.job.is_on_ray && !job.monitor().has_ended())
      options.lost_slots[job.number()] = job.lost_slots();
  });
  make_room_for_descriptors(2 * agent_count, fmt::format("{} jobs", jobs_.size() + 1));
  if (!options.job.is_on_ray) place_children(options.mapping, slots_.value(), load());
  Entry& entry = add_job(options);
  entry.parent = caller.job;
  entry.spawner = caller;
}

// The ranks have passed a barrier with the parents, so the first speaks for all.
void JobTree::attach(Entry& entry) {
  if (!entry.spawner) return;
  const Options& options = entry.job.options();
  LauncherAnswer started;
  for (const ProgramRequest& each : options.mapping.program_requests)
    started.counts.push_back(each.rank_count);
  answer(*std::exchange(entry.spawner, {}), started);
  for (int rank = 0; rank < std::ssize(options.job.locations); ++rank) entry.attached.insert(rank);
  entry.has_attached = true;
  entry.job.note_attached();
}

// With fault tolerance, replacements may go on after every rank of the first job has died, and the
// first job after every child has.
bool JobTree::outlives_loss_of(const RunningJob& job) {
  if (!job.options().job.is_spawned) total_loss_ = job.monitor().result();
  return !total_loss_ || std::ranges::any_of(jobs_, [](const auto& each) {
    return each.second.has_attached && !each.second.job.monitor().has_ended();
  });
}

void JobTree::on_failure(RunningJob& job) {
  Entry& entry = jobs_.at(job.number());
  const JobResult& result = job.monitor().result();
  if (entry.spawner)
    return answer(*std::exchange(entry.spawner, {}), {ErrorClass::spawn, result.reason});
  const std::string reason = job.prefix() + result.reason;
  if (result.has_lost_all && outlives_loss_of(job))
    return output_.say(reason + "; the job goes on without it");

  output_.say(reason);
  if (!failure_) {
    failure_ = {result.status, result.rank, reason};
    failed_job_ = job.number();
  }
  const Entry* top = &entry;
  bool is_attached = result.rank ? entry.attached.contains(*result.rank) : !entry.attached.empty();
  for (; is_attached && top->parent != served_process; is_attached = !top->attached.empty())
    top = &jobs_.at(top->parent);
  stop_with_descendants(top->job.number());
}

void JobTree::stop_with_descendants(int number) {
  std::set<int> stopped{number};
  for (auto& [each, entry] : jobs_) {  // A child has a higher number than its parent.
    if (each != number && !stopped.contains(entry.parent)) continue;
    stopped.insert(each);
    entry.spawner.reset();
    entry.job.end({AgentMessage::Kind::stop});
  }
}

void JobTree::fail(int status, const std::string& reason) {
  if (std::exchange(is_ending_, true)) return;
  const bool is_news = !failure_ || std::ranges::any_of(jobs_, [](const auto& each) {
    return !each.second.job.monitor().has_ended();
  });
  if (is_news && !reason.empty()) output_.say(reason);
  if (!failure_) failure_ = {status, std::nullopt, reason};
  for_each([](RunningJob& job) { job.end({AgentMessage::Kind::stop}); });
}

void JobTree::interrupt(int signal) {
  is_ending_ = true;
  for_each(
      [&](RunningJob& job) { job.end({.kind = AgentMessage::Kind::interrupt, .number = signal}); });
}

void JobTree::retire(int number) {
  const auto removed = jobs_.extract(number);
  const Entry& entry = removed.mapped();
  const JobMonitor& monitor = entry.job.monitor();
  have_agents_ended_well_ &= entry.job.have_agents_ended_well();
  if (entry.spawner)
    answer(*entry.spawner, {ErrorClass::spawn, "the children have ended before they connected"});
  if (!monitor.has_ended() && (entry.has_attached || number == 1)) {
    total_loss_.reset();
    if (late_failure_.status == 0 && monitor.result().status != 0) {
      late_failure_ = monitor.result();
      late_failure_.reason.insert(0, entry.job.prefix());
      if (!failure_) failed_job_ = number;
    }
  }
  if (number == failed_job_) output_tail_ = entry.job.output_tail();
  names_.forget_dead();
  for (auto& [other, child] : jobs_) {
    if (child.parent != number) continue;
    child.parent = entry.parent;
    child.attached.clear();
  }
}

void JobTree::clean_up() {
  if (broker_) broker_->dismiss(result(), output_tail_);
  broker_.reset();
  requests_.reset();
  if (!have_agents_ended_well_) kill_descendants();
}

}  // namespace troupe::launcher
