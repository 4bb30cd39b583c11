#include <array>

#include "world.h"

namespace {

TEST_F(Errors, NameTheRankTheCallTheValueAndTheRange) {
  const int value = 0;
  const std::string expected = "rank " + std::to_string(rank_in(MPI_COMM_WORLD)) +
                               ": MPI_Send: the destination rank is 99, but must be from 0 to " +
                               std::to_string(size_of() - 1);
  EXPECT_THAT(MPI_Send(&value, 1, MPI_INT, 99, 0, world), IsError(MPI_ERR_RANK, expected));
}

TEST_F(Errors, LeaveNoCommunicatorBehind) {
  MPI_Comm copy = MPI_COMM_NULL;
  EXPECT_THAT(MPI_Comm_idup(world, &copy, nullptr), IsError(MPI_ERR_ARG, "request"));
  EXPECT_EQ(copy, MPI_COMM_NULL);
}

TEST_F(Errors, HaveTheRightClassForEachBadArgument) {
  int value = 0;
  float real = 0;
  MPI_Comm comm = world;
  EXPECT_THAT(MPI_Send(&value, -3, MPI_INT, 0, 0, world), IsError(MPI_ERR_COUNT, "-3"));
  EXPECT_THAT(MPI_Send_c(&value, MPI_Count{1} << 62, MPI_INT, 0, 0, world),
              IsError(MPI_ERR_COUNT, "at most"));
  EXPECT_THAT(MPI_Send(&value, 1, MPI_INT, 0, MPI_ANY_TAG, world),
              IsError(MPI_ERR_TAG, "0 to 2147483647"));
  EXPECT_THAT(MPI_Send(nullptr, 1, MPI_INT, 0, 0, world), IsError(MPI_ERR_BUFFER, "null"));
  EXPECT_THAT(MPI_Send(&value, 1, MPI_DATATYPE_NULL, 0, 0, world),
              IsError(MPI_ERR_TYPE, "MPI_DATATYPE_NULL"));
  EXPECT_THAT(MPI_Send(&value, 1, MPI_INT, 0, 0, MPI_COMM_NULL),
              IsError(MPI_ERR_COMM, "MPI_COMM_NULL"));
  EXPECT_THAT(MPI_Recv(&value, 1, MPI_INT, -70, 0, world, MPI_STATUS_IGNORE),
              IsError(MPI_ERR_RANK, "-70"));
  EXPECT_THAT(MPI_Irecv(&value, 1, MPI_INT, 0, 0, world, nullptr), IsError(MPI_ERR_ARG, "request"));
  EXPECT_THAT(MPI_Bcast(&value, 1, MPI_INT, size_of(), world), IsError(MPI_ERR_ROOT, "from 0 to"));
  EXPECT_THAT(MPI_Bcast(MPI_IN_PLACE, 1, MPI_INT, 0, world),
              IsError(MPI_ERR_BUFFER, "MPI_IN_PLACE"));
  EXPECT_THAT(MPI_Allreduce(MPI_IN_PLACE, &real, 1, MPI_FLOAT, MPI_BOR, world),
              IsError(MPI_ERR_OP, "MPI_BOR"));
  EXPECT_THAT(MPI_Allreduce(MPI_IN_PLACE, &real, 1, MPI_FLOAT, MPI_OP_NULL, world),
              IsError(MPI_ERR_OP, "MPI_OP_NULL"));
  EXPECT_THAT(MPI_Allgather(&value, 1, MPI_INT, &real, 1, MPI_CHAR, MPI_COMM_SELF),
              IsError(MPI_ERR_TRUNCATE, "4 bytes"));
  EXPECT_THAT(MPI_Comm_split(world, -5, 0, &comm), IsError(MPI_ERR_ARG, "-5"));
  comm = MPI_COMM_WORLD;
  EXPECT_THAT(MPI_Comm_free(&comm), IsError(MPI_ERR_COMM, "MPI_COMM_WORLD"));
  EXPECT_THAT(MPI_Error_class(-1, &value), IsError(MPI_ERR_ARG, "-1"));
  EXPECT_THAT(MPI_Init(nullptr, nullptr), IsError(MPI_ERR_OTHER, "already"));
  EXPECT_THAT(MPI_Close_port("x"), IsError(MPI_ERR_PORT, "MPI_Close_port"));
  EXPECT_EQ(text_of(MPI_ERR_TAG), "invalid tag (MPI_ERR_TAG)");
}

TEST_F(Errors, CatchStaleHandles) {
  MPI_Comm comm;
  MPI_Comm_dup(world, &comm);
  const MPI_Comm stale = comm;
  MPI_Comm_free(&comm);
  MPI_Request request;
  MPI_Irecv(nullptr, 0, MPI_INT, MPI_PROC_NULL, 0, world, &request);
  EXPECT_THAT(MPI_Barrier(stale), IsError(MPI_ERR_COMM, "freed"));
  MPI_Request copy = request;
  MPI_Wait(&request, MPI_STATUS_IGNORE);
  EXPECT_THAT(MPI_Wait(&copy, MPI_STATUS_IGNORE), IsError(MPI_ERR_REQUEST, "freed"));
}

TEST_F(Errors, ReportTruncationAndWriteNoFurther) {
  for (const int count : {3, 1000, 300'001}) {
    Ints arrived = zeros(count);
    MPI_Status status;
    EXPECT_THAT(MPI_Sendrecv(values_of(rank_in(), count).data(), count, MPI_INT, right(), 4,
                             arrived.data(), 2, MPI_INT, left(), 4, world, &status),
                IsError(MPI_ERR_TRUNCATE,
                        std::to_string(4 * count) + " bytes, but the receive buffer holds 8"));
    Ints expected = values_of(left(), 2);
    expected.resize(arrived.size());
    EXPECT_TRUE(arrived == expected);
    EXPECT_EQ(status.MPI_SOURCE, left());
  }
}

TEST_F(Errors, OfSeveralRequestsAreInTheirStatuses) {
  const std::array sent{1, 2};
  int arrived = 0;
  std::array<MPI_Request, 2> requests{};
  std::array<MPI_Status, 2> statuses{};
  statuses[0].MPI_ERROR = -1;
  MPI_Isend(sent.data(), 2, MPI_INT, right(), 0, world, &requests[0]);
  MPI_Irecv(&arrived, 1, MPI_INT, left(), 0, world, &requests[1]);
  EXPECT_EQ(MPI_Waitall(2, requests.data(), statuses.data()), MPI_ERR_IN_STATUS);
  EXPECT_EQ(statuses[0].MPI_ERROR, MPI_SUCCESS);
  EXPECT_THAT(statuses[1].MPI_ERROR, IsError(MPI_ERR_TRUNCATE, "MPI_Waitall"));
}

std::vector<std::pair<MPI_Comm, int>> calls;
void record_call(MPI_Comm* comm, int* code, ...) { calls.emplace_back(*comm, *code); }

TEST(ErrorHandlers, AreInheritedAndOutliveTheirHandles) {
  calls.clear();
  MPI_Errhandler handler;
  MPI_Comm_create_errhandler(record_call, &handler);
  MPI_Comm parent;
  MPI_Comm child;
  MPI_Comm_dup(world, &parent);
  MPI_Comm_set_errhandler(parent, handler);
  MPI_Comm_dup(parent, &child);
  MPI_Errhandler found;
  MPI_Comm_get_errhandler(child, &found);
  EXPECT_EQ(found, handler);
  MPI_Errhandler_free(&found);
  MPI_Errhandler_free(&handler);
  MPI_Comm_free(&parent);

  const int code = MPI_Bcast(nullptr, 0, MPI_INT, -9, child);
  MPI_Comm_call_errhandler(child, MPI_ERR_OTHER);
  EXPECT_THAT(code, IsError(MPI_ERR_ROOT, "-9"));
  EXPECT_THAT(calls,
              testing::ElementsAre(std::pair(child, code), std::pair(child, int{MPI_ERR_OTHER})));
  MPI_Comm_free(&child);
}

}  // namespace
