#include <deque>

#include "device/fixture.h"

namespace {

FOR_ANY_MEMORY(Messages);

TEST_P(Messages, PassEverySizeRoundARing) {
  for (const int count : {0, 1, 5000, 30'000, many}) {
    Array sent(memory(), values_of(rank_in(), count));
    Array arrived(memory(), zeros(count + 5));
    MPI_Status status;
    const std::string route = route_of([&] {
      MPI_Sendrecv(sent.data(), count, MPI_INT, right(), 7, arrived.data(), count + 5, MPI_INT,
                   left(), 7, world, &status);
    });
    Ints expected = values_of(left(), count);
    expected.resize(expected.size() + 5);
    EXPECT_TRUE(arrived.values() == expected) << count;
    EXPECT_EQ(std::tuple(status.MPI_SOURCE, status.MPI_TAG, count_in(status)),
              std::tuple(left(), 7, count));
    if (count == 0 || size_of() == 1 || memory() == Memory::host) continue;
    if (count < many) {
      EXPECT_THAT(route, is_staged("small"));
    } else if (GetParam() != Buffers::mixed || rank_in() + 1 < size_of()) {
      EXPECT_THAT(route, GetParam() == Buffers::mixed ? testing::HasSubstr("host memory")
                                                      : is_usual(count));
    }
  }
}

TEST_P(Messages, KeepOrderAcrossSizesAndWildcards) {
  const Ints sizes{many, 1, 40'000, many, 0, 5000, 300'000, 7};
  Array sent(memory(), values_of(rank_in(), many));
  std::vector<MPI_Request> sends(sizes.size());
  for (std::size_t index = 0; index < sends.size(); ++index)
    MPI_Isend(sent.data(), sizes[index], MPI_INT, right(), static_cast<int>(index), world,
              &sends[index]);
  for (std::size_t index = 0; index < sends.size(); ++index) {
    Array arrived(memory(), zeros(many));
    MPI_Status status;
    MPI_Probe(MPI_ANY_SOURCE, MPI_ANY_TAG, world, &status);
    EXPECT_EQ(std::tuple(status.MPI_TAG, count_in(status)), std::tuple(index, sizes[index]));
    MPI_Recv(arrived.data(), many, MPI_INT, MPI_ANY_SOURCE, MPI_ANY_TAG, world, &status);
    EXPECT_TRUE(part_of(arrived.values(), 0, sizes[index]) == values_of(left(), sizes[index]));
  }
  MPI_Waitall(static_cast<int>(sends.size()), sends.data(), MPI_STATUSES_IGNORE);
}

// More than there is pinned memory for.
TEST_P(Messages, ManyAtOnceAreMatchedInReverse) {
  constexpr int messages = 12;
  constexpr int count = 300'000;
  std::deque<Array<int>> sent;
  std::deque<Array<int>> arrived;
  std::vector<MPI_Request> requests;
  for (int tag = 0; tag < messages; ++tag) {
    sent.emplace_back(memory(), values_of(tag, count));
    arrived.emplace_back(memory(), zeros(count));
  }
  for (int tag = 0; Array<int> & each : sent)
    MPI_Isend(each.data(), count, MPI_INT, right(), tag++, world, &requests.emplace_back());
  for (int tag = messages; Array<int> & each : arrived)
    MPI_Irecv(each.data(), count, MPI_INT, left(), --tag, world, &requests.emplace_back());
  MPI_Waitall(2 * messages, requests.data(), MPI_STATUSES_IGNORE);
  for (int tag = messages; Array<int> & each : arrived)
    EXPECT_TRUE(each.values() == values_of(--tag, count));
}

TEST_P(Messages, HaveLayoutsOfTheirOwn) {
  for (const int count : {few, many}) {
    MPI_Datatype every_third;
    MPI_Type_vector(count, 1, 3, MPI_INT, &every_third);
    MPI_Datatype backwards;  // In two halves, the second first.
    MPI_Type_vector(2, count / 2, -(count / 2), MPI_INT, &backwards);
    Array sent(memory(), values_of(rank_in(), count));
    Array arrived(memory(), Ints(3 * static_cast<std::size_t>(count), -1));
    MPI_Sendrecv(sent.data() + count / 2, 1, committed(backwards), right(), 0, arrived.data(), 1,
                 committed(every_third), left(), 0, world, MPI_STATUS_IGNORE);
    Ints expected(3 * static_cast<std::size_t>(count), -1);
    const int moved = count / 2 * 2;
    for (int index = 0; index < moved; ++index)
      expected[3 * static_cast<std::size_t>(index)] =
          left() * 1'000'003 + (index + count / 2) % moved;
    EXPECT_TRUE(arrived.values() == expected) << count;
  }
}

TEST_P(Messages, MayJoinHostAndDeviceByAddresses) {
  int header = rank_in();
  Array body(memory(), values_of(rank_in(), few));
  std::array<MPI_Aint, 2> addresses{};
  MPI_Get_address(&header, &addresses[0]);
  MPI_Get_address(body.data(), &addresses[1]);
  MPI_Datatype both;
  MPI_Type_create_hindexed(2, std::array{1, few}.data(), addresses.data(), MPI_INT, &both);
  MPI_Sendrecv_replace(MPI_BOTTOM, 1, committed(both), right(), 0, left(), 0, world,
                       MPI_STATUS_IGNORE);
  EXPECT_TRUE(header == left() && body.values() == values_of(left(), few));

  addresses = {0, MPI_Aint_diff(addresses[1], addresses[0])};
  MPI_Type_create_hindexed(2, std::array{1, few}.data(), addresses.data(), MPI_INT, &both);
  MPI_Sendrecv_replace(&header, 1, committed(both), left(), 0, right(), 0, world,
                       MPI_STATUS_IGNORE);
  EXPECT_TRUE(header == rank_in() && body.values() == values_of(rank_in(), few));
}

TEST_P(Messages, AreTruncatedOrCancelledAsOnTheHost) {
  MPI_Comm comm;
  MPI_Comm_dup(world, &comm);
  MPI_Comm_set_errhandler(comm, MPI_ERRORS_RETURN);
  Array sent(memory(), values_of(rank_in(), many));
  Array arrived(memory(), zeros(many));
  EXPECT_THAT(MPI_Sendrecv(sent.data(), many, MPI_INT, right(), 0, arrived.data(), many - 1,
                           MPI_INT, left(), 0, comm, MPI_STATUS_IGNORE),
              IsError(MPI_ERR_TRUNCATE, "2400004 bytes"));
  EXPECT_EQ(arrived.values().back(), 0);

  MPI_Request request;
  MPI_Status status;
  int is_cancelled = 0;
  MPI_Issend(sent.data(), many, MPI_INT, right(), 1, comm, &request);
  MPI_Cancel(&request);
  MPI_Wait(&request, &status);
  MPI_Test_cancelled(&status, &is_cancelled);
  EXPECT_TRUE(is_cancelled);
  MPI_Comm_free(&comm);
}

TEST_P(Messages, MayBeBufferedPackedOrReducedLocally) {
  Array data(memory(), values_of(rank_in(), many));
  Array packed(memory(), zeros(many));
  Array arrived(memory(), zeros(many));
  int position = 0;
  MPI_Pack(data.data(), many, MPI_INT, packed.data(), 4 * many, &position, world);
  MPI_Buffer_attach(MPI_BUFFER_AUTOMATIC, 0);
  MPI_Bsend(packed.data(), position, MPI_PACKED, right(), 0, world);
  MPI_Recv(packed.data(), position, MPI_PACKED, left(), 0, world, MPI_STATUS_IGNORE);
  void* attached = nullptr;
  MPI_Buffer_detach(static_cast<void*>(&attached), &position);
  MPI_Unpack(packed.data(), 4 * many, &(position = 0), arrived.data(), many, MPI_INT, world);
  EXPECT_TRUE(arrived.values() == values_of(left(), many));

  MPI_Aint at = 0;
  MPI_Pack_external("external32", data.data(), few, MPI_INT, packed.data(), 4 * many, &at);
  MPI_Unpack_external("external32", packed.data(), 4 * many, &(at = 0), arrived.data(), few,
                      MPI_INT);
  MPI_Reduce_local(data.data(), arrived.data(), few, MPI_INT, MPI_BXOR);
  EXPECT_EQ(part_of(arrived.values(), 0, few), zeros(few));
}

using Arguments = OnGpu;

TEST_F(Arguments, CountsOnTheDeviceAreRefused) {
  MPI_Comm comm;
  MPI_Comm_dup(MPI_COMM_SELF, &comm);
  MPI_Comm_set_errhandler(comm, MPI_ERRORS_RETURN);
  Array one(Memory::device, Ints{1});
  EXPECT_THAT(MPI_Allgatherv(MPI_IN_PLACE, 0, MPI_INT, one.data(), one.data(), Ints{0}.data(),
                             MPI_INT, comm),
              IsError(MPI_ERR_ARG, "the array of counts is in device memory"));
  MPI_Comm graph;
  EXPECT_THAT(MPI_Cart_create(comm, 1, one.data(), Ints{0}.data(), 0, &graph),
              IsError(MPI_ERR_ARG, "in device memory"));
  MPI_Comm_free(&comm);
}

std::string value_in(MPI_Info info, const char* key) {
  std::array<char, 100> value{};
  int length = value.size();
  int is_there = 0;
  MPI_Info_get_string(info, key, &length, value.data(), &is_there);
  return is_there != 0 ? value.data() : "nothing";
}

TEST_F(Arguments, QueriesSayThatCudaIsSupported) {
  EXPECT_EQ(MPIX_Query_cuda_support(), 1);
  MPI_Info asked;
  MPI_Info_create(&asked);
  MPI_Comm comm;
  MPI_Info used;
  for (const std::string kinds : {"cuda:device,system", "rocm"}) {
    MPI_Info_set(asked, "mpi_assert_memory_alloc_kinds", kinds.c_str());
    MPI_Comm_dup_with_info(world, asked, &comm);
    MPI_Comm_get_info(comm, &used);
    EXPECT_EQ(value_in(used, "mpi_memory_alloc_kinds"), "mpi,system,cuda");
    EXPECT_EQ(value_in(used, "mpi_assert_memory_alloc_kinds"), kinds == "rocm" ? "nothing" : kinds);
    MPI_Comm_free(&comm);
  }
}

}  // namespace
