// Collectives with unequal blocks, derived types and user operations, and in their other forms.
#include <array>
#include <numeric>

#include "world.h"

namespace {

// Rank r has r % 3 units, and the blocks lie in reverse order with gaps between.
struct Uneven {
  explicit Uneven(int unit) {
    for (int rank = 0; rank < size_of(); ++rank) {
      counts.push_back(count_of(rank, unit));
      places.push_back((size_of() - 1 - rank) * 3 * unit);
    }
    filled = zeros(3 * unit * size_of());
    for (int rank = 0; const int place : places) {
      std::ranges::copy(values_of(rank, count_of(rank, unit)), filled.begin() + place);
      ++rank;
    }
  }
  static int count_of(int rank, int unit) { return rank % 3 * unit; }

  Ints counts;
  Ints places;
  Ints filled;
};

TEST(VariedCollectives, GatherScatterAndAllgather) {
  for (const int unit : {1, 20'000}) {
    const Uneven blocks(unit);
    const int count = Uneven::count_of(rank_in(), unit);
    const int root = size_of() - 1;
    Ints own = zeros(count);
    MPI_Scatterv(blocks.filled.data(), blocks.counts.data(), blocks.places.data(), MPI_INT,
                 own.data(), count, MPI_INT, root, world);
    EXPECT_TRUE(own == values_of(rank_in(), count));
    Ints all(blocks.filled.size());
    MPI_Gatherv(own.data(), count, MPI_INT, all.data(), blocks.counts.data(), blocks.places.data(),
                MPI_INT, root, world);
    EXPECT_TRUE(rank_in() != root || all == blocks.filled);
    MPI_Allgatherv(rank_in() == root ? MPI_IN_PLACE : own.data(), count, MPI_INT, all.data(),
                   blocks.counts.data(), blocks.places.data(), MPI_INT, world);
    EXPECT_TRUE(all == blocks.filled);
  }
}

TEST(VariedCollectives, DisplacementsMayBeAddresses) {
  const int sent = 7;
  int arrived = 0;
  const MPI_Count bytes = sizeof arrived;
  MPI_Aint address = 0;
  MPI_Get_address(&arrived, &address);
  MPI_Gatherv_c(&sent, bytes, MPI_BYTE, MPI_BOTTOM, &bytes, &address, MPI_BYTE, 0, MPI_COMM_SELF);
  EXPECT_EQ(arrived, sent);
}

TEST(VariedCollectives, AlltoallInEachShape) {
  for (const int count : {1, 30'000}) {
    const Ints original = values_of(rank_in(), size_of() * count);
    Ints transposed = all_values(count);
    for (int& value : transposed) value += rank_in() * count;
    Ints data(original.size());
    const Ints lengths(static_cast<std::size_t>(size_of()), count);
    Ints places(lengths.size());
    std::exclusive_scan(lengths.begin(), lengths.end(), places.begin(), 0);
    MPI_Alltoall(original.data(), count, MPI_INT, data.data(), count, MPI_INT, world);
    EXPECT_TRUE(data == transposed);
    MPI_Alltoallv(MPI_IN_PLACE, nullptr, nullptr, MPI_DATATYPE_NULL, data.data(), lengths.data(),
                  places.data(), MPI_INT, world);
    EXPECT_TRUE(data == original);
    for (int& place : places) place *= 4;
    const std::vector types(lengths.size(), MPI_INT);
    MPI_Alltoallw(original.data(), lengths.data(), places.data(), types.data(), data.data(),
                  lengths.data(), places.data(), types.data(), world);
    EXPECT_TRUE(data == transposed);
  }
}

TEST(VariedCollectives, ReduceScatterAndScans) {
  for (const int unit : {1, 20'000}) {
    const Uneven blocks(unit);
    const int before = std::accumulate(blocks.counts.begin(), blocks.counts.begin() + rank_in(), 0);
    Ints data =
        values_of(rank_in(), std::accumulate(blocks.counts.begin(), blocks.counts.end(), 0));
    Ints expected = zeros(Uneven::count_of(rank_in(), unit));
    std::iota(expected.begin(), expected.end(), values_of(size_of() - 1, 1)[0] + before);
    MPI_Reduce_scatter(MPI_IN_PLACE, data.data(), blocks.counts.data(), MPI_INT, MPI_MAX, world);
    data.resize(expected.size());
    EXPECT_TRUE(data == expected);
  }
  const int one = 1;
  std::array sums{-1, -1};
  MPI_Scan(&one, &sums[0], 1, MPI_INT, MPI_SUM, world);
  MPI_Exscan(&one, &sums[1], 1, MPI_INT, MPI_SUM, world);
  EXPECT_THAT(sums, testing::ElementsAre(rank_in() + 1, rank_in() == 0 ? -1 : rank_in()));
}

TEST(VariedCollectives, RanksMayLayOutTheSameDataDifferently) {
  constexpr int count = 50'000;
  MPI_Datatype alternate;
  MPI_Type_vector(count, 1, 2, MPI_INT, &alternate);
  const bool is_spread = rank_in() % 2 == 1;
  Ints data(std::size_t{2} * count, 1);
  MPI_Allreduce(MPI_IN_PLACE, data.data(), is_spread ? 1 : count,
                is_spread ? committed(alternate) : MPI_INT, MPI_SUM, world);
  EXPECT_EQ(std::pair(data[1], data[2 * count - 2]),
            is_spread ? std::pair(1, size_of()) : std::pair(size_of(), 1));
  data = values_of(0, 2 * count);
  MPI_Bcast(data.data(), is_spread ? 1 : count, is_spread ? alternate : MPI_INT, 0, world);
  EXPECT_EQ(std::pair(data[1], data[10]), std::pair(1, is_spread ? 5 : 10));
  MPI_Type_free(&alternate);
}

TEST(VariedCollectives, EmptyDataKeepsRanksInStep) {
  MPI_Datatype empty;
  MPI_Type_contiguous(0, MPI_INT, &empty);
  const int count = rank_in() % 2 * 7;
  const MPI_Datatype type = count > 0 ? committed(empty) : MPI_INT;
  MPI_Bcast(nullptr, count, type, 0, world);
  MPI_Allreduce(nullptr, nullptr, count, type, MPI_SUM, world);
  MPI_Alltoall(nullptr, count, type, nullptr, count, type, world);
  MPI_Gather(nullptr, count, type, nullptr, count, type, 0, world);
  MPI_Reduce_scatter_block(nullptr, nullptr, count, type, MPI_SUM, world);
  MPI_Exscan(nullptr, nullptr, count, type, MPI_SUM, world);
  MPI_Type_free(&empty);
  int value = rank_in() + 5;
  MPI_Bcast(&value, 1, MPI_INT, 0, world);
  EXPECT_EQ(value, 5);
}

// Appends decimal digits, held as a value, a gap and a power of ten.
void append_digits(void* in, void* in_out, int* length, MPI_Datatype* /*type*/) {
  for (std::ptrdiff_t item = 0; item < *length; ++item) {
    const long* first = static_cast<long*>(in) + 3 * item;
    long* second = static_cast<long*>(in_out) + 3 * item;
    second[0] += first[0] * second[2];
    second[2] *= first[2];
  }
}

TEST(VariedCollectives, UserOperationsKeepRankOrderAndOutliveTheirHandles) {
  MPI_Datatype digits;
  MPI_Type_vector(2, 1, 2, MPI_LONG, &digits);
  MPI_Op append;
  MPI_Op_create(append_digits, 0, &append);
  using Item = std::array<long, 3>;
  long expected = 0;
  for (int rank = 0; rank < size_of(); ++rank) expected = 10 * expected + rank + 1;
  std::vector<Item> few(1, {rank_in() + 1, -1, 10});
  std::vector<Item> many(20'000, few[0]);
  std::array<MPI_Request, 2> requests{};
  MPI_Iallreduce(MPI_IN_PLACE, many.data(), 20'000, committed(digits), append, world, &requests[0]);
  MPI_Iallreduce(MPI_IN_PLACE, few.data(), 1, digits, append, world, &requests[1]);
  MPI_Op_free(&append);
  MPI_Type_free(&digits);
  MPI_Waitall(2, requests.data(), MPI_STATUSES_IGNORE);
  EXPECT_EQ(std::pair(few[0][0], few[0][1]), std::pair(expected, -1L));
  EXPECT_TRUE(many == std::vector(20'000, few[0]));
}

TEST(VariedCollectives, ANonblockingOneMayStraddleABarrier) {
  int sum = 1;
  MPI_Request request;
  if (rank_in() != 0) MPI_Barrier(world);
  MPI_Iallreduce(MPI_IN_PLACE, &sum, 1, MPI_INT, MPI_SUM, world, &request);
  if (rank_in() == 0) MPI_Barrier(world);
  MPI_Wait(&request, MPI_STATUS_IGNORE);
  EXPECT_EQ(sum, size_of());
}

TEST(VariedCollectives, PersistentOnesStartInAnyOrder) {
  std::array values{0, 0};
  std::array<MPI_Request, 2> requests{};
  MPI_Allreduce_init(MPI_IN_PLACE, &values[0], 1, MPI_INT, MPI_SUM, world, MPI_INFO_NULL,
                     &requests[0]);
  MPI_Bcast_init(&values[1], 1, MPI_INT, 0, world, MPI_INFO_NULL, &requests[1]);
  if (rank_in() % 2 == 1) std::swap(requests[0], requests[1]);
  for (int turn = 0; turn < 3; ++turn) {
    values = {turn, turn + rank_in()};
    MPI_Startall(2, requests.data());
    MPI_Waitall(2, requests.data(), MPI_STATUSES_IGNORE);
    EXPECT_THAT(values, testing::ElementsAre(turn * size_of(), turn));
  }
  for (MPI_Request& request : requests) MPI_Request_free(&request);
}

}  // namespace
