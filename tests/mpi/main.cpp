#include <cstdlib>

#include "world.h"

namespace {

// So that one test's wildcard receives cannot take the next test's messages.
class BarrierBetweenTests : public testing::EmptyTestEventListener {
  void OnTestEnd(const testing::TestInfo& /*test*/) override { MPI_Barrier(world); }
};

void merge_with_children(int count, char** words) {
  MPI_Comm other = MPI_COMM_NULL;
  MPI_Comm_get_parent(&other);
  const bool is_child = other != MPI_COMM_NULL;
  if (!is_child) {
    MPI_Comm_spawn(words[0], words + 1, count, MPI_INFO_NULL, 0, MPI_COMM_WORLD, &other,
                   MPI_ERRCODES_IGNORE);
  }
  MPI_Intercomm_merge(other, is_child, &world);
}

}  // namespace

int main(int argc, char** argv) {
  int provided = 0;
  MPI_Init_thread(&argc, &argv,
                  std::getenv("TEST_WITH_THREADS") ? MPI_THREAD_MULTIPLE : MPI_THREAD_FUNNELED,
                  &provided);
  if (const char* count = std::getenv("TEST_CHILDREN")) merge_with_children(std::stoi(count), argv);
  testing::InitGoogleMock(&argc, argv);
  testing::UnitTest::GetInstance()->listeners().Append(new BarrierBetweenTests);
  const int status = RUN_ALL_TESTS();
  MPI_Finalize();
  return status;
}
