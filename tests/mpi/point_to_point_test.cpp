#include <array>

#include "world.h"

namespace {

TEST(PointToPoint, PassesEverySizeRoundARing) {
  for (const int count : counts) {
    Ints arrived = zeros(count + 5);
    MPI_Status status;
    MPI_Sendrecv(values_of(rank_in(), count).data(), count, MPI_INT, right(), 7, arrived.data(),
                 count + 5, MPI_INT, left(), 7, world, &status);
    Ints expected = values_of(left(), count);
    expected.resize(arrived.size());
    EXPECT_TRUE(arrived == expected) << count;
    EXPECT_EQ(std::tuple(status.MPI_SOURCE, status.MPI_TAG, count_in(status)),
              std::tuple(left(), 7, count));
  }
}

TEST(PointToPoint, KeepsOrderAcrossSizesAndWildcards) {
  const Ints sent = values_of(rank_in(), counts.back());
  std::vector<MPI_Request> sends(3 * counts.size());
  for (std::size_t index = 0; index < sends.size(); ++index) {
    MPI_Isend(sent.data(), counts[index * 5 % counts.size()], MPI_INT, right(),
              static_cast<int>(index), world, &sends[index]);
  }
  Ints arrived = zeros(counts.back());
  for (std::size_t index = 0; index < sends.size(); ++index) {
    MPI_Status status;
    MPI_Recv(arrived.data(), counts.back(), MPI_INT, index % 2 == 0 ? left() : MPI_ANY_SOURCE,
             MPI_ANY_TAG, world, &status);
    EXPECT_EQ(status.MPI_TAG, index);
    EXPECT_EQ(count_in(status), counts[index * 5 % counts.size()]);
  }
  MPI_Waitall(static_cast<int>(sends.size()), sends.data(), MPI_STATUSES_IGNORE);
}

TEST(PointToPoint, ReceivesABacklogInReverse) {
  constexpr int backlog = 5000;
  for (int tag = 0; tag < backlog; ++tag) MPI_Send(&tag, 1, MPI_INT, right(), tag, world);
  int wrong = 0;
  for (int tag = backlog - 1; tag >= 0; --tag) {
    int value = -1;
    MPI_Recv(&value, 1, MPI_INT, left(), tag, world, MPI_STATUS_IGNORE);
    wrong += value != tag;
  }
  EXPECT_EQ(wrong, 0);
}

TEST(PointToPoint, SendsToItselfBeforeReceiving) {
  for (const int count : counts) {
    Ints arrived = zeros(count);
    MPI_Send(values_of(3, count).data(), count, MPI_INT, 0, 0, MPI_COMM_SELF);
    MPI_Recv(arrived.data(), count, MPI_INT, 0, 0, MPI_COMM_SELF, MPI_STATUS_IGNORE);
    EXPECT_TRUE(arrived == values_of(3, count)) << count;
  }
}

TEST(PointToPoint, SynchronousSendWaitsForItsReceive) {
  for (const int count : {0, 1}) {
    int value = rank_in();
    MPI_Request request;
    MPI_Issend(&value, count, MPI_INT, right(), 0, world, &request);
    MPI_Probe(left(), 0, world, MPI_STATUS_IGNORE);
    MPI_Barrier(world);
    int is_done = 1;
    MPI_Test(&request, &is_done, MPI_STATUS_IGNORE);
    EXPECT_FALSE(is_done);
    MPI_Barrier(world);
    int arrived = 0;
    MPI_Recv(&arrived, 1, MPI_INT, left(), 0, world, MPI_STATUS_IGNORE);
    MPI_Wait(&request, MPI_STATUS_IGNORE);

    MPI_Irecv(&arrived, 1, MPI_INT, left(), 1, world, &request);
    MPI_Ssend(&value, 1, MPI_INT, right(), 1, world);
    MPI_Wait(&request, MPI_STATUS_IGNORE);
    EXPECT_EQ(arrived, left());
  }
}

TEST(PointToPoint, SendsFromReadOnlyMemory) {
  static const std::array<char, 200'000> constants{1, 2, 3};
  for (const int count : {3, 20'000, 200'000}) {
    std::vector<char> copy(constants.size());
    MPI_Sendrecv(constants.data(), count, MPI_CHAR, right(), 0, copy.data(), count, MPI_CHAR,
                 left(), 0, world, MPI_STATUS_IGNORE);
    EXPECT_TRUE(std::ranges::equal(copy, constants));
  }
}

TEST(PointToPoint, ProbesWithoutTaking) {
  int found = 1;
  MPI_Status status;
  MPI_Iprobe(MPI_ANY_SOURCE, 9, world, &found, &status);
  EXPECT_FALSE(found);
  const std::array<char, 6> sent{"hello"};
  MPI_Send(sent.data(), 6, MPI_CHAR, right(), 3, world);
  while (!found) MPI_Iprobe(MPI_ANY_SOURCE, MPI_ANY_TAG, world, &found, &status);
  EXPECT_EQ(std::tuple(status.MPI_SOURCE, status.MPI_TAG, count_in(status, MPI_SHORT)),
            std::tuple(left(), 3, 3));
  EXPECT_EQ(count_in(status, MPI_INT), MPI_UNDEFINED);
  std::array<char, 6> arrived{};
  MPI_Recv(arrived.data(), 6, MPI_CHAR, left(), 3, world, MPI_STATUS_IGNORE);
  EXPECT_EQ(arrived, sent);
}

TEST(PointToPoint, ProcNullIsThereAtOnceAndEmpty) {
  std::array<MPI_Status, 3> statuses{};
  MPI_Ssend(nullptr, 5, MPI_INT, MPI_PROC_NULL, 0, world);
  MPI_Recv(nullptr, 5, MPI_INT, MPI_PROC_NULL, 0, world, &statuses[0]);
  MPI_Probe(MPI_PROC_NULL, 0, world, &statuses[1]);
  MPI_Request request;
  MPI_Irecv(nullptr, 0, MPI_DATATYPE_NULL, MPI_PROC_NULL, 0, world, &request);
  MPI_Wait(&request, &statuses[2]);
  for (const MPI_Status& status : statuses) {
    EXPECT_EQ(std::tuple(status.MPI_SOURCE, status.MPI_TAG, count_in(status)),
              std::tuple(MPI_PROC_NULL, MPI_ANY_TAG, 0));
  }
}

TEST(PointToPoint, CarriesPairsWithoutTheirPadding) {
  struct Pair {
    double value;
    int location;
    int padding;
    bool operator==(const Pair&) const = default;
  };
  constexpr int count = 20'000;
  const std::vector<Pair> sent(count, {0.5, rank_in(), 1});
  std::vector<Pair> arrived(count, {0, 0, 2});
  MPI_Sendrecv(sent.data(), count, MPI_DOUBLE_INT, right(), 0, arrived.data(), count,
               MPI_DOUBLE_INT, left(), 0, world, MPI_STATUS_IGNORE);
  EXPECT_TRUE(arrived == std::vector<Pair>(count, {0.5, left(), 2}));
}

}  // namespace
