#include <cstdlib>

#include "world.h"

namespace {

TEST(Communicators, DuplicatesKeepMessagesApart) {
  MPI_Comm copy;
  MPI_Comm_dup(world, &copy);
  const std::array sent{1, 2};
  std::array arrived{0, 0};
  MPI_Send(&sent[0], 1, MPI_INT, right(), 0, copy);
  MPI_Send(&sent[1], 1, MPI_INT, right(), 0, world);
  MPI_Recv(&arrived[1], 1, MPI_INT, MPI_ANY_SOURCE, MPI_ANY_TAG, world, MPI_STATUS_IGNORE);
  // A pending receive outlives its communicator's handle.
  MPI_Request request;
  MPI_Irecv(&arrived[0], 1, MPI_INT, left(), 0, copy, &request);
  MPI_Comm_free(&copy);
  MPI_Wait(&request, MPI_STATUS_IGNORE);
  EXPECT_EQ(arrived, sent);
  EXPECT_EQ(copy, MPI_COMM_NULL);
}

TEST(Communicators, SplitByColorAndKey) {
  MPI_Comm half;
  MPI_Comm_split(world, rank_in() % 2, -rank_in(), &half);
  Ints expected;
  for (int rank = size_of() - 1; rank >= 0; --rank) {
    if (rank % 2 == rank_in() % 2) expected.push_back(rank);
  }
  Ints members = zeros(size_of(half));
  const int own = rank_in();
  MPI_Allgather(&own, 1, MPI_INT, members.data(), 1, MPI_INT, half);
  EXPECT_EQ(members, expected);
  MPI_Comm_free(&half);

  MPI_Comm_split(world, rank_in() == 0 ? MPI_UNDEFINED : 5, 0, &half);
  EXPECT_EQ(half == MPI_COMM_NULL ? -1 : rank_in(half), rank_in() - 1);
  if (half != MPI_COMM_NULL) MPI_Comm_free(&half);
}

TEST(Communicators, SplitIntoNodes) {
  const char* setting = std::getenv("TROUPE_NODE_SIZE");
  const int node_size =
      setting != nullptr && std::stoi(setting) > 0 ? std::stoi(setting) : size_of();
  std::array<char, MPI_MAX_PROCESSOR_NAME> host{};
  int length = 0;
  MPI_Get_processor_name(host.data(), &length);
  const std::size_t own =
      std::hash<std::string>()(host.data()) + static_cast<std::size_t>(rank_in() / node_size);
  std::vector<std::size_t> nodes(static_cast<std::size_t>(size_of()));
  MPI_Allgather(&own, sizeof own, MPI_BYTE, nodes.data(), sizeof own, MPI_BYTE, world);

  MPI_Comm node;
  MPI_Comm_split_type(world, MPI_COMM_TYPE_SHARED, 0, MPI_INFO_NULL, &node);
  EXPECT_EQ(rank_in(node), std::count(nodes.begin(), nodes.begin() + rank_in(), own));
  EXPECT_EQ(size_of(node), std::ranges::count(nodes, own));
  MPI_Comm_free(&node);
}

TEST(Communicators, AnUnguidedSplitSaysWhatItSplitBy) {
  MPI_Info info;
  MPI_Comm part;
  MPI_Info_create(&info);
  MPI_Comm_split_type(world, rank_in() == 2 ? MPI_UNDEFINED : MPI_COMM_TYPE_HW_UNGUIDED, 0, info,
                      &part);
  int length = 0;
  int is_named = 0;
  MPI_Info_get_valuelen(info, "mpi_hw_resource_type", &length, &is_named);
  EXPECT_EQ(is_named != 0, part != MPI_COMM_NULL);
  if (part != MPI_COMM_NULL) {
    EXPECT_LT(size_of(part), size_of());
    MPI_Comm_free(&part);
  }
  MPI_Info_free(&info);
}

TEST(Environment, AnswersItsQueries) {
  std::array<int, 2> answers{};
  MPI_Initialized(&answers[0]);
  MPI_Finalized(&answers[1]);
  EXPECT_THAT(answers, testing::ElementsAre(1, 0));
  MPI_Query_thread(&answers[0]);
  MPI_Is_thread_main(&answers[1]);
  EXPECT_THAT(answers,
              testing::ElementsAre(
                  std::getenv("TEST_WITH_THREADS") ? MPI_THREAD_MULTIPLE : MPI_THREAD_FUNNELED, 1));
  MPI_Get_version(&answers[0], &answers[1]);
  EXPECT_THAT(answers, testing::ElementsAre(5, 0));

  std::array<char, MPI_MAX_LIBRARY_VERSION_STRING> text{};
  std::array<char, MPI_MAX_PROCESSOR_NAME> host{};
  MPI_Get_library_version(text.data(), &answers[0]);
  EXPECT_THAT(text.data(), testing::StartsWith("Troupe "));
  MPI_Get_processor_name(text.data(), &answers[0]);
  gethostname(host.data(), host.size());
  EXPECT_EQ(std::string(text.data(), static_cast<std::size_t>(answers[0])), host.data());
  EXPECT_THAT(MPI_Wtick(), testing::AllOf(testing::Gt(0), testing::Lt(0.1)));
}

}  // namespace
