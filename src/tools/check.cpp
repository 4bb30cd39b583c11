#include "tools/check.h"

#include <fmt/format.h>
#include <mpi.h>

#include "base/archive.h"
#include "runtime/process.h"
#include "tools/survey.h"

namespace troupe::tools {
namespace {

constexpr int small_bytes = 8;
constexpr int large_bytes = 1 << 20;
constexpr double seconds_for_each_size = 0.05;
constexpr std::size_t fewest_trips = 5;

// The ping-pong by which two ranks measure the latency and bandwidth between them.
class PingPong {
 public:
  explicit PingPong(int partner) : partner_(partner) {}

  // The median time one way. The first byte says whether another trip follows.
  double serve(int bytes) {
    std::vector<double> times;
    const double end = MPI_Wtime() + seconds_for_each_size;
    for (bool has_more = true; has_more;) {
      const double start = MPI_Wtime();
      has_more = start < end || times.size() + 1 < fewest_trips;
      data_.front() = has_more ? 1 : 0;
      send(bytes);
      receive(bytes);
      times.push_back((MPI_Wtime() - start) / 2);
    }
    std::ranges::sort(times);
    return times[times.size() / 2];
  }

  void answer(int bytes) {
    do {
      receive(bytes);
      send(bytes);
    } while (data_.front() != 0);
  }

 private:
  void send(int bytes) { MPI_Send(data_.data(), bytes, MPI_BYTE, partner_, 0, MPI_COMM_WORLD); }
  void receive(int bytes) {
    MPI_Recv(data_.data(), bytes, MPI_BYTE, partner_, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
  }

  int partner_;
  std::vector<char> data_ = std::vector<char>(large_bytes);
};

template <typename Value>
void send_to(int rank, const Value& value) {
  const std::string bytes = to_bytes(value);
  MPI_Send(bytes.data(), static_cast<int>(bytes.size()), MPI_BYTE, rank, 1, MPI_COMM_WORLD);
}

template <typename Value>
Value receive_from(int rank) {
  MPI_Status status;
  MPI_Probe(rank, 1, MPI_COMM_WORLD, &status);
  int count = 0;
  MPI_Get_count(&status, MPI_BYTE, &count);
  std::string bytes(static_cast<std::size_t>(count), '\0');
  MPI_Recv(bytes.data(), count, MPI_BYTE, rank, 1, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
  return from_bytes<Value>(bytes).value();
}

// The lower of the two ranks gets the result.
std::optional<Pair> measure(int rank, int partner) {
  const std::string name = fmt::format("{} (rank {})", host_name(), rank);
  PingPong ping_pong(partner);
  if (rank > partner) {
    send_to(partner, name);
    for (const int bytes : {small_bytes, large_bytes}) ping_pong.answer(bytes);
    return std::nullopt;
  }
  Pair pair{.first = name, .second = receive_from<std::string>(partner)};
  pair.microseconds = 1e6 * ping_pong.serve(small_bytes);
  pair.megabytes_per_second = 1e-6 * large_bytes / ping_pong.serve(large_bytes);
  Engine& engine = Process::get().engine;
  const EngineLock::Held held(engine.progress.lock());
  pair.route = engine.messaging.routes.describe(Process::get().everyone().member(partner));
  return pair;
}

void print_table(const std::vector<Pair>& pairs) {
  const Pair typical = typical_of(pairs);
  std::size_t width = 0;
  for (const Pair& pair : pairs) width = std::max({width, pair.first.size(), pair.second.size()});
  fmt::print("{:{}}  {:{}}  {:>11}  {:>13}  route\n", "from", width, "to", width, "latency",
             "bandwidth");
  int outliers = 0;
  for (const Pair& pair : pairs) {
    const std::vector<std::string> oddities = oddities_of(pair, typical);
    outliers += oddities.empty() ? 0 : 1;
    fmt::print("{:{}}  {:{}}  {:8.2f} us  {:8.0f} MB/s  {}{}{}\n", pair.first, width, pair.second,
               width, pair.microseconds, pair.megabytes_per_second, pair.route,
               oddities.empty() ? "" : "  <- OUTLIER: ", fmt::join(oddities, ", "));
  }
  fmt::print(
      "\nPairs: {}. Outliers: {}. Medians: {:.2f} us one way at 8 B, and {:.0f} MB/s at 1 MiB.\n",
      pairs.size(), outliers, typical.microseconds, typical.megabytes_per_second);
}

// The first rank of each node, found without a message, so that a failure names the pair at fault.
std::vector<int> find_leaders(int size) {
  std::vector<int> leaders;
  std::set<std::uint64_t> nodes;
  const EngineLock::Held held(Process::get().engine.progress.lock());
  const Communicator& everyone = Process::get().everyone();
  for (int rank = 0; rank < size; ++rank) {
    if (nodes.insert(everyone.world().agreed_node_of(everyone.group().peer(rank))).second)
      leaders.push_back(rank);
  }
  return leaders;
}

std::vector<Pair> measure_own_pairs(int rank, const std::vector<int>& leaders) {
  const auto nodes = static_cast<int>(leaders.size());
  const auto node = static_cast<int>(std::ranges::find(leaders, rank) - leaders.begin());
  std::map<int, Pair> by_partner;
  for (int round = 0; round < round_count(nodes); ++round) {
    const std::optional<int> partner = partner_of(node, round, nodes);
    if (!partner) continue;
    if (auto pair = measure(rank, leaders[static_cast<std::size_t>(*partner)]))
      by_partner[*partner] = std::move(*pair);
  }
  std::vector<Pair> pairs;
  pairs.reserve(by_partner.size());
  for (auto& entry : by_partner) pairs.push_back(std::move(entry.second));
  return pairs;
}

}  // namespace

void check_cluster() {
  MPI_Init(nullptr, nullptr);
  int rank = 0;
  int size = 0;
  MPI_Comm_rank(MPI_COMM_WORLD, &rank);
  MPI_Comm_size(MPI_COMM_WORLD, &size);
  std::vector<int> leaders = find_leaders(size);
  if (leaders.size() == 1) {
    if (rank == 0)
      fmt::print(
          "There is only one node, {}; run this under a launcher, with a rank on every node.\n",
          host_name());
    if (size > 1) leaders.push_back(1);
  }

  if (std::ranges::count(leaders, rank) > 0) {
    std::vector<Pair> pairs = measure_own_pairs(rank, leaders);
    if (rank != 0) {
      send_to(0, pairs);
    } else if (size > 1) {
      for (const int leader : std::span(leaders).subspan(1))
        std::ranges::move(receive_from<std::vector<Pair>>(leader), std::back_inserter(pairs));
      print_table(pairs);
    }
  }
  MPI_Finalize();
}

}  // namespace troupe::tools
