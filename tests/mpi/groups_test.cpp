// Groups, intercommunicators and topologies.
#include <array>

#include "world.h"

namespace {

using testing::ElementsAre;

MPI_Group group_of(MPI_Comm comm) {
  MPI_Group group;
  MPI_Comm_group(comm, &group);
  return group;
}

// The members' ranks in the world.
Ints members_of(MPI_Group group) {
  int size = 0;
  MPI_Group_size(group, &size);
  Ints ranks = values_of(0, size);
  MPI_Group_translate_ranks(group, size, values_of(0, size).data(), group_of(world), ranks.data());
  return ranks;
}

Ints ranks_from(int first, int stride) {
  Ints ranks;
  for (int rank = first; rank < size_of(); rank += stride) ranks.push_back(rank);
  return ranks;
}

TEST(Groups, CombineAndMakeCommunicators) {
  int range[1][3] = {{0, size_of() - 1, 2}};
  MPI_Group evens;
  MPI_Group odds;
  MPI_Group both;
  MPI_Group_range_incl(group_of(world), 1, range, &evens);
  MPI_Group_difference(group_of(world), evens, &odds);
  MPI_Group_union(odds, evens, &both);
  EXPECT_EQ(members_of(odds), ranks_from(1, 2));
  int result = 0;
  MPI_Group_compare(both, group_of(world), &result);
  EXPECT_EQ(result, size_of() == 1 ? MPI_IDENT : MPI_SIMILAR);

  std::array<MPI_Comm, 2> comms{};
  MPI_Comm_create(world, rank_in() % 2 == 0 ? evens : odds, &comms[0]);
  MPI_Comm_create_group(world, rank_in() % 2 == 0 ? evens : odds, 3, &comms[1]);
  for (MPI_Comm& comm : comms) {
    Ints all = zeros(size_of(comm));
    const int own = rank_in();
    MPI_Allgather(&own, 1, MPI_INT, all.data(), 1, MPI_INT, comm);
    EXPECT_EQ(all, ranks_from(rank_in() % 2, 2));
    MPI_Comm_free(&comm);
  }
}

// The even ranks, facing the odd ones.
class Intercommunicator : public testing::Test {
 protected:
  void SetUp() override {
    if (size_of() == 1) GTEST_SKIP() << "it takes two ranks";
    MPI_Comm local;
    MPI_Comm_split(world, rank_in() % 2, 0, &local);
    MPI_Intercomm_create(local, 0, world, is_even_ ? 1 : 0, 9, &inter_);
    MPI_Comm_free(&local);
  }
  void TearDown() override {
    if (inter_ != MPI_COMM_NULL) MPI_Comm_free(&inter_);
  }

  int own_ = rank_in();
  bool is_even_ = own_ % 2 == 0;
  Ints others_ = ranks_from(is_even_ ? 1 : 0, 2);
  MPI_Comm inter_ = MPI_COMM_NULL;
};

TEST_F(Intercommunicator, RunsCollectivesAcross) {
  MPI_Barrier(inter_);
  Ints all(others_.size());
  MPI_Allgather(&own_, 1, MPI_INT, all.data(), 1, MPI_INT, inter_);
  EXPECT_EQ(all, others_);
  int value = -1;
  MPI_Allreduce(&own_, &value, 1, MPI_INT, MPI_MAX, inter_);
  EXPECT_EQ(value, others_.back());

  const int root = is_even_ ? 0 : (own_ == 1 ? MPI_ROOT : MPI_PROC_NULL);
  value = own_;
  MPI_Bcast(&value, 1, MPI_INT, root, inter_);
  EXPECT_EQ(value, is_even_ ? 1 : own_);
  MPI_Reduce(&own_, &value, 1, MPI_INT, MPI_MAX, root, inter_);
  EXPECT_TRUE(root != MPI_ROOT || value == others_.back());
  MPI_Scatter(others_.data(), 1, MPI_INT, &value, 1, MPI_INT, root, inter_);
  EXPECT_TRUE(!is_even_ || value == own_);
}

TEST_F(Intercommunicator, ScattersTheOtherGroupsReduction) {
  const auto other_count = static_cast<int>(others_.size());
  Ints share = zeros(other_count);
  MPI_Reduce_scatter_block(values_of(own_, size_of(inter_) * other_count).data(), share.data(),
                           other_count, MPI_INT, MPI_MAX, inter_);
  Ints expected = values_of(others_.back(), other_count);
  for (int& value : expected) value += rank_in(inter_) * other_count;
  EXPECT_EQ(share, expected);
}

TEST_F(Intercommunicator, IsRefusedWhereOneGroupIsNeeded) {
  MPI_Comm_set_errhandler(inter_, MPI_ERRORS_RETURN);
  EXPECT_THAT(MPI_Scan(MPI_IN_PLACE, &own_, 1, MPI_INT, MPI_SUM, inter_),
              IsError(MPI_ERR_COMM, "MPI_Intercomm_merge"));
  MPI_File file = MPI_FILE_NULL;
  EXPECT_THAT(MPI_File_open(inter_, "unused", MPI_MODE_RDONLY, MPI_INFO_NULL, &file),
              IsError(MPI_ERR_COMM, "intercommunicator"));
}

TEST_F(Intercommunicator, SplitsAndMerges) {
  MPI_Comm pair;
  MPI_Comm_split(inter_, own_ / 2, 0, &pair);
  EXPECT_EQ(pair == MPI_COMM_NULL, (own_ ^ 1) >= size_of());
  if (pair != MPI_COMM_NULL) {
    int value = own_;
    MPI_Sendrecv_replace(&value, 1, MPI_INT, 0, 0, 0, 0, pair, MPI_STATUS_IGNORE);
    EXPECT_EQ(value, own_ ^ 1);
    MPI_Comm_free(&pair);
  }
  MPI_Comm merged;
  MPI_Intercomm_merge(inter_, is_even_, &merged);
  Ints expected = ranks_from(1, 2);
  std::ranges::copy(ranks_from(0, 2), std::back_inserter(expected));
  EXPECT_EQ(members_of(group_of(merged)), expected);
  MPI_Comm_free(&merged);
}

TEST_F(Intercommunicator, DisconnectingWaitsForTheOtherGroup) {
  Ints data = values_of(own_, 100'000);
  MPI_Request request;
  if (own_ == 0) {
    MPI_Isend(data.data(), 100'000, MPI_INT, 0, 0, inter_, &request);
    MPI_Request_free(&request);
  }
  if (own_ == 1) MPI_Recv(data.data(), 100'000, MPI_INT, 0, 0, inter_, MPI_STATUS_IGNORE);
  MPI_Comm_disconnect(&inter_);
  EXPECT_TRUE(own_ != 1 || data == values_of(0, 100'000));
  std::ranges::fill(data, 0);
  MPI_Barrier(world);
}

TEST_F(Errors, OfAnOperationReachTheRootOfAnIntercommunicator) {
  if (size_of() == 1) GTEST_SKIP() << "it takes two ranks";
  MPI_Comm local;
  MPI_Comm inter;
  const bool is_root = rank_in() == 0;
  MPI_Comm_split(world, is_root, 0, &local);
  MPI_Intercomm_create(local, 0, world, is_root, 0, &inter);
  double value = 0;
  EXPECT_THAT(MPI_Reduce(&value, &value, 1, MPI_DOUBLE, MPI_BAND, is_root ? MPI_ROOT : 0, inter),
              IsError(MPI_ERR_OP, "MPI_BAND"));
  for (MPI_Comm comm : {local, inter}) MPI_Comm_free(&comm);
}

TEST(Topologies, GridsExchangeWithTheirNeighbors) {
  // In the second dimension a rank is both of its own neighbours; in the third it has none.
  MPI_Comm grid;
  MPI_Cart_create(world, 3, std::array{size_of(), 1, 1}.data(), std::array{1, 1, 0}.data(), 1,
                  &grid);
  std::array<int, 2> neighbors{};
  MPI_Cart_shift(grid, 0, 1, &neighbors[0], &neighbors[1]);
  EXPECT_THAT(neighbors, ElementsAre(left(), right()));
  const Ints sent = values_of(rank_in(), 6);
  Ints arrived(6, -1);
  MPI_Neighbor_alltoall(sent.data(), 1, MPI_INT, arrived.data(), 1, MPI_INT, grid);
  EXPECT_THAT(arrived, ElementsAre(values_of(left(), 2)[1], values_of(right(), 1)[0], sent[3],
                                   sent[2], -1, -1));

  MPI_Comm slice;
  MPI_Cart_sub(grid, std::array{0, 1, 1}.data(), &slice);
  EXPECT_EQ(size_of(slice), 1);
  MPI_Comm_free(&slice);
  MPI_Comm_free(&grid);
}

TEST(Topologies, AGraphNamesEachRanksNeighbors) {
  Ints ends;
  Ints edges;
  for (int rank = 0; rank < size_of(); ++rank) {
    edges.insert(edges.end(), {(rank + size_of() - 1) % size_of(), (rank + 1) % size_of()});
    ends.push_back(2 * rank + 2);
  }
  MPI_Comm ring = MPI_COMM_NULL;
  MPI_Graph_create(world, size_of(), ends.data(), edges.data(), 0, &ring);
  std::array<int, 2> found{};
  MPI_Graph_neighbors(ring, rank_in(), 2, found.data());
  EXPECT_THAT(found, ElementsAre(left(), right()));
  const int own = rank_in();
  found = {-1, -1};
  MPI_Neighbor_allgather(&own, 1, MPI_INT, found.data(), 1, MPI_INT, ring);
  EXPECT_THAT(found, ElementsAre(left(), right()));
  MPI_Comm_free(&ring);
}

TEST(Topologies, OneRankMayDescribeADistributedGraph) {
  const Ints sources = values_of(0, size_of());
  Ints destinations = sources;
  std::ranges::rotate(destinations, destinations.begin() + 1);
  MPI_Comm ring;
  MPI_Dist_graph_create(world, rank_in() == 0 ? size_of() : 0, sources.data(),
                        Ints(sources.size(), 1).data(), destinations.data(), sources.data(),
                        MPI_INFO_NULL, 0, &ring);
  std::array<int, 4> edges{};
  MPI_Dist_graph_neighbors(ring, 1, &edges[0], &edges[1], 1, &edges[2], &edges[3]);
  EXPECT_THAT(edges, ElementsAre(left(), left(), right(), rank_in()));
  MPI_Neighbor_allgather(&edges[3], 1, MPI_INT, &edges[2], 1, MPI_INT, ring);
  EXPECT_EQ(edges[2], left());
  MPI_Comm_free(&ring);
}

}  // namespace
