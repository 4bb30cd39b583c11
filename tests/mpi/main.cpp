#include <cstdlib>

#include "world.h"

namespace {

// So that one test's wildcard receives cannot take the next test's messages.
class BarrierBetweenTests : public testing::EmptyTestEventListener {
  void OnTestEnd(const testing::TestInfo& /*test*/) override { MPI_Barrier(world); }
};

}  // namespace

int main(int argc, char** argv) {
  int provided = 0;
  MPI_Init_thread(&argc, &argv,
                  std::getenv("TEST_WITH_THREADS") ? MPI_THREAD_MULTIPLE : MPI_THREAD_FUNNELED,
                  &provided);
  testing::InitGoogleMock(&argc, argv);
  testing::UnitTest::GetInstance()->listeners().Append(new BarrierBetweenTests);
  const int status = RUN_ALL_TESTS();
  MPI_Finalize();
  return status;
}
