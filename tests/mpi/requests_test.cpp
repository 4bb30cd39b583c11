#include <array>

#include "world.h"

namespace {

using testing::Each;
using testing::ElementsAre;

// Receives for tags 0 and 2 from the left, around a null request.
class Requests : public testing::Test {
 protected:
  void SetUp() override {
    MPI_Irecv(&values_[0], 1, MPI_INT, left(), 0, world, &requests_[0]);
    MPI_Irecv(&values_[2], 1, MPI_INT, left(), 2, world, &requests_[2]);
  }
  void TearDown() override {
    EXPECT_THAT(requests_, Each(MPI_REQUEST_NULL));
    EXPECT_THAT(values_, ElementsAre(0, -1, 2));
  }
  // The barrier lets every rank finish checking that it has not come.
  static void send(int tag) {
    MPI_Barrier(world);
    MPI_Send(&tag, 1, MPI_INT, right(), tag, world);
  }

  std::array<int, 3> values_{-1, -1, -1};
  std::array<MPI_Request, 3> requests_{MPI_REQUEST_NULL, MPI_REQUEST_NULL, MPI_REQUEST_NULL};
  std::array<MPI_Status, 3> statuses_{};
  int flag_ = 1;
  int index_ = -1;
};

TEST_F(Requests, CompleteOneAtATime) {
  MPI_Test(&requests_[0], &flag_, &statuses_[0]);
  EXPECT_FALSE(flag_);
  send(0);
  while (!flag_) MPI_Request_get_status(requests_[0], &flag_, &statuses_[0]);
  EXPECT_EQ(statuses_[0].MPI_TAG, 0);
  MPI_Test(&requests_[0], &flag_, MPI_STATUS_IGNORE);
  send(2);
  MPI_Wait(&requests_[2], &statuses_[2]);
  statuses_[1].MPI_ERROR = -1;
  MPI_Wait(&requests_[1], &statuses_[1]);
  EXPECT_EQ(statuses_[1].MPI_ERROR, MPI_SUCCESS);
  EXPECT_EQ(statuses_[2].MPI_TAG, 2);
  EXPECT_EQ(std::tuple(statuses_[1].MPI_SOURCE, statuses_[1].MPI_TAG, count_in(statuses_[1])),
            std::tuple(MPI_ANY_SOURCE, MPI_ANY_TAG, 0));
}

TEST_F(Requests, CompleteAllOrNone) {
  send(0);
  for (flag_ = 0; !flag_;) MPI_Request_get_status(requests_[0], &flag_, MPI_STATUS_IGNORE);
  MPI_Testall(3, requests_.data(), &flag_, statuses_.data());
  EXPECT_FALSE(flag_);
  EXPECT_NE(requests_[0], MPI_REQUEST_NULL);
  send(2);
  MPI_Waitall(3, requests_.data(), statuses_.data());
  EXPECT_EQ(std::tuple(statuses_[0].MPI_TAG, statuses_[1].MPI_TAG, statuses_[2].MPI_TAG),
            std::tuple(0, MPI_ANY_TAG, 2));
}

TEST_F(Requests, CompleteAny) {
  MPI_Testany(3, requests_.data(), &index_, &flag_, &statuses_[0]);
  EXPECT_EQ(std::tuple(flag_, index_), std::tuple(0, MPI_UNDEFINED));
  send(2);
  MPI_Waitany(3, requests_.data(), &index_, &statuses_[0]);
  EXPECT_EQ(std::tuple(index_, statuses_[0].MPI_TAG), std::tuple(2, 2));
  send(0);
  while (!flag_) MPI_Testany(3, requests_.data(), &index_, &flag_, MPI_STATUS_IGNORE);
  EXPECT_EQ(index_, 0);
  MPI_Testany(3, requests_.data(), &index_, &flag_, MPI_STATUS_IGNORE);
  EXPECT_EQ(std::tuple(flag_, index_), std::tuple(1, MPI_UNDEFINED));
}

TEST_F(Requests, CompleteSome) {
  int count = -1;
  std::array<int, 3> indices{};
  MPI_Testsome(3, requests_.data(), &count, indices.data(), statuses_.data());
  EXPECT_EQ(count, 0);
  send(2);
  MPI_Waitsome(3, requests_.data(), &count, indices.data(), statuses_.data());
  EXPECT_EQ(std::tuple(count, indices[0], statuses_[0].MPI_TAG), std::tuple(1, 2, 2));
  send(0);
  for (count = 0; count == 0;)
    MPI_Testsome(3, requests_.data(), &count, indices.data(), MPI_STATUSES_IGNORE);
  MPI_Waitsome(3, requests_.data(), &count, indices.data(), MPI_STATUSES_IGNORE);
  EXPECT_EQ(count, MPI_UNDEFINED);
}

TEST(FreedRequests, StillComplete) {
  const Ints sent = values_of(rank_in(), counts.back());
  Ints arrived = zeros(counts.back());
  MPI_Request request;
  MPI_Isend(sent.data(), counts.back(), MPI_INT, right(), 0, world, &request);
  MPI_Request_free(&request);
  MPI_Recv(arrived.data(), counts.back(), MPI_INT, left(), 0, world, MPI_STATUS_IGNORE);
  MPI_Barrier(world);
  EXPECT_TRUE(arrived == values_of(left(), counts.back()));
}

}  // namespace
