// Programs that lose ranks at random moments, on the in-memory transport.
#include "communicator/agreement.h"

#include <gtest/gtest.h>

#include <deque>
#include <random>

#include "collectives/collectives.h"
#include "engine/until.h"
#include "support/cluster.h"

namespace troupe::testing {
namespace {

constexpr int step_count = 4;

// Takes a few steps, each a shift and a sum, and shrinks to take one again if it failed anywhere.
struct Solver {
  Pool& pool() const { return members.engine().pool(); }
  int rank() const { return members.world().options.rank; }

  static Task run(Solver& self) {
    Engine& engine = self.members.engine();
    for (int step = 0; step < step_count;) {
      Communicator& members = self.members;
      std::vector<std::uint32_t> sum(self.count, 1U << self.rank());
      const auto bytes = std::as_writable_bytes(std::span(sum));
      std::vector<std::byte> shifted(bytes.size());
      SendRequest send;
      ReceiveRequest receive;
      members.start_send(send, (members.rank() + 1) % members.size(), step, bytes);
      members.start_receive(receive, (members.rank() + members.size() - 1) % members.size(), step,
                            std::span(shifted));
      co_await Until(engine, [&] {
        return (send.is_done && receive.is_done) || send.has_failed || receive.has_failed;
      });
      bool has_failed = send.has_failed || receive.has_failed;
      if (!has_failed) {
        collectives::FirstError verdict;
        const Task task = allreduce(collectives::Team(members, verdict), bytes, bytes,
                                    predefined_reduction(ReduceOp::sum, Element::uint32));
        co_await task;
        has_failed = verdict != nullptr;
      }
      if (has_failed) members.revoke({ErrorClass::revoked, "revoked"});
      co_await Until(engine, [&] { return send.is_done && receive.is_done; });
      std::uint32_t expected = 0;
      for (const int rank : ranks_in_world(members)) expected += 1U << rank;
      if (!has_failed) {
        EXPECT_EQ(sum, std::vector(self.count, expected));
      }

      const auto agreed = self.agreements.start(members, has_failed ? 0 : 1);
      co_await Until(engine, [&] { return agreed->is_reached(); });
      const bool is_good = agreed->flag() == 1 && agreed->unacknowledged_loss() == nullptr;
      self.history.push_back(is_good ? expected : 0);
      if (is_good) {
        ++step;
        continue;
      }
      const auto shrinking = self.agreements.start(members);
      co_await Until(engine, [&] { return shrinking->is_reached(); });
      members = shrinking->survivors();
    }
  }

  Communicator members;
  std::size_t count;
  Agreements agreements;
  std::vector<std::uint32_t> history;
  Task task;
};

// Returns how many were killed while some were still at work.
int solve(unsigned seed) {
  std::mt19937 random(seed);
  const int size = 2 + static_cast<int>(random() % 8);
  const unsigned node_size = 1 + random() % 4;
  Cluster cluster(
      size,
      {.seed = seed,
       .place_of = [=](int rank) { return Place{.node = static_cast<unsigned>(rank) / node_size}; },
       .unexpected_limit = seed % 5 == 0 ? 0U : 1U << 20,
       .is_tolerant = seed % 2 == 0});
  const std::size_t count = seed % 3 == 0 ? 5000 : 3;
  std::deque<Solver> solvers;
  for (int rank = 0; rank < size; ++rank) {
    Communicator members = cluster.world(rank);
    members.open_record({});
    solvers.push_back({members, count});
  }
  for (Solver& solver : solvers) solver.task = Solver::run(solver);
  const auto all_have_ended = [&] {
    return std::ranges::all_of(solvers, [&](const Solver& solver) {
      return solver.task.is_done() || !cluster.is_alive(solver.rank());
    });
  };

  // Later deaths come soon, and often to the coordinator, so that they fall in the recovery.
  int kill_count = 0;
  for (const int most = std::min(size - 1, 1 + static_cast<int>(random() % 3)); kill_count < most;
       ++kill_count) {
    auto turns = random() % static_cast<unsigned>((kill_count == 0 ? 25 : 10) * size);
    cluster.run_until([&] { return turns-- == 0 || all_have_ended(); });
    if (all_have_ended()) break;
    int victim = random() % 2 == 0 ? 0 : static_cast<int>(random() % static_cast<unsigned>(size));
    while (!cluster.is_alive(victim)) victim = (victim + 1) % size;
    cluster.kill(victim);
  }
  cluster.run_until(all_have_ended);

  const Solver* first = nullptr;
  for (const Solver& solver : solvers) {
    if (!cluster.is_alive(solver.rank())) continue;
    solver.task.rethrow_failure();
    if (first == nullptr) first = &solver;
    EXPECT_EQ(solver.history, first->history);
    EXPECT_EQ(ranks_in_world(solver.members), ranks_in_world(first->members));
  }
  return kill_count;
}

TEST(Agreement, SurvivorsOfRandomKillsFinishAlikeAndRight) {
  int runs_with_a_kill = 0;
  for (unsigned seed = 0; runs_with_a_kill < 1000 && !HasFailure(); ++seed) {
    SCOPED_TRACE(seed);
    ASSERT_NO_THROW(runs_with_a_kill += solve(seed) > 0 ? 1 : 0);
  }
}

}  // namespace
}  // namespace troupe::testing
