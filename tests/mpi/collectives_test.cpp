#include <set>

#include "world.h"

namespace {

std::set<int> roots() { return {0, size_of() - 1}; }

// All the blocks, with only this rank's filled in.
Ints own_block_in_place(int count) {
  Ints all = zeros(size_of() * count);
  std::ranges::copy(values_of(rank_in(), count), all.begin() + std::ptrdiff_t{rank_in()} * count);
  return all;
}

TEST(Collectives, BarrierWaitsForTheLastRank) {
  const double arrival = rank_in() == size_of() - 1 ? MPI_Wtime() + 0.02 : 0;
  while (MPI_Wtime() < arrival) {
  }
  MPI_Barrier(world);
  const double departure = MPI_Wtime();  // All ranks share one host, and so one clock.
  double last_arrival = arrival;
  MPI_Bcast(&last_arrival, 1, MPI_DOUBLE, size_of() - 1, world);
  EXPECT_GE(departure, last_arrival);
}

TEST(Collectives, Broadcast) {
  for (const int root : roots()) {
    for (const int count : counts) {
      Ints data = values_of(rank_in(), count);
      MPI_Bcast(data.data(), count, MPI_INT, root, world);
      EXPECT_TRUE(data == values_of(root, count)) << count;
    }
  }
}

TEST(Collectives, Reduce) {
  for (const int root : roots()) {
    for (const int count : counts) {
      const bool is_root = rank_in() == root;
      Ints own = values_of(rank_in(), count);
      Ints result = zeros(count);
      MPI_Reduce(own.data(), is_root ? result.data() : nullptr, count, MPI_INT, MPI_SUM, root,
                 world);
      MPI_Reduce(is_root ? MPI_IN_PLACE : own.data(), own.data(), count, MPI_INT, MPI_SUM, root,
                 world);
      EXPECT_TRUE(is_root ? result == sums(count) && own == result
                          : own == values_of(rank_in(), count))
          << count;
    }
  }
}

TEST(Collectives, Allreduce) {
  for (const int count : counts) {
    Ints own = values_of(rank_in(), count);
    Ints result = zeros(count);
    MPI_Allreduce(own.data(), result.data(), count, MPI_INT, MPI_SUM, world);
    MPI_Allreduce(MPI_IN_PLACE, own.data(), count, MPI_INT, MPI_SUM, world);
    EXPECT_TRUE(result == sums(count) && own == result) << count;
  }
}

TEST(Collectives, Gather) {
  for (const int root : roots()) {
    for (const int count : counts) {
      const Ints own = values_of(rank_in(), count);
      if (rank_in() != root) {
        for (int turn = 0; turn < 2; ++turn)
          MPI_Gather(own.data(), count, MPI_INT, nullptr, -1, MPI_DATATYPE_NULL, root, world);
        continue;
      }
      Ints all = zeros(size_of() * count);
      Ints in_place = own_block_in_place(count);
      MPI_Gather(own.data(), count, MPI_INT, all.data(), count, MPI_INT, root, world);
      MPI_Gather(MPI_IN_PLACE, -1, MPI_DATATYPE_NULL, in_place.data(), count, MPI_INT, root, world);
      EXPECT_TRUE(all == all_values(count) && in_place == all) << count;
    }
  }
}

TEST(Collectives, Scatter) {
  for (const int root : roots()) {
    for (const int count : counts) {
      const Ints all = rank_in() == root ? all_values(count) : Ints();
      for (const bool is_in_place : {false, rank_in() == root}) {
        Ints own = zeros(count);
        MPI_Scatter(all.data(), count, MPI_INT, is_in_place ? MPI_IN_PLACE : own.data(), count,
                    MPI_INT, root, world);
        EXPECT_TRUE(is_in_place ? all == all_values(count) : own == values_of(rank_in(), count))
            << count;
      }
    }
  }
}

TEST(Collectives, Allgather) {
  for (const int count : counts) {
    Ints all = zeros(size_of() * count);
    Ints in_place = own_block_in_place(count);
    MPI_Allgather(values_of(rank_in(), count).data(), count, MPI_INT, all.data(), count, MPI_INT,
                  world);
    MPI_Allgather(MPI_IN_PLACE, 0, MPI_DATATYPE_NULL, in_place.data(), count, MPI_INT, world);
    EXPECT_TRUE(all == all_values(count) && in_place == all) << count;
  }
}

TEST(Collectives, AreInvisibleToWildcardReceives) {
  int value = -1;
  MPI_Request request;
  MPI_Irecv(&value, 1, MPI_INT, MPI_ANY_SOURCE, MPI_ANY_TAG, world, &request);
  int one = 1;
  MPI_Allreduce(MPI_IN_PLACE, &one, 1, MPI_INT, MPI_SUM, world);
  const int sent = 77;
  MPI_Send(&sent, 1, MPI_INT, right(), 0, world);
  MPI_Wait(&request, MPI_STATUS_IGNORE);
  EXPECT_EQ(std::tuple(one, value), std::tuple(size_of(), sent));
}

}  // namespace
