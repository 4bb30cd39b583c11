// What calls in an area must still do, as those that send messages do.
#include <deque>
#include <fstream>

#include "collectives/fixture.h"
#include "collectives/node/opening.h"
#include "collectives/turn.h"
#include "support/errors.h"

namespace troupe::testing {
namespace {

using namespace std::chrono_literals;
using ::testing::AllOf;
using ::testing::HasSubstr;

// Signed calls on ranks that the test starts one by one.
class InAnArea : public ::testing::Test {
 protected:
  struct Started {
    bool is_done() const { return task.is_done(); }
    std::string error() const { return first_error ? as_error(first_error).what() : ""; }
    void operator()(Dependencies& dependencies) const { dependencies.push_back(dependency); }

    collectives::FirstError first_error;
    Bytes data;
    Dependency dependency;
    Task task;
  };

  void begin(int size, CommunicatorRecord::Deferral deferral = {}) {
    calls.clear();
    cluster.emplace(size);
    for (int rank = 0; rank < size; ++rank)
      cluster->world(rank).open_record({.name = "the world", .deferral = deferral});
    cluster->open_areas();
  }

  Started& start(int rank, const char* name, int root, std::size_t bytes, const auto& run) {
    Started& call = calls.emplace_back();
    Team team = cluster->next_call(rank, call.first_error);
    team.sign(signature_of(number_for(name), root, 0, bytes, any_type), name,
              [&] { return CollectiveHistory::Entry{.call = name, .root = root, .bytes = bytes}; });
    call.data = pattern(rank, bytes);
    call.dependency = team.dependency();
    call.task = run(team, std::span(call.data));
    return call;
  }
  Started& broadcast(int rank, int root, std::size_t bytes = 8) {
    return start(rank, "bcast", root, bytes, [&](const Team& team, const Buffer& data) {
      return collectives::shared_broadcast(team, data, root);
    });
  }
  Started& barrier(int rank) {
    return start(rank, "barrier", 0, 0, [](const Team& team, const Buffer& /*data*/) {
      return collectives::shared_barrier(team);
    });
  }
  std::string failure_on(int rank) {
    const Failure* failure = cluster->world(rank).failure();
    return failure != nullptr ? failure->text : "";
  }

  std::optional<Cluster> cluster;
  std::deque<Started> calls;
};

TEST_F(InAnArea, AReaderTakesNothingFromAnotherCall) {
  begin(2);
  broadcast(0, 0, 16);
  const Started& reader = broadcast(1, 0, 8);
  cluster->pass(200ms);
  EXPECT_THAT(reader.error(),
              AllOf(HasSubstr("rank 1 passed 8 bytes"), HasSubstr("rank 0 passed 16")));
  EXPECT_EQ(reader.data, pattern(1, 8));
}

TEST_F(InAnArea, RanksThatWaitForEachOthersPostsFindTheirMismatch) {
  begin(2);
  const Started& first = broadcast(0, 1);
  broadcast(1, 0);
  cluster->pass(1s);
  EXPECT_THAT(first.error(), HasSubstr("rank 1 passed root 0 but rank 0 passed root 1"));
}

TEST_F(InAnArea, PostsThatNobodyReadsAreStillCompared) {
  // With no later call a tick finds it. With many, it must be found before the posts are gone.
  for (const int later_count : {0, 1, 200}) {
    begin(2);
    EXPECT_TRUE(broadcast(0, 0).is_done() && broadcast(1, 1).is_done());
    for (int turn = 0; turn < later_count; ++turn) {
      const Started& root = broadcast(0, 0);
      const Started& reader = broadcast(1, 0);
      cluster->run_until([&] { return root.is_done() && reader.is_done(); });
    }
    cluster->pass(400ms);
    EXPECT_THAT(failure_on(0),
                HasSubstr("collective 2: rank 1 passed root 1 but rank 0 passed root 0"));
  }
}

TEST_F(InAnArea, ADeadlockIsFound) {
  begin(3);
  Progress& first = cluster->world(0).engine().progress;
  Progress& second = cluster->world(1).engine().progress;
  const Started& call = barrier(0);
  barrier(2);
  ReceiveRequest receive;
  cluster->world(1).start_receive(receive, 0, 7, {});
  const auto list_receive = [&](Dependencies& dependencies) {
    add_unless_done(dependencies, receive);
  };
  const Waiter in_barrier(first.first_waiter, first.caller, call);
  const Waiter in_receive(second.first_waiter, second.caller, list_receive);
  ::testing::internal::CaptureStderr();
  cluster->pass(4s);
  EXPECT_THAT(::testing::internal::GetCapturedStderr(),
              HasSubstr("waiting for barrier on the world, collective 2, and so for rank 1"));
  EXPECT_THAT(call.error(), HasSubstr("deadlock"));
}

TEST_F(InAnArea, ALateRankIsNoDeadlock) {
  begin(2);
  Progress& progress = cluster->world(0).engine().progress;
  const Started& call = barrier(0);
  const Waiter waiter(progress.first_waiter, progress.caller, call);
  cluster->pass(10s);
  barrier(1);
  cluster->run_until([&] { return call.is_done(); });
  EXPECT_EQ(call.error(), "");
}

TEST_F(InAnArea, ALostRankFailsThoseThatWaitForItsPostOrForRoom) {
  using enum CommunicatorRecord::Deferral;
  for (const auto deferral : {none, all}) {
    for (const int root : {0, 1}) {
      begin(3, deferral);
      const Started& call = broadcast(0, root, 2 << 20);
      const Started& other = broadcast(2, root, 2 << 20);
      cluster->kill(1);
      cluster->run_until([&] { return call.is_done() && other.is_done(); });
      EXPECT_THAT(call.error(), HasSubstr("killed"));
      EXPECT_THAT(other.error(), HasSubstr("killed"));
    }
  }
}

TEST_F(InAnArea, WhatALostRankHadPostedStillCountsIfItsLossIsDeferred) {
  begin(2, CommunicatorRecord::Deferral::all);
  broadcast(0, 0, 300);
  cluster->kill(0);
  cluster->pass(200ms);
  const Started& late = broadcast(1, 0, 300);
  EXPECT_TRUE(late.is_done() && late.error().empty() && late.data == pattern(0, 300));
  EXPECT_THAT(broadcast(1, 1).error(), HasSubstr("killed"));
}

TEST(Areas, WakeASleeper) {
  Cluster cluster(4);
  cluster.open_areas();
  std::atomic<int> right_count = 0;
  cluster.run_threads([&](Communicator& world) {
    for (std::uint64_t turn = 0; turn < 300; ++turn) {
      Numbers sum{turn};
      collectives::run_to_completion(world, [&](const Team& team) {
        return collectives::shared_allreduce(team, bytes_of(sum), bytes_of(sum),
                                             predefined_reduction(ReduceOp::sum, Element::uint64));
      });
      right_count += sum[0] == 4 * turn ? 1 : 0;
    }
  });
  EXPECT_EQ(right_count, 1200);
}

TEST(Areas, DoNotChangeHowAReductionRounds) {
  const Reduction sum = predefined_reduction(ReduceOp::sum, Element::c_float);
  for (const int size : {3, 6, 21}) {
    Cluster cluster(size, {.place_of = [](int rank) { return Place{0, rank % 2}; }});
    const auto results = [&](std::size_t count) {
      const auto ranks = static_cast<std::size_t>(size);
      std::vector data(4 * ranks, std::vector<float>(count * ranks));
      for (std::uint64_t next = 0; auto& numbers : data) {
        for (float& number : numbers)
          number = 1 / static_cast<float>(hash_together(2, next++) % 1000 + 1);
      }
      const auto at = [&](std::size_t call, const Team& team) {
        return bytes_of(data[call * ranks + static_cast<std::size_t>(team.rank())]);
      };
      cluster.run([&](const Team& team) { return allreduce(team, at(0, team), at(0, team), sum); });
      cluster.run(
          [&](const Team& team) { return scan(team, at(1, team), at(1, team), sum, true); });
      cluster.run([&](const Team& team) {
        return reduce(team, at(2, team), team.rank() == 1 ? at(2, team) : Buffer(), sum, 1);
      });
      cluster.run([&](const Team& team) {
        const Blocks blocks = Blocks::equal(at(3, team), 4 * count);
        return reduce_scatter(team, blocks, blocks.of(0), sum);
      });
      return data;
    };
    const std::array before{results(5), results(2000)};
    cluster.open_areas();
    EXPECT_TRUE((before == std::array{results(5), results(2000)})) << size;
  }
}

std::size_t mapped_area_count() {
  std::ifstream maps("/proc/self/maps");
  std::size_t count = 0;
  for (std::string line; std::getline(maps, line);)
    count += line.find("troupe-area") != std::string::npos ? 1U : 0U;
  return count;
}

TEST(Areas, AreMadeOnlyForCommunicatorsThatAreUsedMuchAndOnlyForSoMany) {
  Cluster cluster(2);
  std::array<std::deque<Communicator>, 2> copies;
  const auto use_new_copies = [&](int copy_count, int call_count) {
    cluster.run_threads([&](Communicator& world) {
      std::deque<Communicator>& own = copies.at(static_cast<std::size_t>(world.rank()));
      for (int copy = 0; copy < copy_count; ++copy) {
        own.emplace_back(world.world(), world.shared_group(), derive_context(1, own.size()))
            .open_record({});
        for (int call = 0; call < call_count; ++call)
          collectives::run_to_completion(own.back(), collectives::barrier);
      }
    });
    return mapped_area_count() / 2;
  };
  EXPECT_EQ(use_new_copies(50, 3), 0);
  EXPECT_EQ(use_new_copies(5, 40), 5);
  EXPECT_EQ(use_new_copies(40, 40), 32);
  copies = {};
  EXPECT_EQ(mapped_area_count(), 0);
}

TEST(Areas, ThoseOfRequestsThatOpenAtOnceKeepToTheirShare) {
  Cluster cluster(2);
  std::deque<AreaSet> sets;
  std::deque<collectives::FirstError> errors;
  std::vector<Task> tasks;
  for (const int rank : {0, 1}) {
    cluster.world(rank).open_record({});
    for (int request = 0; request < 50; ++request) {
      Team team(cluster.world(rank), errors.emplace_back(), false);
      team.use_areas(&sets.emplace_back(true));
      tasks.push_back(open_areas(team));
    }
  }
  cluster.run_until([&] { return std::ranges::all_of(tasks, &Task::is_done); });
  EXPECT_EQ(mapped_area_count(), 2 * 16);
  cluster.open_areas();
  EXPECT_EQ(mapped_area_count(), 2 * 17);
}

TEST(Areas, NonblockingCallsTakeTurns) {
  constexpr int size = 4;
  constexpr std::size_t call_count = 20;
  Cluster cluster(size);
  std::deque<collectives::FirstError> errors;
  std::deque<Bytes> data;
  std::vector<Task> tasks;
  for (int rank = 0; rank < size; ++rank) {
    cluster.world(rank).open_record({});
    for (std::size_t call = 0; call < call_count; ++call) {
      Team team(cluster.world(rank), errors.emplace_back(), false);
      team.use_areas(team.communicator_areas());
      const Buffer own = std::span(data.emplace_back(pattern(rank, 40'000 * call)));
      tasks.push_back(start_in_turn(team, [call, own](const Team& running) {
        return call == 0
                   ? open_areas(running)
                   : collectives::shared_broadcast(running, own, static_cast<int>(call % size));
      }));
    }
  }
  cluster.run_until([&] { return std::ranges::all_of(tasks, &Task::is_done); });
  for (std::size_t index = 0; index < data.size(); ++index)
    EXPECT_TRUE(data[index] ==
                pattern(static_cast<int>(index % size), 40'000 * (index % call_count)))
        << index;
}

}  // namespace
}  // namespace troupe::testing
