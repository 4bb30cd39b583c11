#include <deque>
#include <random>

#include "device/fixture.h"

namespace {

using Medley = OnGpu;

// The stand-in for NCCL fails if two ranks launch in unlike order, and this gives them every
// chance.
TEST_F(Medley, ConcurrentTransfersStartInAnyOrder) {
  constexpr int count = 40'000;
  constexpr std::size_t operations = 6;
  std::array<MPI_Comm, operations> comms{};
  for (MPI_Comm& comm : comms) MPI_Comm_dup(world, &comm);
  for (unsigned seed = 0; seed < 15; ++seed) {
    std::mt19937 common(seed);
    std::mt19937 own(seed + 100 * static_cast<unsigned>(rank_in() + 1));
    std::deque<Array<int>> arrays;
    std::vector<std::function<void(MPI_Request*)>> starts;
    std::vector<std::pair<Array<int>*, Ints>> expectations;
    for (MPI_Comm comm : comms) {
      const auto make = [&]() -> Array<int>& {
        return arrays.emplace_back(own() % 8 == 0 ? Memory::host : Memory::device,
                                   values_of(rank_in(), count));
      };
      int* const input = make().data();
      int* const output = make().data();
      const int shift = static_cast<int>(common() % static_cast<unsigned>(size_of()));
      const int from = (rank_in() + size_of() - shift) % size_of();
      if (common() % 3 == 0) {
        starts.emplace_back([=](MPI_Request* request) {
          MPI_Iallreduce(input, output, count, MPI_INT, MPI_SUM, comm, request);
        });
        expectations.emplace_back(&arrays.back(), sums(count));
      } else {
        starts.emplace_back([=](MPI_Request* request) {
          MPI_Isend(input, count, MPI_INT, (rank_in() + shift) % size_of(), 0, comm, request);
        });
        starts.emplace_back([=](MPI_Request* request) {
          MPI_Irecv(output, count, MPI_INT, from, 0, comm, request);
        });
        expectations.emplace_back(&arrays.back(), values_of(from, count));
      }
    }
    std::ranges::shuffle(starts, own);
    std::vector<MPI_Request> requests;
    for (const auto& start : starts) {
      start(&requests.emplace_back());
      int is_done = 0;
      if (own() % 2 == 0) MPI_Request_get_status(requests.back(), &is_done, MPI_STATUS_IGNORE);
    }
    MPI_Waitall(static_cast<int>(requests.size()), requests.data(), MPI_STATUSES_IGNORE);
    for (auto& [array, values] : expectations)
      EXPECT_TRUE(array->values() == values) << "seed " << seed;
  }
  for (MPI_Comm& comm : comms) MPI_Comm_free(&comm);
}

}  // namespace
