#include <atomic>
#include <numeric>

#include "device/fixture.h"

namespace {

// Holds a stream until it is opened.
class Gate {
 public:
  explicit Gate(CUstream stream) : stream_(stream) {
    check(cuLaunchHostFunc(
        stream, [](void* flag) { static_cast<std::atomic<bool>*>(flag)->wait(false); }, &is_open_));
  }
  void open_and_wait() {
    is_open_ = true;
    is_open_.notify_all();
    check(cuStreamSynchronize(stream_));
  }

 private:
  CUstream stream_;
  std::atomic<bool> is_open_ = false;
};

// Each has a communicator of its own, so it sees the first use.
class Streams : public OnGpu, public testing::WithParamInterface<Memory> {
 protected:
  Streams() { MPI_Comm_dup(world, &comm); }
  ~Streams() override { MPI_Comm_free(&comm); }

  // With host buffers the stream must be left alone.
  void* stream() const {
    return GetParam() == Memory::host ? reinterpret_cast<void*>(8) : own_stream;
  }
  void finish() const {
    if (GetParam() != Memory::host) check(cuStreamSynchronize(own_stream));
  }
  static testing::Matcher<std::string> is_usual() {
    return GetParam() == Memory::host ? testing::IsEmpty() : is_nccl();
  }

  MPI_Comm comm{};
  CUstream own_stream = new_stream();
};

INSTANTIATE_TEST_SUITE_P(, Streams, testing::Values(Memory::host, Memory::device, Memory::managed),
                         testing::PrintToStringParamName());

TEST_P(Streams, CollectivesFollowOneAnother) {
  const int total = size_of() * few;
  const int root = size_of() - 1;
  Array own(GetParam(), values_of(rank_in(), few));
  Array all(GetParam(), zeros(total));
  Array swapped(GetParam(), zeros(total));
  Array sum(GetParam(), zeros(few));
  Array block(GetParam(), zeros(few));
  EXPECT_ROUTE(
      MPIX_Allgather_on_stream(own.data(), few, MPI_INT, all.data(), few, MPI_INT, comm, stream()),
      is_usual());
  MPIX_Alltoall_on_stream(all.data(), few, MPI_INT, swapped.data(), few, MPI_INT, comm, stream());
  MPIX_Reduce_scatter_block_on_stream(swapped.data(), sum.data(), few, MPI_INT, MPI_SUM, comm,
                                      stream());
  MPIX_Gather_on_stream(sum.data(), few, MPI_INT, swapped.data(), few, MPI_INT, root, comm,
                        stream());
  MPIX_Scatter_on_stream(swapped.data(), few, MPI_INT, block.data(), few, MPI_INT, root, comm,
                         stream());
  MPIX_Reduce_on_stream(block.data(), own.data(), few, MPI_INT, MPI_MIN, root, comm, stream());
  MPIX_Bcast_on_stream(own.data(), few, MPI_INT, root, comm, stream());
  EXPECT_ROUTE(
      MPIX_Allreduce_on_stream(MPI_IN_PLACE, own.data(), few, MPI_INT, MPI_MAX, comm, stream()),
      is_usual());
  finish();
  EXPECT_EQ(all.values(), all_values(few));
  EXPECT_EQ(own.values(), sums(few));
}

TEST_P(Streams, TakeBlocksOfTheirOwnSizes) {
  Ints sizes;
  Ints starts;
  for (int rank = 0; rank < size_of(); ++rank) {
    sizes.push_back(rank == 1 ? 0 : rank + 1);
    starts.push_back(10 * rank);
  }
  const int own_size = sizes[static_cast<std::size_t>(rank_in())];
  const Ints own_sizes(sizes.size(), own_size);
  Array all(GetParam(), values_of(0, 10 * size_of()));
  Array own(GetParam(), zeros(10));
  Array at_root(GetParam(), zeros(10 * size_of()));
  Array everywhere(GetParam(), zeros(10 * size_of()));
  Array again(GetParam(), zeros(10 * size_of()));
  MPIX_Scatterv_on_stream(all.data(), sizes.data(), starts.data(), MPI_INT, own.data(), own_size,
                          MPI_INT, 0, comm, stream());
  MPIX_Gatherv_on_stream(own.data(), own_size, MPI_INT, at_root.data(), sizes.data(), starts.data(),
                         MPI_INT, 0, comm, stream());
  MPIX_Allgatherv_on_stream(own.data(), own_size, MPI_INT, everywhere.data(), sizes.data(),
                            starts.data(), MPI_INT, comm, stream());
  MPIX_Alltoallv_on_stream(own.data(), own_sizes.data(), zeros(size_of()).data(), MPI_INT,
                           again.data(), sizes.data(), starts.data(), MPI_INT, comm, stream());
  MPIX_Reduce_scatter_on_stream(all.data(), own.data(), sizes.data(), MPI_INT, MPI_MAX, comm,
                                stream());
  finish();
  Ints expected = zeros(10 * size_of());
  for (std::size_t index = 0; index < expected.size(); ++index)
    expected[index] =
        static_cast<int>(index % 10) < sizes[index / 10] ? static_cast<int>(index) : 0;
  EXPECT_EQ(everywhere.values(), expected);
  EXPECT_EQ(again.values(), expected);
  EXPECT_EQ(at_root.values(), rank_in() == 0 ? expected : zeros(10 * size_of()));
  EXPECT_EQ(part_of(own.values(), 0, own_size),
            part_of(all.values(), std::accumulate(sizes.begin(), sizes.begin() + rank_in(), 0),
                    own_size));
}

TEST_P(Streams, MessagesGoRoundARingAndMatchOnlyEachOther) {
  int ordinary = -1;
  MPI_Request request;
  MPI_Irecv(&ordinary, 1, MPI_INT, MPI_ANY_SOURCE, MPI_ANY_TAG, comm, &request);
  Array first(GetParam(), values_of(rank_in(), many));
  Array second(GetParam(), zeros(many));
  const std::string route = route_of([&] {
    MPIX_Sendrecv_on_stream(first.data(), many, MPI_INT, right(), second.data(), many, MPI_INT,
                            left(), comm, stream());
  });
  if (size_of() > 1) {
    EXPECT_THAT(route, is_usual());
  }
  // And back again, with those of even rank sending first.
  for (const int turn : {0, 1}) {
    if (rank_in() % 2 == turn) {
      MPIX_Send_on_stream(second.data(), many, MPI_INT, left(), comm, stream());
    } else {
      MPIX_Recv_on_stream(first.data(), many, MPI_INT, right(), comm, stream());
    }
  }
  finish();
  MPI_Send(&many, 1, MPI_INT, right(), 0, comm);
  MPI_Wait(&request, MPI_STATUS_IGNORE);
  EXPECT_EQ(ordinary, many);
  EXPECT_TRUE(second.values() == values_of(left(), many) &&
              first.values() == values_of(rank_in(), many));
}

TEST_P(Streams, ReturnBeforeTheStreamHasRun) {
  if (GetParam() != Memory::device || !have_own_gpus()) GTEST_SKIP();
  Array data(Memory::device, Ints(few, 1));
  Array shifted(Memory::device, zeros(few));
  const auto step = [&] {
    MPIX_Allreduce_on_stream(MPI_IN_PLACE, data.data(), few, MPI_INT, MPI_SUM, comm, stream());
    MPIX_Sendrecv_on_stream(data.data(), few, MPI_INT, right(), shifted.data(), few, MPI_INT,
                            left(), comm, stream());
  };
  step();  // The first use waits for the other ranks.
  finish();
  Array other(Memory::device, Ints(many, 1));
  Gate gate(own_stream);
  step();
  EXPECT_EQ(shifted.values(), Ints(few, size_of()));
  EXPECT_ROUTE(MPI_Allreduce(MPI_IN_PLACE, other.data(), many, MPI_INT, MPI_SUM, comm),
               is_staged("no agreed order"));
  gate.open_and_wait();
  EXPECT_EQ(shifted.values(), Ints(few, size_of() * size_of()));
  EXPECT_ROUTE(MPI_Allreduce(MPI_IN_PLACE, other.data(), many, MPI_INT, MPI_SUM, comm), is_nccl());
}

TEST_P(Streams, DoNotWaitBehindANonblockingCollective) {
  if (size_of() < 2) GTEST_SKIP();
  Array data(GetParam(), Ints(many, 1));
  Array token(GetParam(), Ints{rank_in()});
  MPI_Request request;
  const auto start = [&] {
    MPI_Iallreduce(MPI_IN_PLACE, data.data(), many, MPI_INT, MPI_SUM, comm, &request);
  };
  if (rank_in() != 1) start();
  if (rank_in() == 0) MPIX_Send_on_stream(token.data(), 1, MPI_INT, 1, comm, stream());
  if (rank_in() == 1) MPIX_Recv_on_stream(token.data(), 1, MPI_INT, 0, comm, stream());
  finish();
  if (rank_in() == 1) start();
  MPI_Wait(&request, MPI_STATUS_IGNORE);
  EXPECT_TRUE(data.values() == Ints(many, size_of()));
  EXPECT_EQ(token.values().front(), rank_in() == 1 ? 0 : rank_in());
}

// Its pointer says nothing of where the others have their data.
TEST_P(Streams, ARankMayHaveNoData) {
  Array first(Memory::device, Ints{1});
  MPIX_Bcast_on_stream(first.data(), 1, MPI_INT, 0, comm, own_stream);
  check(cuStreamSynchronize(own_stream));
  Ints sizes(static_cast<std::size_t>(size_of()));
  sizes.front() = 1;
  Array own(GetParam(), Ints{7});
  for (int* nothing : {static_cast<int*>(nullptr), sizes.data(), first.data()}) {
    Array all(GetParam(), Ints{0});
    MPIX_Gatherv_on_stream(rank_in() == 0 ? own.data() : nothing, rank_in() == 0, MPI_INT,
                           all.data(), sizes.data(), zeros(size_of()).data(), MPI_INT, 0, comm,
                           stream());
    finish();
    EXPECT_EQ(all.values().front(), rank_in() == 0 ? 7 : 0);
  }
}

TEST_P(Streams, LeaveACaptureAlone) {
  if (GetParam() != Memory::device || !have_own_gpus()) GTEST_SKIP();
  MPI_Comm_set_errhandler(comm, MPI_ERRORS_RETURN);
  Array data(Memory::device, Ints{1});
  const auto broadcast_on = [&](CUstream which) {
    return MPIX_Bcast_on_stream(data.data(), 1, MPI_INT, 0, comm, which);
  };
  broadcast_on(own_stream);
  Gate gate(own_stream);
  broadcast_on(own_stream);
  CUstream captured = new_stream();
  CUgraph graph = nullptr;
  check(cuStreamBeginCapture(captured, CU_STREAM_CAPTURE_MODE_GLOBAL));
  EXPECT_THAT(broadcast_on(captured), IsError(MPI_ERR_ARG, "being captured"));
  std::this_thread::sleep_for(std::chrono::milliseconds(30));  // While the gated work is watched.
  EXPECT_EQ(MPI_Barrier(comm), MPI_SUCCESS);
  check(cuStreamEndCapture(captured, &graph));
  gate.open_and_wait();
  EXPECT_THAT(broadcast_on(CU_STREAM_PER_THREAD), IsError(MPI_ERR_ARG, "cudaStreamPerThread"));
}

TEST_P(Streams, WaitForTheStreamIfNcclCannotServe) {
  Array data(GetParam(), Ints(few, 1));
  MPIX_Allreduce_on_stream(MPI_IN_PLACE, data.data(), few, MPI_INT, MPI_SUM, comm, stream());
  EXPECT_ROUTE(
      MPIX_Allreduce_on_stream(MPI_IN_PLACE, data.data(), few, MPI_INT, MPI_BAND, comm, stream()),
      GetParam() == Memory::host ? testing::IsEmpty() : is_staged("lacks this type or operation"));
  EXPECT_EQ(data.values(), Ints(few, size_of()));
}

TEST_P(Streams, RefuseWhatTheyCannotOrder) {
  MPI_Comm_set_errhandler(comm, MPI_ERRORS_RETURN);
  Array data(GetParam(), zeros(few));
  MPI_Datatype gappy;
  MPI_Type_vector(2, 1, 2, MPI_INT, &gappy);
  EXPECT_THAT(MPIX_Bcast_on_stream(data.data(), 1, committed(gappy), 0, comm, stream()),
              IsError(MPI_ERR_TYPE, "not contiguous"));
  EXPECT_THAT(MPIX_Recv_on_stream(data.data(), 1, MPI_INT, MPI_ANY_SOURCE, comm, stream()),
              IsError(MPI_ERR_RANK, "MPI_ANY_SOURCE"));
  Array unlike(GetParam() == Memory::host ? Memory::device : Memory::host, zeros(few));
  EXPECT_THAT(
      MPIX_Allreduce_on_stream(unlike.data(), data.data(), few, MPI_INT, MPI_SUM, comm, stream()),
      IsError(MPI_ERR_BUFFER, "different places"));
}

}  // namespace
