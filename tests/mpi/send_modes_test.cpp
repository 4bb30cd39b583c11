// Point-to-point beyond plain sends and receives.
#include <array>
#include <thread>

#include "world.h"

namespace {

constexpr int large = 100'000;

Ints receive_from_left(int count, int tag = 0) {
  Ints arrived = zeros(count);
  MPI_Recv(arrived.data(), count, MPI_INT, left(), tag, world, MPI_STATUS_IGNORE);
  return arrived;
}

TEST_F(Errors, BufferedSendsAreHeldToTheirBuffer) {
  const Ints sent = values_of(rank_in(), large);
  EXPECT_THAT(MPI_Bsend(sent.data(), large, MPI_INT, right(), 0, world),
              IsError(MPI_ERR_BUFFER, "MPI_Buffer_attach"));
  std::vector<char> room(4 * large + MPI_BSEND_OVERHEAD);
  MPI_Buffer_attach(room.data(), static_cast<int>(room.size()));
  EXPECT_THAT(MPI_Bsend(sent.data(), 2 * large, MPI_INT, right(), 0, world),
              IsError(MPI_ERR_BUFFER, "larger"));
  EXPECT_EQ(MPI_Bsend(sent.data(), large, MPI_INT, right(), 0, world), MPI_SUCCESS);
  EXPECT_TRUE(receive_from_left(large) == values_of(left(), large));
  void* address = nullptr;
  int size = 0;
  MPI_Buffer_detach(static_cast<void*>(&address), &size);
  EXPECT_EQ(std::pair(address, size),
            std::pair(static_cast<void*>(room.data()), static_cast<int>(room.size())));
}

TEST(SendModes, PersistentRequestsSendWhatIsThereAtEachStart) {
  int sent = 0;
  int arrived = -1;
  std::array<MPI_Request, 2> requests{};
  MPI_Recv_init(&arrived, 1, MPI_INT, left(), 0, world, &requests[0]);
  MPI_Ssend_init(&sent, 1, MPI_INT, right(), 0, world, &requests[1]);
  MPI_Waitall(2, requests.data(), MPI_STATUSES_IGNORE);  // Inactive, so it returns.
  for (; sent < 3; ++sent) {
    MPI_Startall(2, requests.data());
    MPI_Waitall(2, requests.data(), MPI_STATUSES_IGNORE);
    EXPECT_EQ(arrived, sent);
  }
  for (MPI_Request& request : requests) MPI_Request_free(&request);
}

TEST(SendModes, PartitionedRequestsPairInTheOrderOfMaking) {
  const Ints sent = values_of(rank_in(), 16);
  Ints arrived = zeros(16);
  std::array<MPI_Request, 4> requests{};
  for (const std::size_t half : {0U, 1U}) {
    MPI_Psend_init(&sent[8 * half], 4, 2, MPI_INT, right(), 0, world, MPI_INFO_NULL,
                   &requests.at(half));
    MPI_Precv_init(&arrived[8 * half], 2, 4, MPI_INT, left(), 0, world, MPI_INFO_NULL,
                   &requests.at(2 + half));
  }
  MPI_Startall(4, requests.data());
  MPI_Pready_range(0, 3, requests[1]);
  for (int has_arrived = 0; !has_arrived;) MPI_Parrived(requests[3], 1, &has_arrived);
  MPI_Pready_list(4, std::array{2, 0, 3, 1}.data(), requests[0]);
  MPI_Waitall(4, requests.data(), MPI_STATUSES_IGNORE);
  EXPECT_EQ(arrived, values_of(left(), 16));
  for (MPI_Request& request : requests) MPI_Request_free(&request);
}

TEST(SendModes, AMatchedProbeKeepsItsMessageFromOtherReceives) {
  const Ints first = values_of(1, large);
  MPI_Request request;
  MPI_Isend(first.data(), large, MPI_INT, right(), 0, world, &request);
  MPI_Send(values_of(2, 1).data(), 1, MPI_INT, right(), 0, world);
  MPI_Message message;
  MPI_Mprobe(MPI_ANY_SOURCE, MPI_ANY_TAG, world, &message, MPI_STATUS_IGNORE);
  EXPECT_EQ(receive_from_left(1), values_of(2, 1));
  Ints arrived = zeros(large);
  MPI_Mrecv(arrived.data(), large, MPI_INT, &message, MPI_STATUS_IGNORE);
  EXPECT_TRUE(arrived == first && message == MPI_MESSAGE_NULL);
  MPI_Wait(&request, MPI_STATUS_IGNORE);
}

TEST(SendModes, CancellingWorksUntilAMatch) {
  const auto cancel = [](MPI_Request request) {
    MPI_Status status;
    int is_cancelled = 0;
    MPI_Cancel(&request);
    MPI_Wait(&request, &status);
    MPI_Test_cancelled(&status, &is_cancelled);
    return is_cancelled != 0;
  };
  Ints data = zeros(large);
  MPI_Request request;
  for (const int count : {1, large}) {
    MPI_Isend(data.data(), count, MPI_INT, right(), 0, world, &request);
    EXPECT_TRUE(cancel(request));
  }
  MPI_Comm_attach_buffer(world, MPI_BUFFER_AUTOMATIC, 0);
  MPI_Ibsend(data.data(), large, MPI_INT, right(), 0, world, &request);
  EXPECT_TRUE(cancel(request));
  void* address = nullptr;
  MPI_Comm_detach_buffer(world, static_cast<void*>(&address), data.data());
  EXPECT_EQ(address, MPI_BUFFER_AUTOMATIC);
  MPI_Barrier(world);
  MPI_Irecv(data.data(), large, MPI_INT, left(), 0, world, &request);
  EXPECT_TRUE(cancel(request));
  MPI_Irecv(data.data(), 1, MPI_INT, left(), 1, world, &request);
  MPI_Ssend(&large, 1, MPI_INT, right(), 1, world);
  MPI_Barrier(world);
  EXPECT_FALSE(cancel(request));
}

TEST(SendModes, ReplaceSendsTheOldContents) {
  Ints data = values_of(rank_in(), large);
  MPI_Sendrecv_replace(data.data(), large, MPI_INT, right(), 0, left(), 0, world,
                       MPI_STATUS_IGNORE);
  EXPECT_TRUE(data == values_of(left(), large));
  MPI_Request request;
  MPI_Isendrecv_replace(data.data(), large, MPI_INT, left(), 0, right(), 0, world, &request);
  MPI_Wait(&request, MPI_STATUS_IGNORE);
  EXPECT_TRUE(data == values_of(rank_in(), large));
}

TEST(SendModes, AGeneralizedRequestCallsBack) {
  std::string calls;
  const auto query = [](void* log, MPI_Status* status) {
    *static_cast<std::string*>(log) += "query ";
    return MPI_Status_set_elements(status, MPI_INT, 5);
  };
  const auto release = [](void* log) {
    return static_cast<std::string*>(log)->append("free ").empty() ? 1 : MPI_SUCCESS;
  };
  MPI_Request request;
  MPI_Status status;
  MPI_Grequest_start(query, release, nullptr, &calls, &request);
  MPI_Grequest_complete(request);
  MPI_Wait(&request, &status);
  EXPECT_EQ(count_in(status), 5);

  MPI_Grequest_start(query, release, nullptr, &calls, &request);
  const MPI_Request kept = request;
  MPI_Request_free(&request);
  calls += "later ";
  MPI_Grequest_complete(kept);
  EXPECT_EQ(calls, "query free later free ");
}

TEST(Threads, SendAndReduceAtOnce) {
  int level = 0;
  MPI_Query_thread(&level);
  if (level != MPI_THREAD_MULTIPLE) GTEST_SKIP() << "this run did not ask for threads";
  std::array<MPI_Comm, 4> comms{};
  for (MPI_Comm& comm : comms) MPI_Comm_dup(world, &comm);
  std::vector<std::jthread> threads;
  threads.reserve(comms.size());
  for (int tag = 0; MPI_Comm & comm : comms) {
    threads.emplace_back([&comm, tag = tag++] {
      for (int turn = 0; turn < 100; ++turn) {
        const int count = turn % 10 == 0 ? large : 1;
        Ints data = values_of(tag + rank_in(), count);
        MPI_Sendrecv_replace(data.data(), count, MPI_INT, right(), tag, left(), tag, world,
                             MPI_STATUS_IGNORE);
        EXPECT_TRUE(data == values_of(tag + left(), count));
        int sum = tag;
        MPI_Allreduce(MPI_IN_PLACE, &sum, 1, MPI_INT, MPI_SUM, comm);
        EXPECT_EQ(sum, tag * size_of());
      }
      MPI_Comm_free(&comm);
    });
  }
}

}  // namespace
