// Random sequences of calls, as `choose` runs them. No rank waits for the others between calls, and
// the sizes take several pieces and segments, so an area's room is used again at every point.
#include <deque>
#include <random>

#include "collectives/fixture.h"

namespace troupe::testing {
namespace {

using collectives::Collective;

// The number at `index` of what `rank` passes to a call. Odd, so that products keep all their bits.
std::uint64_t number_at(std::size_t call, int rank, std::size_t index) {
  return hash_together(call * 1000 + static_cast<std::size_t>(rank), index) | 1;
}

struct RandomCall {
  std::size_t number;
  Collective collective;
  std::size_t count;  // Of numbers, in the data or in a block.
  int root;
  bool is_pairwise;
  Reduction reduction;

  Numbers input_of(int rank, std::size_t first, std::size_t end) const {
    Numbers numbers(end - first);
    for (std::uint64_t& each : numbers) each = number_at(number, rank, first++);
    return numbers;
  }
  std::size_t count_between(int from, int to) const {
    return is_pairwise ? number_at(number, from, static_cast<std::size_t>(to)) / 2 % 3 * count / 2
                       : count;
  }
  std::uint64_t reduced(int ranks, std::size_t index) const {
    Numbers total{number_at(number, 0, index)};
    for (int rank = 1; rank < ranks; ++rank) {
      Numbers next{number_at(number, rank, index)};
      reduction.apply(bytes_of(total).data(), bytes_of(next).data(), bytes_of(total).data(), 8);
    }
    return total[0];
  }
};

// Checking every number would take the ranks squared, so a prime stride samples all alignments.
bool holds(const Numbers& numbers, const std::function<std::uint64_t(std::size_t)>& expected) {
  const std::size_t stride = numbers.size() < 100 ? 1 : 97;
  for (std::size_t left = numbers.size(); left > 0; left -= std::min(left, stride)) {
    if (numbers[left - 1] != expected(left - 1)) return false;
  }
  return true;
}

Task run_reduction(Team team, const RandomCall& call, bool& is_right) {
  using enum Collective;
  const auto rank = static_cast<std::size_t>(team.rank());
  const bool scatters = call.collective == reduce_scatter;
  Numbers data =
      call.input_of(team.rank(), 0, call.count * (scatters ? team.group().peers().size() : 1));
  const Buffer bytes = bytes_of(data);
  int operands = team.size();
  if (call.collective == reduce) {
    co_await collectives::reduce(team, bytes, team.rank() == call.root ? bytes : Buffer(),
                                 call.reduction, call.root);
    if (team.rank() != call.root) operands = 0;
  } else if (call.collective == allreduce) {
    co_await collectives::allreduce(team, bytes, bytes, call.reduction);
  } else if (scatters) {
    const Blocks blocks = Blocks::equal(bytes, 8 * call.count);
    co_await collectives::reduce_scatter(team, blocks, blocks.of(0), call.reduction);
    data.resize(call.count);
  } else {
    co_await collectives::scan(team, bytes, bytes, call.reduction, call.collective != scan);
    operands = team.rank() + (call.collective == scan ? 1 : 0);
  }
  is_right = operands == 0 || holds(data, [&](std::size_t index) {
               return call.reduced(operands, index + (scatters ? rank * call.count : 0));
             });
}

Task run_pairwise(Team team, const RandomCall& call, bool& is_right) {
  const int own = team.rank();
  const auto is_listed = [&](int from, int to) {
    return call.collective == Collective::alltoall ||
           call.root == (call.collective == Collective::gather ? to : from);
  };
  std::deque<Numbers> sent;
  std::deque<Numbers> received;
  collectives::Pattern pattern;
  for (int rank = 0; rank < team.size(); ++rank) {
    const auto first = static_cast<std::size_t>(rank);
    if (is_listed(own, rank))
      pattern.sends.push_back({rank, bytes_of(sent.emplace_back(call.input_of(
                                         own, first, first + call.count_between(own, rank))))});
    if (is_listed(rank, own))
      pattern.receives.push_back(
          {rank, bytes_of(received.emplace_back(call.count_between(rank, own)))});
  }
  co_await exchange_pairwise(team, call.collective, pattern);
  for (std::size_t block = 0; block < received.size(); ++block) {
    is_right &= holds(received[block], [&](std::size_t index) {
      return number_at(call.number, pattern.receives[block].from,
                       static_cast<std::size_t>(own) + index);
    });
  }
}

Task run_movement(Team team, const RandomCall& call, bool& is_right) {
  using enum Collective;
  const std::size_t count = call.count;
  const std::size_t own = static_cast<std::size_t>(team.rank()) * count;
  const bool is_root = team.rank() == call.root;
  const std::size_t blocks = call.collective == broadcast ? 1 : team.group().peers().size();
  Numbers data = call.input_of(team.rank(), 0, blocks * count);
  const Blocks all = Blocks::equal(bytes_of(data), 8 * count);
  std::function expected = [&](std::size_t index) {
    return number_at(call.number, static_cast<int>(index / count), index);
  };
  if (call.collective == broadcast) {
    co_await collectives::broadcast(team, all.of(0), call.root);
    expected = [&](std::size_t index) { return number_at(call.number, call.root, index); };
  } else if (call.collective == gather) {
    co_await collectives::gather(team, all.of(team.rank()), all, call.root);
    if (!is_root) data.clear();
  } else if (call.collective == allgather) {
    co_await collectives::allgather(team, all.of(team.rank()), all);
  } else if (call.collective == alltoall) {
    co_await collectives::alltoall(team, all, all);
    expected = [&](std::size_t index) {
      return number_at(call.number, static_cast<int>(index / count), own + index % count);
    };
  } else {
    Numbers block(count);
    co_await collectives::scatter(team, all, bytes_of(block), call.root);
    data = block;
    expected = [&](std::size_t index) { return number_at(call.number, call.root, own + index); };
  }
  is_right = holds(data, expected);
}

struct Rank {
  Pool& pool() const { return cluster.world(rank).engine().pool(); }
  Cluster& cluster;
  int rank;
};

Task run_all(Rank self, const std::vector<RandomCall>& calls) {
  for (const RandomCall& call : calls) {
    collectives::FirstError first_error;
    const Team team = self.cluster.next_call(self.rank, first_error);
    bool is_right = true;
    if (call.collective == Collective::barrier) {
      co_await collectives::barrier(team);
    } else {
      const auto run = is_reduction(call.collective) ? run_reduction
                       : call.is_pairwise            ? run_pairwise
                                                     : run_movement;
      co_await run(team, call, is_right);
    }
    EXPECT_TRUE(is_right && !first_error)
        << "rank " << self.rank << ", call " << call.number << ": " << name_of(call.collective)
        << " of " << call.count;
  }
}

// The largest calls have that many bytes on each rank.
void run_random_calls(int size, ClusterOptions options, std::size_t call_count,
                      std::size_t most_bytes) {
  using enum Collective;
  using namespace std::chrono_literals;
  SCOPED_TRACE(::testing::Message() << size << " ranks, seed " << options.seed);
  if (options.seed % 2 == 0) options.wait_policy.spin = 1us;  // As ranks with their own CPUs do.
  std::mt19937 random(options.seed);
  const Composition composition;
  std::vector<RandomCall> calls;
  while (calls.size() < call_count) {
    RandomCall call{calls.size(),
                    static_cast<Collective>(random() % (collectives::collective_count - 1))};
    const bool has_blocks = call.collective >= gather && call.collective <= reduce_scatter;
    const std::size_t most = most_bytes >> (random() % 4 == 0 ? 0 : random() % 20);
    call.count = random() % (most / 8 / (has_blocks ? static_cast<std::size_t>(size) : 1) + 2);
    call.root = static_cast<int>(random() % static_cast<unsigned>(size));
    call.is_pairwise = has_blocks && call.collective != allgather && random() % 3 == 0;
    call.reduction = predefined_reduction(ReduceOp::sum, Element::uint64);
    if (random() % 4 == 0)
      call.reduction = {.custom = &composition, .element_bytes = 8, .is_commutative = false};
    // In a run of these, some ranks get as far ahead as an area lets them.
    const bool repeats = random() % 30 == 0 && call.count < 100;
    for (int turn = 0; turn < (repeats ? 70 : 1); ++turn, ++call.number) calls.push_back(call);
  }

  Cluster cluster(size, options);
  cluster.open_areas();
  std::vector<Task> tasks;
  tasks.reserve(static_cast<std::size_t>(size));
  for (int rank = 0; rank < size; ++rank) tasks.push_back(run_all({cluster, rank}, calls));
  cluster.run_until([&] { return std::ranges::all_of(tasks, &Task::is_done); });
  for (const Task& task : tasks) task.rethrow_failure();
}

TEST(RandomCalls, InOneNode) {
  for (const int size : {2, 3, 7}) {
    for (const unsigned seed : {1U, 2U})
      run_random_calls(size, {.seed = seed + 2 * static_cast<unsigned>(size)}, 200, 1200 << 10);
  }
}

TEST(RandomCalls, InTwoPackagesOf64Cores) {
  const auto with_small_caches = [](int rank) { return Place{0, rank / 64, rank / 8, rank / 32}; };
  const auto with_one_cache_each = [](int rank) { return Place{0, rank % 2, rank % 2, rank % 4}; };
  run_random_calls(128, {.seed = 1, .place_of = with_small_caches}, 40, 40 << 10);
  run_random_calls(128, {.seed = 2, .place_of = with_one_cache_each}, 40, 40 << 10);
}

TEST(RandomCalls, BetweenNodes) {
  const auto in_threes = [](int rank) { return Place{static_cast<std::uint64_t>(rank / 3)}; };
  const auto in_turn = [](int rank) { return Place{static_cast<std::uint64_t>(rank % 3)}; };
  run_random_calls(9, {.seed = 1, .place_of = in_threes}, 70, 2500 << 10);
  run_random_calls(5, {.seed = 2, .place_of = in_threes}, 70, 2500 << 10);
  run_random_calls(7, {.seed = 3, .place_of = in_turn}, 70, 2500 << 10);
}

}  // namespace
}  // namespace troupe::testing
