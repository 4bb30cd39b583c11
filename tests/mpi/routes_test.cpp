// Each way that bytes go within a node gives the same results, and ranks may mix them.
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <random>
#include <span>

#include "world.h"

namespace {

// Ints either side of a cell, an eager message, a bounce buffer, a reply buffer, the least single
// copy, a buffered eager message and an allreduce's share.
const Ints borders{6,      7,      1024,   1025,   8191,    8192,    8193,
                   32'768, 32'769, 65'535, 65'536, 131'072, 131'073, 300'001};

// From MPI_Alloc_mem or else from the C++ library, and at an odd offset.
class Memory {
 public:
  Memory(const Ints& values, bool is_from_mpi) : plain_(is_from_mpi ? 0 : values.size() + 1) {
    if (is_from_mpi)
      MPI_Alloc_mem(std::ssize(values) * 4 + 4, MPI_INFO_NULL, static_cast<void*>(&block_));
    ints_ = {(is_from_mpi ? block_ : plain_.data()) + 1, values.size()};
    std::ranges::copy(values, ints_.begin());
  }
  Memory(const Memory&) = delete;
  Memory& operator=(const Memory&) = delete;
  ~Memory() {
    if (block_ != nullptr) MPI_Free_mem(block_);
  }

  int* data() const { return ints_.data(); }
  bool holds(const Ints& values) const { return std::ranges::equal(ints_, values); }

 private:
  Ints plain_;
  int* block_ = nullptr;
  std::span<int> ints_;
};

using Routes = Errors;

TEST_F(Routes, CarryMessagesBetweenAnyMemoriesIntoAnyRoom) {
  std::mt19937 random(1);
  for (int turn = 0; turn < 160; ++turn) {
    const int count = borders[random() % borders.size()];
    const int room = std::array{count, count + 9, count / 2, count}.at(random() % 4);
    const Memory sent(values_of(rank_in(), count), turn % 2 == 0);
    const Memory arrived(zeros(count + 9), turn % 4 < 2);
    // Alone, a sender helps with the copy. In an exchange it has its own to do.
    const int sender = random() % 2 == 0 ? turn % size_of() : MPI_ANY_SOURCE;
    const bool is_late = random() % 2 == 0;
    MPI_Request send = MPI_REQUEST_NULL;
    if (sender == rank_in() || sender == MPI_ANY_SOURCE)
      MPI_Isend(sent.data(), count, MPI_INT, right(), 0, world, &send);
    if (is_late) MPI_Barrier(world);
    if (sender == left() || sender == MPI_ANY_SOURCE) {
      const int code = MPI_Recv(arrived.data(), room, MPI_INT, left(), 0, world, MPI_STATUS_IGNORE);
      EXPECT_EQ(code == MPI_SUCCESS, room >= count);
      Ints expected = values_of(left(), std::min(count, room));
      expected.resize(static_cast<std::size_t>(count) + 9);
      EXPECT_TRUE(arrived.holds(expected)) << "turn " << turn;
    }
    EXPECT_EQ(MPI_Wait(&send, MPI_STATUS_IGNORE), MPI_SUCCESS);
  }
}

TEST_F(Routes, ServeTheLastMessageWhileEarlierOnesFillTheSlots) {
  constexpr int count = 20'000;
  std::vector<Ints> sent;
  std::vector<MPI_Request> sends(100);
  for (int tag = 0; MPI_Request & send : sends) {
    MPI_Isend(sent.emplace_back(values_of(tag, count)).data(), count, MPI_INT, right(), tag, world,
              &send);
    ++tag;
  }
  for (int tag = 99; tag >= 0; --tag) {
    Ints arrived = zeros(count);
    MPI_Recv(arrived.data(), count, MPI_INT, left(), tag, world, MPI_STATUS_IGNORE);
    EXPECT_TRUE(arrived == values_of(tag, count)) << tag;
  }
  MPI_Waitall(100, sends.data(), MPI_STATUSES_IGNORE);
}

TEST_F(Routes, ServeCollectivesOnAnyMemories) {
  for (const int count : borders) {
    for (const bool is_from_mpi : {true, rank_in() % 2 == 0}) {
      const Memory own(values_of(rank_in(), count), is_from_mpi);
      const Memory result(zeros(count), is_from_mpi);
      const Memory all(zeros(count * size_of()), is_from_mpi);
      MPI_Allgather(own.data(), count, MPI_INT, all.data(), count, MPI_INT, world);
      EXPECT_TRUE(all.holds(all_values(count))) << count;
      MPI_Allreduce(own.data(), result.data(), count, MPI_INT, MPI_SUM, world);
      EXPECT_TRUE(result.holds(sums(count))) << count;
      MPI_Bcast((rank_in() == 0 ? own : result).data(), count, MPI_INT, 0, world);
      EXPECT_TRUE((rank_in() == 0 ? own : result).holds(values_of(0, count))) << count;
      MPI_Allreduce(MPI_IN_PLACE, own.data(), count, MPI_INT, MPI_SUM, world);
      EXPECT_TRUE(own.holds(sums(count))) << count;
    }
  }
}

// A rank whose data has gaps runs a task, while the others go inline.
TEST_F(Routes, RoundASmallSumAlikeOnEveryRankAndInEveryForm) {
  MPI_Datatype spaced = MPI_DATATYPE_NULL;
  MPI_Type_vector(2, 1, 2, MPI_DOUBLE, &spaced);
  spaced = committed(spaced);
  std::mt19937 random(static_cast<unsigned>(rank_in()));
  for (int turn = 0; turn < 50; ++turn) {
    const double value = std::uniform_real_distribution(-1e9, 1e9)(random) / 3;
    const std::array own{value, value, value};
    std::array<double, 3> sums{};
    const bool has_gaps = turn % size_of() == rank_in();
    MPI_Allreduce(own.data(), sums.data(), has_gaps ? 1 : 2, has_gaps ? spaced : MPI_DOUBLE,
                  MPI_SUM, world);
    double again = 0;
    MPI_Request request = MPI_REQUEST_NULL;
    MPI_Iallreduce(&value, &again, 1, MPI_DOUBLE, MPI_SUM, world, &request);
    MPI_Wait(&request, MPI_STATUS_IGNORE);
    EXPECT_EQ(sums[0], again);
    MPI_Bcast(&again, 1, MPI_DOUBLE, 0, world);
    EXPECT_EQ(sums[0], again);
  }
  MPI_Type_free(&spaced);
}

TEST_F(Routes, GiveAForkedChildItsOwnCopyOfAllocatedMemory) {
  const Ints values = values_of(1, 100'000);
  const Memory first(values, true);
  const Memory second(values, true);
  std::array<int, 2> ends{};
  ASSERT_EQ(pipe(ends.data()), 0);
  char word = 0;
  const pid_t child = fork();
  if (child == 0) {
    *second.data() = -1;
    _exit(read(ends[0], &word, 1) == 1 && first.holds(values) ? 0 : 1);
  }
  *first.data() = -1;
  EXPECT_EQ(write(ends[1], &word, 1), 1);
  int status = -1;
  waitpid(child, &status, 0);
  EXPECT_EQ(status, 0);
  EXPECT_TRUE(second.holds(values));
  std::ranges::for_each(ends, close);
}

}  // namespace
