// Diagnosis among jobs that bridge worlds have joined, on the in-memory transport.
#include <gmock/gmock.h>

#include <map>
#include <random>

#include "diagnosis/diagnosis.h"
#include "support/reductions.h"

namespace troupe::testing {
namespace {

using namespace std::chrono_literals;
using ::testing::AllOf;
using ::testing::HasSubstr;

// The communicators of one world, by process.
using Members = std::map<int, Communicator>;

// A blocked call, which ends when any one of its receives does.
struct BlockedCall {
  BlockedCall(Engine& engine, const char* name) : engine(engine), caller{name} {}
  BlockedCall(const BlockedCall&) = delete;
  BlockedCall& operator=(const BlockedCall&) = delete;
  ~BlockedCall() {
    for (ReceiveRequest& each : receives) {
      if (!each.is_done) engine.messaging.cancel(each);
    }
  }

  void operator()(Dependencies& dependencies) const {
    if (has_ended()) return;
    dependencies = others;
    for (ReceiveRequest& each : receives) add_unless_done(dependencies, each);
  }
  bool has_ended() const { return std::ranges::any_of(receives, &Request::is_done); }

  Engine& engine;
  Caller caller;
  mutable std::deque<ReceiveRequest> receives;
  Dependencies others;
  Waiter waiter{engine.progress.first_waiter, caller, *this};
};

int count_reports(const std::string& printed) {
  int count = 0;
  for (std::size_t at = 0; (at = printed.find("deadlock:", at)) != std::string::npos; ++at) ++count;
  return count;
}

// Processes are numbered through all the jobs, and the first job is the launched one.
class JoinedJobs : public ::testing::Test {
 protected:
  void begin(const std::vector<int>& sizes, unsigned seed = 1) {
    calls.clear();
    bridges.clear();
    jobs.clear();
    engines.clear();
    cluster.emplace(sizes.front(), ClusterOptions{.seed = seed});
    for (const int size : sizes) {
      std::vector<int> processes;
      for (int rank = 0; rank < size; ++rank) {
        const int process = processes.emplace_back(static_cast<int>(engines.size()));
        engines.push_back(jobs.empty() ? &cluster->world(rank).engine() : &cluster->add_process());
        engines.back()->peers.own_card().description = fmt::format("process {}", process);
      }
      Members job = jobs.empty() ? Members() : form(processes);
      for (int rank = 0; jobs.empty() && rank < size; ++rank)
        job.emplace(rank, cluster->world(rank));
      for (auto& [process, member] : job) member.open_record({"MPI_COMM_WORLD"});
      jobs.push_back(std::move(job));
    }
  }

  Engine& engine(int process) { return *engines.at(static_cast<std::size_t>(process)); }

  Members form(const std::vector<int>& processes) {
    std::vector<Engine*> chosen(processes.size());
    std::ranges::transform(processes, chosen.begin(), [&](int each) { return &engine(each); });
    Members members;
    for (Communicator& member : make_world(chosen))
      members.emplace(processes[members.size()], std::move(member));
    return members;
  }

  // Returns the intercommunicator, or the merged communicator.
  Members& join(std::size_t first, std::size_t second, bool is_merged = false) {
    std::vector<int> processes;
    for (const std::size_t job : {first, second}) {
      for (const auto& each : jobs[job]) processes.push_back(each.first);
    }
    Members& bridge = bridges.emplace_back(form(processes));
    for (auto& [process, member] : bridge) {
      member.world().options.is_bridge = true;
      const std::vector<PeerId>& peers = member.group().peers();
      const auto middle = peers.begin() + std::ssize(jobs[first]);
      auto ours = std::make_shared<const Group>(std::vector(peers.begin(), middle));
      auto theirs = std::make_shared<const Group>(std::vector(middle, peers.end()));
      if (jobs[second].contains(process)) std::swap(ours, theirs);
      if (!is_merged) member = Communicator(member.world(), ours, member.context(), theirs);
      member.open_record(
          {.name = "the bridge", .deferral = CommunicatorRecord::Deferral::departures});
    }
    return bridge;
  }

  BlockedCall& call(int process, const char* name) {
    return calls.try_emplace(process, engine(process), name).first->second;
  }
  // Adds to that process's call. `source` is a process, or `any`.
  void receive(int process, Members& over, int source) {
    over.at(process).start_receive(call(process, "wait").receives.emplace_back(),
                                   source == any ? any : over.at(source).rank(), 7, {});
  }
  void finalize(int process, const Members& job) {
    call(process, "finalize").others = {
        job.at(process).dependency_on(Dependency::Kind::end_of_job)};
  }
  bool has_failed(int process) const {
    return std::ranges::any_of(calls.at(process).receives, &Request::has_failed);
  }
  // The others hear of it at once.
  void depart(int process, Members& bridge) {
    const int rank = bridge.at(process).world().options.rank;
    close_world(bridge.at(process));
    for (auto& [other, member] : bridge)
      engine(other).faults.report(member.world(), {ErrorClass::communicator, "it has left", rank});
  }
  // Returns what is printed meanwhile.
  std::string pass(std::chrono::milliseconds time) {
    ::testing::internal::CaptureStderr();
    cluster->pass(time);
    return ::testing::internal::GetCapturedStderr();
  }

  // Two to five jobs, each joined to an earlier one. Returns the worlds of each process.
  std::map<int, std::vector<Members*>> begin_at_random(std::mt19937& random, unsigned seed) {
    std::vector<int> sizes(2 + random() % 4);
    for (int& size : sizes) size = 1 + static_cast<int>(random() % 3);
    begin(sizes, seed);
    for (std::size_t job = 1; job < jobs.size(); ++job) join(random() % job, job, true);
    if (random() % 3 == 0) join(0, jobs.size() - 1, true);
    std::map<int, std::vector<Members*>> worlds;
    for (auto* kind : {&jobs, &bridges}) {
      for (Members& world : *kind) {
        for (const auto& each : world) worlds[each.first].push_back(&world);
      }
    }
    return worlds;
  }
  static int pick(std::mt19937& random, const Members& world) {
    return std::next(world.begin(), static_cast<int>(random() % world.size()))->first;
  }

  std::optional<Cluster> cluster;
  std::vector<Engine*> engines;
  std::deque<Members> jobs;
  std::deque<Members> bridges;
  std::map<int, BlockedCall> calls;
};

TEST_F(JoinedJobs, ACycleThroughAJobsCollectiveIsReportedByJob) {
  begin({2, 1});
  Members& bridge = join(0, 1);
  Reductions reduction;
  reduction.start(jobs[0].at(1), 8);
  call(1, "allreduce").others = {jobs[0].at(1).dependency_on(Dependency::Kind::collective)};
  receive(0, bridge, 2);
  receive(2, bridge, 1);
  const std::string report = pass(4s);
  EXPECT_EQ(count_reports(report), 1);
  EXPECT_THAT(
      report,
      AllOf(HasSubstr("\n  in a job of 2 ranks that runs "),
            HasSubstr(":\n    rank 0 (process 0): in wait, waiting for a message from rank 0 "
                      "(process 2), tag 7, on the bridge\n    rank 1 (process 1): in allreduce, "
                      "waiting for it on MPI_COMM_WORLD, collective 1, and so for rank 0\n"),
            HasSubstr(":\n    rank 0 (process 2): in wait, waiting for a message from rank 1 "
                      "(process 1), tag 7, on the bridge\n")));
  EXPECT_TRUE(has_failed(0) && has_failed(2) && reduction.are_done());
}

TEST_F(JoinedJobs, AWaitForTwoChildrenIsDeadlockedOnlyOnceBothAreBlocked) {
  begin({1, 1, 1});
  Members& first = join(0, 1);
  Members& second = join(0, 2);
  receive(0, first, 1);
  receive(0, second, 2);
  receive(1, first, 0);
  EXPECT_EQ(pass(10s), "");
  receive(2, second, 0);
  EXPECT_EQ(count_reports(pass(4s)), 1);
  for (const int process : {0, 1, 2}) EXPECT_EQ(calls.at(process).waiter.verdict_count, 1);
}

TEST_F(JoinedJobs, AMessageInFlightAtTheFarEndOfAChainIsNoDeadlock) {
  constexpr int length = 12;
  begin(std::vector(length, 1));
  for (int child = 1; child < length; ++child) {
    const auto job = static_cast<std::size_t>(child);
    Members& bridge = join(job - 1, job);
    receive(child - 1, bridge, child);
    receive(child, bridge, child - 1);
  }
  cluster->hold_messages(true);
  SendRequest send;
  bridges.back().at(length - 2).start_send(send, 0, 7, {});
  EXPECT_EQ(pass(6s), "");
  cluster->hold_messages(false);
  cluster->settle();
  calls.erase(length - 1);
  receive(length - 1, bridges.back(), length - 2);
  EXPECT_EQ(count_reports(pass(4s)), 1);
  for (int process = 0; process < length; ++process) EXPECT_TRUE(has_failed(process));
}

TEST_F(JoinedJobs, ARankThatHasLeftTheBridgeToFinalizeIsInTheDeadlock) {
  begin({1, 2});
  Members& bridge = join(0, 1);
  depart(2, bridge);
  finalize(2, jobs[1]);
  receive(0, bridge, 1);
  receive(1, jobs[1], 2);
  const std::string report = pass(4s);
  EXPECT_EQ(count_reports(report), 1);
  EXPECT_THAT(report, HasSubstr("rank 1 (process 2): in finalize, waiting for the other ranks"));
  EXPECT_TRUE(has_failed(0) && has_failed(1));
}

TEST_F(JoinedJobs, AFinalizingRankIsBlockedOnlyIfItsOwnJobIs) {
  begin({2, 1});
  Members& bridge = join(0, 1);
  finalize(1, jobs[0]);
  receive(2, bridge, 1);
  EXPECT_EQ(pass(10s), "");
  receive(0, bridge, 2);
  EXPECT_EQ(count_reports(pass(4s)), 1);
  EXPECT_TRUE(has_failed(0) && has_failed(2));
}

TEST_F(JoinedJobs, AProbeDoesNotWaitForeverForAFarMemberThatHasLeft) {
  begin({1, 1, 1});
  Members& near = join(0, 1);
  Members& far = join(1, 2);
  receive(0, near, 1);
  receive(1, far, 2);
  cluster->stall(2);
  EXPECT_EQ(pass(4s), "");
  depart(2, far);
  calls.erase(1);
  receive(1, near, 0);
  EXPECT_EQ(count_reports(pass(4s)), 1);
  EXPECT_TRUE(has_failed(0) && has_failed(1));
}

TEST_F(JoinedJobs, ExactlyTheProcessesThatNoRunningOneCouldReleaseFail) {
  int deadlock_count = 0;
  for (unsigned seed = 0; seed < 100; ++seed) {
    std::mt19937 random(seed);
    const auto worlds = begin_at_random(random, seed);
    std::map<int, std::set<int>> doomed;  // With those that they wait for.
    for (const auto& [process, own] : worlds) {
      for (auto count = (random() % 8 + 2) / 4; count > 0; --count) {
        Members& world = *own[random() % own.size()];
        const int source = pick(random, world);
        receive(process, world, source);
        doomed[process].insert(source);
      }
    }
    const auto is_free = [&](int process) { return !doomed.contains(process); };
    const auto may_be_released = [&](auto& each) {
      return std::ranges::any_of(each.second, is_free);
    };
    while (std::erase_if(doomed, may_be_released) > 0) continue;

    // There is one report for each set of blocked processes that worlds connect.
    std::map<int, int> lowest;
    for (const auto& each : calls) lowest[each.first] = each.first;
    for (std::size_t turn = 0; turn < lowest.size(); ++turn) {
      for (auto& [process, own] : lowest) {
        for (const Members* world : worlds.at(process)) {
          for (const auto& [other, theirs] : lowest)
            own = world->contains(other) ? std::min(own, theirs) : own;
        }
      }
    }
    std::set<int> sets;
    for (const auto& each : doomed) sets.insert(lowest.at(each.first));

    EXPECT_EQ(count_reports(pass(5s)), std::ssize(sets)) << "seed " << seed;
    for (const auto& [process, blocked] : calls) {
      EXPECT_EQ(blocked.waiter.verdict_count, doomed.contains(process) ? 1 : 0)
          << "seed " << seed << ", process " << process;
    }
    deadlock_count += doomed.empty() ? 0 : 1;
  }
  EXPECT_THAT(deadlock_count, AllOf(::testing::Gt(20), ::testing::Lt(90)));
}

// Every process is blocked nearly all the time, and only the token is ever in flight.
TEST_F(JoinedJobs, ASlowTokenRaisesNoAlarm) {
  for (unsigned seed = 0; seed < 12; ++seed) {
    std::mt19937 random(seed);
    const auto worlds = begin_at_random(random, seed);
    const auto await_token = [&](int process) {
      calls.erase(process);
      for (Members* world : worlds.at(process)) receive(process, *world, any);
    };
    for (const auto& each : worlds) await_token(each.first);
    for (int holder = 0, turn = 0; turn < 6; ++turn) {
      Members& world = *worlds.at(holder)[random() % worlds.at(holder).size()];
      const int next = pick(random, world);
      if (next == holder) continue;
      SendRequest send;
      cluster->hold_messages(true);
      world.at(holder).start_send(send, world.at(next).rank(), 7, {});
      std::string printed = pass(200ms * static_cast<int>(8 + random() % 10));
      cluster->hold_messages(false);  // It now races with the next tick's probes.
      printed += pass(200ms);
      ASSERT_EQ(printed, "") << "seed " << seed;
      ASSERT_TRUE(calls.at(next).has_ended() && !has_failed(next));
      await_token(holder = next);
    }
    EXPECT_EQ(count_reports(pass(4s)), 1) << "once the token is kept, with seed " << seed;
  }
}

TEST_F(JoinedJobs, AJobsStatusNamesTheProcessesOfAnother) {
  begin({1, 1});
  Members& merged = join(0, 1, true);
  Reductions reduction;
  reduction.start(merged.at(0), 8);
  call(0, "allreduce").others = {merged.at(0).dependency_on(Dependency::Kind::collective)};
  cluster->settle();
  EXPECT_EQ(report_on({{0, cluster->diagnosis(0).waits.state_in(jobs[0].at(0).world())}}),
            "\n  rank 0: in allreduce, waiting for it on the bridge, collective 1, and so for "
            "process 1");
  reduction.start(merged.at(1), 8);
  cluster->run_until([&] { return reduction.are_done(); });
}

TEST_F(JoinedJobs, AnExitingRankStaysWhileAnotherJobCouldEndTheWaitForIt) {
  begin({2, 1});
  Members& bridge = join(0, 1);
  bool is_awaited = false;
  cluster->diagnosis(1).exits.on_being_awaited = [&] { is_awaited = true; };
  finalize(1, jobs[0]);
  receive(0, jobs[0], 1);
  receive(0, bridge, 2);
  pass(4s);
  EXPECT_FALSE(is_awaited);

  calls.erase(0);  // Rank 0 now polls, and is busy with the other job.
  for (int turn = 0; turn < 15; ++turn) {
    SendRequest send;
    bridge.at(0).start_send(send, 0, 8, {});
    pass(1s);
  }
  EXPECT_FALSE(is_awaited);

  receive(0, jobs[0], 1);
  pass(1200ms);
  EXPECT_TRUE(is_awaited);
}

TEST_F(JoinedJobs, AMismatchNamesBothProcesses) {
  begin({1, 1});
  Members& merged = join(0, 1, true);
  Reductions reductions;
  reductions.start(merged.at(0), 8);
  reductions.start(merged.at(1), 9);
  cluster->run_until([&] { return reductions.are_done(); });
  for (const auto& verdict : reductions.verdicts) {
    EXPECT_THAT(as_error(verdict).what(), HasSubstr("rank 1 (process 1) passed 9 bytes but rank 0 "
                                                    "(process 0) passed 8 bytes"));
  }
}

TEST_F(JoinedJobs, ADepartureDoesNotHideAMismatch) {
  for (const bool departs_first : {false, true}) {
    begin({1, 1});
    Members& merged = join(0, 1, true);
    std::array<collectives::FirstError, 2> errors;
    std::array<std::byte, 9> data{};
    const auto start = [&](int process, std::size_t bytes) {
      collectives::Team team(merged.at(process), errors.at(static_cast<std::size_t>(process)));
      team.sign(signature_of(0, 0, 0, bytes, any_type), "it",
                [&] { return CollectiveHistory::Entry{.call = "it", .bytes = bytes}; });
      return broadcast(team, std::span(data).first(bytes), 0);
    };
    const Task root = start(0, 8);
    cluster->settle();
    if (departs_first) depart(0, merged);
    const Task other = start(1, 9);
    if (!departs_first) depart(0, merged);
    cluster->run_until([&] { return root.is_done() && other.is_done(); });
    EXPECT_THAT(as_error(errors[1]).what(),
                HasSubstr("rank 1 (process 1) passed 9 bytes but rank 0 (process 0) passed 8"))
        << departs_first;
  }
}

}  // namespace
}  // namespace troupe::testing
