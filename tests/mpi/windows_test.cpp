#include <array>
#include <cstring>

#include "world.h"

namespace {

using testing::ElementsAre;

// A window of ints, of each flavor in turn.
class Windows : public testing::TestWithParam<int> {
 protected:
  static constexpr int length = 300'001;

  void SetUp() override {
    constexpr MPI_Aint bytes = length * sizeof(int);
    comm = world;
    if (GetParam() == MPI_WIN_FLAVOR_SHARED) {
      MPI_Comm_split_type(world, MPI_COMM_TYPE_SHARED, 0, MPI_INFO_NULL, &comm);
      MPI_Win_allocate_shared(bytes, 1, MPI_INFO_NULL, comm, static_cast<void*>(&base), &window);
    } else if (GetParam() == MPI_WIN_FLAVOR_ALLOCATE) {
      MPI_Win_allocate(bytes, 1, MPI_INFO_NULL, comm, static_cast<void*>(&base), &window);
    } else if (GetParam() == MPI_WIN_FLAVOR_CREATE) {
      MPI_Win_create(base, bytes, 1, MPI_INFO_NULL, comm, &window);
    } else {
      MPI_Win_create_dynamic(MPI_INFO_NULL, comm, &window);
      MPI_Win_attach(window, base, bytes);
    }
    rank = rank_in(comm);
    size = size_of(comm);
    next = (rank + 1) % size;
    previous = (rank + size - 1) % size;
    std::fill_n(base, length, 0);
    MPI_Aint start = 0;
    if (GetParam() == MPI_WIN_FLAVOR_DYNAMIC) MPI_Get_address(base, &start);
    starts.resize(static_cast<std::size_t>(size));
    MPI_Allgather(&start, 1, MPI_AINT, starts.data(), 1, MPI_AINT, comm);
  }
  void TearDown() override {
    MPI_Win_free(&window);
    if (comm != world) MPI_Comm_free(&comm);
  }

  MPI_Aint at(int target, int index = 0) const {
    return starts[static_cast<std::size_t>(target)] + index * MPI_Aint{sizeof(int)};
  }
  Ints own(int count) const { return {base, base + count}; }
  MPI_Group group_of(int member) const {
    MPI_Group all = MPI_GROUP_NULL;
    MPI_Group one = MPI_GROUP_NULL;
    MPI_Win_get_group(window, &all);
    MPI_Group_incl(all, 1, &member, &one);
    MPI_Group_free(&all);
    return one;
  }

  Ints memory = zeros(length);
  int* base = memory.data();
  MPI_Comm comm = MPI_COMM_NULL;
  MPI_Win window = MPI_WIN_NULL;
  std::vector<MPI_Aint> starts;
  int rank = 0;
  int size = 0;
  int next = 0;
  int previous = 0;
};

INSTANTIATE_TEST_SUITE_P(, Windows,
                         testing::Values(MPI_WIN_FLAVOR_CREATE, MPI_WIN_FLAVOR_ALLOCATE,
                                         MPI_WIN_FLAVOR_SHARED, MPI_WIN_FLAVOR_DYNAMIC));

TEST_P(Windows, PutAndGetBetweenFences) {
  for (const int count : counts) {
    const Ints sent = values_of(rank + count % 100, count);
    Ints fetched = zeros(count);
    MPI_Win_fence(MPI_MODE_NOPRECEDE, window);
    MPI_Put(sent.data(), count, MPI_INT, next, at(next), count, MPI_INT, window);
    MPI_Win_fence(0, window);
    EXPECT_EQ(own(count), values_of(previous + count % 100, count));
    MPI_Get(fetched.data(), count, MPI_INT, next, at(next), count, MPI_INT, window);
    MPI_Win_fence(MPI_MODE_NOSUCCEED, window);
    EXPECT_EQ(fetched, sent);
  }
}

TEST_P(Windows, TakeDerivedTypesThatAreFreedAtOnce) {
  for (const int count : {3, 20'000}) {
    // An irregular target has a long description.
    Ints places = zeros(count);
    std::ranges::generate(places, [index = -1]() mutable {
      ++index;
      return 3 * index + index * index % 3;
    });
    const Ints sent = values_of(rank, 2 * count);
    Ints fetched = zeros(2 * count);
    std::array<MPI_Datatype, 2> types{};
    auto& [every_other, scattered] = types;
    MPI_Type_vector(count, 1, 2, MPI_INT, &every_other);
    MPI_Type_create_indexed_block(count, 1, places.data(), MPI_INT, &scattered);
    for (MPI_Datatype& type : types) MPI_Type_commit(&type);

    MPI_Win_fence(0, window);
    MPI_Put(sent.data(), 1, every_other, next, at(next), 1, scattered, window);
    MPI_Win_fence(0, window);
    MPI_Accumulate(sent.data(), 1, every_other, next, at(next), 1, scattered, MPI_SUM, window);
    MPI_Get_accumulate(nullptr, 0, MPI_INT, fetched.data(), 1, every_other, next, at(next), 1,
                       scattered, MPI_NO_OP, window);
    for (MPI_Datatype& type : types) MPI_Type_free(&type);
    MPI_Win_fence(0, window);

    Ints expected = zeros(2 * count);
    for (std::size_t index = 0; index < expected.size(); index += 2)
      expected[index] = 2 * sent[index];
    EXPECT_EQ(fetched, expected);
    EXPECT_EQ(base[places[2]], 2 * values_of(previous, 5)[4]);
    EXPECT_EQ(base[1], 0);
  }
}

TEST_P(Windows, MoveRecordsAndLeaveTheirPaddingAlone) {
  struct Record {
    short value;
    short padding;
    int location;
    bool operator==(const Record&) const = default;
  };
  for (const int count : {3, 50'000}) {
    const auto records_of = [&](int owner, short padding) {
      std::vector<Record> records;
      records.reserve(static_cast<std::size_t>(count));
      for (int index = 0; index < count; ++index)
        records.push_back({static_cast<short>(owner + index % 1000), padding, index});
      return records;
    };
    const auto exposed = [&] {
      std::vector<Record> records(static_cast<std::size_t>(count));
      std::memcpy(records.data(), base, records.size() * sizeof(Record));
      return records;
    };
    const std::vector<Record> sent = records_of(rank, 1);
    const std::vector<Record> larger = records_of(rank + 5, 1);
    std::vector<Record> fetched = records_of(99, 2);
    MPI_Datatype type = MPI_SHORT_INT;
    MPI_Request request = MPI_REQUEST_NULL;
    MPI_Win_fence(0, window);
    MPI_Put(sent.data(), count, type, next, at(next), count, type, window);
    MPI_Win_fence(0, window);
    EXPECT_TRUE(exposed() == records_of(previous, 0));
    MPI_Win_fence(0, window);
    MPI_Get_accumulate(larger.data(), count, type, fetched.data(), count, type, next, at(next),
                       count, type, MPI_MAXLOC, window);
    MPI_Win_fence(0, window);
    EXPECT_TRUE(fetched == records_of(rank, 2));
    MPI_Rget(fetched.data(), count, type, next, at(next), count, type, window, &request);
    MPI_Wait(&request, MPI_STATUS_IGNORE);
    EXPECT_TRUE(fetched == records_of(rank + 5, 2));
    MPI_Win_fence(0, window);
  }
}

TEST_P(Windows, AccumulatesAndAtomicsLoseNoUpdate) {
  constexpr int turns = 50;
  constexpr int count = 5000;
  const Ints ones(count, 1);
  MPI_Win_lock_all(0, window);
  for (int turn = 0, latest = -1; turn < turns; ++turn) {
    int earlier = -1;
    MPI_Accumulate(ones.data(), count, MPI_INT, 0, at(0), count, MPI_INT, MPI_SUM, window);
    MPI_Fetch_and_op(ones.data(), &earlier, MPI_INT, 0, at(0), MPI_SUM, window);
    MPI_Win_flush_local(0, window);
    EXPECT_GE(earlier, latest + 2);
    latest = earlier;
    for (int guess = -1, seen = 0; seen != guess;) {
      guess = seen;
      const int more = guess + 1;
      MPI_Compare_and_swap(&more, &guess, &seen, MPI_INT, 0, at(0, count), window);
      MPI_Win_flush(0, window);
    }
  }
  MPI_Win_unlock_all(window);
  MPI_Win_fence(0, window);
  Ints expected(count + 1, rank == 0 ? turns * size : 0);
  expected[0] *= 2;
  EXPECT_EQ(own(count + 1), expected);
}

TEST_P(Windows, AnExclusiveLockKeepsOthersOut) {
  constexpr int turns = 40;
  for (int turn = 0; turn < turns; ++turn) {
    std::array<int, 2> pair{};
    MPI_Win_lock(turn % 2 == 0 ? MPI_LOCK_EXCLUSIVE : MPI_LOCK_SHARED, 0, 0, window);
    MPI_Get(pair.data(), 2, MPI_INT, 0, at(0), 2, MPI_INT, window);
    MPI_Win_flush(0, window);
    EXPECT_EQ(pair[0], pair[1]);
    for (int index = 0; turn % 2 == 0 && index < 2; ++index) {
      MPI_Put(&++pair.at(static_cast<std::size_t>(index)), 1, MPI_INT, 0, at(0, index), 1, MPI_INT,
              window);
      MPI_Win_flush(0, window);
    }
    MPI_Win_unlock(0, window);
  }
  MPI_Win_fence(0, window);
  EXPECT_EQ(own(2), Ints(2, rank == 0 ? turns / 2 * size : 0));
}

TEST_P(Windows, PostAndStart) {
  MPI_Group origin = group_of(previous);
  MPI_Group target = group_of(next);
  for (const int turn : {0, 1, 2}) {
    const Ints sent = values_of(rank + turn, 5000);
    MPI_Win_post(origin, 0, window);
    MPI_Win_start(target, 0, window);
    MPI_Put(sent.data(), 5000, MPI_INT, next, at(next), 5000, MPI_INT, window);
    MPI_Win_complete(window);
    if (turn == 0) MPI_Win_wait(window);
    for (int is_done = turn == 0; is_done == 0;) MPI_Win_test(window, &is_done);
    EXPECT_EQ(own(5000), values_of(previous + turn, 5000));
  }
  MPI_Group_free(&origin);
  MPI_Group_free(&target);
}

TEST_P(Windows, RequestsFreeTheirBuffers) {
  Ints sent = values_of(rank, length);
  Ints fetched = zeros(length);
  MPI_Request request = MPI_REQUEST_NULL;
  MPI_Win_lock_all(MPI_MODE_NOCHECK, window);
  MPI_Rput(sent.data(), length, MPI_INT, next, at(next), length, MPI_INT, window, &request);
  MPI_Wait(&request, MPI_STATUS_IGNORE);
  std::ranges::fill(sent, -1);
  MPI_Win_flush_all(window);
  MPI_Rget(fetched.data(), length, MPI_INT, next, at(next), length, MPI_INT, window, &request);
  MPI_Wait(&request, MPI_STATUS_IGNORE);
  EXPECT_EQ(fetched, values_of(rank, length));
  MPI_Win_unlock_all(window);
}

TEST_P(Windows, ManyAccumulatesKeepTheirOrder) {
  const Ints sent = values_of(1, 3000);
  MPI_Win_fence(0, window);
  for (const int& value : sent)
    MPI_Accumulate(&value, 1, MPI_INT, next, at(next), 1, MPI_INT, MPI_REPLACE, window);
  MPI_Win_fence(0, window);
  EXPECT_EQ(base[0], sent.back());
}

TEST_P(Windows, AnAccessOutsideTheWindowWritesNothing) {
  MPI_Win_set_errhandler(window, MPI_ERRORS_RETURN);
  const bool is_dynamic = GetParam() == MPI_WIN_FLAVOR_DYNAMIC;
  const auto is_stray =
      IsError(MPI_ERR_RMA_RANGE, is_dynamic ? "not attached" : "bytes 1200000 to");
  Ints values(2000, 7);
  for (const int count : {2, 2000}) {
    const MPI_Aint last = at(next, length - 1);
    // A dynamic window's target finds the mistake, so that the next synchronisation reports it.
    MPI_Win_fence(0, window);
    int code = MPI_Put(values.data(), count, MPI_INT, next, last, count, MPI_INT, window);
    EXPECT_THAT(std::max(code, MPI_Win_fence(0, window)), is_stray);
    code = MPI_Get(values.data(), count, MPI_INT, next, last, count, MPI_INT, window);
    EXPECT_THAT(std::max(code, MPI_Win_fence(0, window)), is_stray);
  }
  EXPECT_EQ(base[length - 1], 0);
  EXPECT_EQ(values, Ints(2000, 7));
}

TEST_P(Windows, TheGapsOfADynamicTargetNeedNotBeAttached) {
  if (GetParam() != MPI_WIN_FLAVOR_DYNAMIC) GTEST_SKIP();
  MPI_Win_set_errhandler(window, MPI_ERRORS_RETURN);
  MPI_Win_detach(window, base);
  for (const int first : {0, 4, 8}) MPI_Win_attach(window, base + first, 2 * sizeof(int));
  MPI_Datatype pairs = MPI_DATATYPE_NULL;
  MPI_Type_vector(3, 2, 4, MPI_INT, &pairs);
  MPI_Type_commit(&pairs);
  const Ints sent{1, 2, 3, 4, 5, 6};
  const auto put = [&](int index) {
    const int code = MPI_Put(sent.data(), 6, MPI_INT, next, at(next, index), 1, pairs, window);
    return std::max(code, MPI_Win_fence(0, window));
  };
  MPI_Win_fence(0, window);
  EXPECT_EQ(put(0), MPI_SUCCESS);
  EXPECT_THAT(put(4), IsError(MPI_ERR_RMA_RANGE, "not attached"));
  EXPECT_THAT(own(10), ElementsAre(1, 2, 0, 0, 3, 4, 0, 0, 5, 6));
  MPI_Type_free(&pairs);
}

TEST_P(Windows, MistakesAreNamedAfterTheFirstAccessToo) {
  if (GetParam() == MPI_WIN_FLAVOR_DYNAMIC) GTEST_SKIP();
  MPI_Win_set_errhandler(window, MPI_ERRORS_RETURN);
  Ints values(2, 7);
  int old = 0;
  const auto put = [&](const int* from, int target, int index) {
    return MPI_Put(from, 2, MPI_INT, target, at(next, index), 2, MPI_INT, window);
  };
  const auto fetch = [&](int index, MPI_Op operation, MPI_Datatype type = MPI_INT) {
    return MPI_Fetch_and_op(values.data(), &old, type, next, at(next, index), operation, window);
  };
  const auto is_stray = IsError(MPI_ERR_RMA_RANGE, "bytes 12000");
  MPI_Barrier(comm);
  MPI_Win_lock(MPI_LOCK_SHARED, next, 0, window);
  EXPECT_EQ(put(values.data(), next, 0), MPI_SUCCESS);
  MPI_Win_flush(next, window);
  EXPECT_THAT(put(values.data(), next, length - 1), is_stray);
  EXPECT_THAT(MPI_Get(values.data(), 2, MPI_INT, next, at(next, length - 1), 2, MPI_INT, window),
              is_stray);
  EXPECT_THAT(fetch(length, MPI_SUM), is_stray);
  EXPECT_THAT(put(values.data(), next, -1), IsError(MPI_ERR_DISP, "-4"));
  EXPECT_THAT(put(nullptr, next, 0), IsError(MPI_ERR_BUFFER, "origin buffer"));
  EXPECT_THAT(fetch(0, MPI_BOR, MPI_FLOAT), IsError(MPI_ERR_OP, "MPI_BOR"));
  if (size > 1) {
    EXPECT_THAT(put(values.data(), rank, 0), IsError(MPI_ERR_RMA_SYNC, "no epoch"));
    EXPECT_THAT(MPI_Win_flush(rank, window), IsError(MPI_ERR_RMA_SYNC, "has not locked"));
  }
  for (const auto& [operation, before] :
       {std::pair(MPI_SUM, 7), {MPI_NO_OP, 14}, {MPI_REPLACE, 14}, {MPI_NO_OP, 7}}) {
    fetch(0, operation);
    MPI_Win_flush(next, window);
    EXPECT_EQ(old, before);
  }
  MPI_Win_unlock(next, window);
  EXPECT_THAT(MPI_Win_flush(next, window), IsError(MPI_ERR_RMA_SYNC, "has not locked"));
  MPI_Barrier(comm);
  EXPECT_EQ(base[length - 1], 0);
}

TEST_P(Windows, OneTargetsRefusalIsNotAnothers) {
  if (GetParam() != MPI_WIN_FLAVOR_DYNAMIC || size < 3) GTEST_SKIP();
  MPI_Win_set_errhandler(window, MPI_ERRORS_RETURN);
  int value = 0;
  MPI_Request request = MPI_REQUEST_NULL;
  MPI_Win_lock(MPI_LOCK_SHARED, next, 0, window);
  MPI_Rget(&value, 1, MPI_INT, next, at(next, length), 1, MPI_INT, window, &request);
  MPI_Wait(&request, MPI_STATUS_IGNORE);
  EXPECT_EQ(MPI_Win_lock(MPI_LOCK_SHARED, previous, 0, window), MPI_SUCCESS);
  EXPECT_EQ(MPI_Win_unlock(previous, window), MPI_SUCCESS);
  EXPECT_THAT(MPI_Win_unlock(next, window), IsError(MPI_ERR_RMA_RANGE, "attach"));
}

TEST_P(Windows, MistakesAreNamed) {
  MPI_Win_set_errhandler(window, MPI_ERRORS_RETURN);
  int value = 0;
  const auto put = [&](int target, int count = 1) {
    return MPI_Put(&value, 1, MPI_INT, target, at(next), count, MPI_INT, window);
  };
  EXPECT_THAT(put(next), IsError(MPI_ERR_RMA_SYNC, "no epoch that gives access to bytes " +
                                                       std::to_string(at(next)) + " to "));
  EXPECT_THAT(MPI_Win_unlock(next, window), IsError(MPI_ERR_RMA_SYNC, "has not locked"));
  EXPECT_THAT(MPI_Win_flush_all(window), IsError(MPI_ERR_RMA_SYNC, "has not locked"));
  EXPECT_THAT(MPI_Win_complete(window), IsError(MPI_ERR_RMA_SYNC, "MPI_Win_start"));
  EXPECT_THAT(MPI_Win_wait(window), IsError(MPI_ERR_RMA_SYNC, "MPI_Win_post"));
  EXPECT_THAT(MPI_Win_lock(7, next, 0, window), IsError(MPI_ERR_LOCKTYPE, "is 7"));
  EXPECT_THAT(MPI_Win_fence(1, window), IsError(MPI_ERR_ASSERT, "is 1"));

  MPI_Win_lock(MPI_LOCK_SHARED, next, 0, window);
  EXPECT_THAT(MPI_Win_lock(MPI_LOCK_SHARED, next, 0, window), IsError(MPI_ERR_RMA_SYNC, "already"));
  EXPECT_THAT(MPI_Win_fence(0, window), IsError(MPI_ERR_RMA_SYNC, "call MPI_Win_unlock"));
  EXPECT_THAT(MPI_Win_free(&window), IsError(MPI_ERR_RMA_SYNC, "call MPI_Win_unlock"));
  EXPECT_THAT(put(size), IsError(MPI_ERR_RANK, "target rank"));
  EXPECT_THAT(put(next, 0), IsError(MPI_ERR_TRUNCATE, "4 bytes"));
  EXPECT_EQ(put(MPI_PROC_NULL), MPI_SUCCESS);
  EXPECT_THAT(MPI_Accumulate(&value, 1, MPI_FLOAT, next, at(next), 1, MPI_INT, MPI_SUM, window),
              IsError(MPI_ERR_TYPE, "MPI_FLOAT"));
  EXPECT_THAT(MPI_Accumulate(&value, 1, MPI_FLOAT, next, at(next), 1, MPI_FLOAT, MPI_BOR, window),
              IsError(MPI_ERR_OP, "MPI_BOR"));
  EXPECT_EQ(MPI_Accumulate(&value, 0, MPI_BYTE, next, at(next), 1, MPI_BYTE, MPI_SUM, window),
            MPI_SUCCESS);
  MPI_Win_unlock(next, window);
}

TEST_P(Windows, HaveTheirAttributes) {
  const auto attribute = [&](int key) {
    void* value = nullptr;
    int is_found = 0;
    MPI_Win_get_attr(window, key, static_cast<void*>(&value), &is_found);
    return value;
  };
  const bool is_dynamic = GetParam() == MPI_WIN_FLAVOR_DYNAMIC;
  EXPECT_EQ(attribute(MPI_WIN_BASE), is_dynamic ? MPI_BOTTOM : base);
  EXPECT_EQ(*static_cast<MPI_Aint*>(attribute(MPI_WIN_SIZE)), is_dynamic ? 0 : 4 * length);
  EXPECT_EQ(*static_cast<int*>(attribute(MPI_WIN_CREATE_FLAVOR)), GetParam());
}

TEST_P(Windows, ShareTheFirstPartOrNoneWhenAskedForAny) {
  if (GetParam() == MPI_WIN_FLAVOR_DYNAMIC) GTEST_SKIP();
  const auto base_of = [&](int member) {
    MPI_Aint bytes = 0;
    int unit = 0;
    void* address = nullptr;
    MPI_Win_shared_query(window, member, &bytes, &unit, static_cast<void*>(&address));
    return address;
  };
  EXPECT_EQ(base_of(rank), base);
  EXPECT_EQ(base_of(MPI_PROC_NULL), base_of(0));
}

TEST(SharedWindows, FollowEachOtherInMemory) {
  MPI_Comm node = MPI_COMM_NULL;
  MPI_Comm_split_type(world, MPI_COMM_TYPE_SHARED, 0, MPI_INFO_NULL, &node);
  const int rank = rank_in(node);
  int* own = nullptr;
  MPI_Win window = MPI_WIN_NULL;
  MPI_Win_allocate_shared(MPI_Aint{4} * rank, 4, MPI_INFO_NULL, node, static_cast<void*>(&own),
                          &window);
  std::fill_n(own, rank, rank);
  MPI_Win_fence(0, window);
  MPI_Aint bytes = -1;
  int unit = 0;
  int* first = nullptr;
  MPI_Win_shared_query(window, MPI_PROC_NULL, &bytes, &unit, static_cast<void*>(&first));
  EXPECT_EQ(bytes, size_of(node) == 1 ? 0 : 4);
  if (size_of(node) >= 3) {
    EXPECT_THAT(Ints(first, first + 3), ElementsAre(1, 2, 2));
  }
  MPI_Win_free(&window);
  MPI_Comm_free(&node);
}

TEST(AllocatedWindows, HaveNoAddressIfEmpty) {
  int marker = 0;
  void* base = &marker;
  MPI_Win window = MPI_WIN_NULL;
  MPI_Win_allocate(0, 1, MPI_INFO_NULL, world, static_cast<void*>(&base), &window);
  EXPECT_EQ(base, nullptr);
  MPI_Win_free(&window);
}

TEST_F(Errors, OfMakingAWindowReachEveryRank) {
  int value = 0;
  void* base = nullptr;
  MPI_Win window = MPI_WIN_NULL;
  EXPECT_THAT(MPI_Win_create(&value, 4, 0, MPI_INFO_NULL, world, &window),
              IsError(MPI_ERR_DISP, "unit is 0"));
  EXPECT_THAT(MPI_Win_create(nullptr, 4, 1, MPI_INFO_NULL, world, &window),
              IsError(MPI_ERR_ARG, "base is null"));
  MPI_Comm node = MPI_COMM_NULL;
  MPI_Comm_split_type(world, MPI_COMM_TYPE_SHARED, 0, MPI_INFO_NULL, &node);
  if (size_of(node) < size_of()) {
    EXPECT_THAT(
        MPI_Win_allocate_shared(4, 1, MPI_INFO_NULL, world, static_cast<void*>(&base), &window),
        IsError(MPI_ERR_RMA_SHARED, "another node"));
  }
  MPI_Comm_free(&node);
}

TEST_P(Windows, RefuseWhatDoesNotSuitTheirFlavorOrTheCall) {
  MPI_Win_set_errhandler(window, MPI_ERRORS_RETURN);
  int value = 0;
  if (GetParam() == MPI_WIN_FLAVOR_DYNAMIC) {
    EXPECT_THAT(MPI_Win_detach(window, &value), IsError(MPI_ERR_BASE, "MPI_Win_attach"));
    MPI_Win_attach(window, &value, sizeof value);
    EXPECT_EQ(MPI_Win_detach(window, &value), MPI_SUCCESS);
  } else {
    EXPECT_THAT(MPI_Win_attach(window, &value, 4), IsError(MPI_ERR_RMA_FLAVOR, "create_dynamic"));
  }
  EXPECT_THAT(MPI_Win_unlock_all(window), IsError(MPI_ERR_RMA_SYNC, "MPI_Win_lock_all"));
  MPI_Win_lock_all(0, window);
  EXPECT_THAT(MPI_Accumulate(&value, 1, MPI_INT, next, at(next), 1, MPI_INT, MPI_NO_OP, window),
              IsError(MPI_ERR_OP, "MPI_REPLACE"));
  EXPECT_THAT(MPI_Compare_and_swap(&value, &value, &value, MPI_FLOAT, next, at(next), window),
              IsError(MPI_ERR_TYPE, "MPI_FLOAT"));
  MPI_Win_unlock_all(window);
}

TEST_F(Errors, AWindowThatOneRankCannotHaveFailsOnAll) {
  void* base = nullptr;
  MPI_Win window = MPI_WIN_NULL;
  const MPI_Aint bytes = rank_in() == size_of() - 1 ? MPI_Aint{1} << 50 : 8;
  EXPECT_THAT(MPI_Win_allocate(bytes, 1, MPI_INFO_NULL, world, static_cast<void*>(&base), &window),
              IsError(MPI_ERR_NO_MEM, "the window needs"));
  EXPECT_THAT(MPI_Win_allocate(bytes == 8 ? 8 : -1, 1, MPI_INFO_NULL, world,
                               static_cast<void*>(&base), &window),
              IsError(MPI_ERR_SIZE, "is -1"));
}

}  // namespace
