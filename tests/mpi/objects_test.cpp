// Attributes, info objects, added errors, sessions and the tools interface.
#include <array>

#include "world.h"

namespace {

TEST(Attributes, AreCopiedAndDeletedAfterTheirKeyIsFreed) {
  std::string calls;
  const auto copy = [](MPI_Comm, int, void* log, void* value, void* result, int* flag) {
    *static_cast<std::string*>(log) += "copy ";
    *static_cast<char**>(result) = static_cast<char*>(value) + 1;
    *flag = 1;
    return MPI_SUCCESS;
  };
  const auto erase = [](MPI_Comm comm, int, void* value, void* log) {
    *static_cast<std::string*>(log) += static_cast<char*>(value);
    return MPI_Barrier(comm);
  };
  int key = 0;
  MPI_Comm_create_keyval(copy, erase, &key, &calls);
  std::string text = "ab ";
  MPI_Comm parent;
  MPI_Comm child;
  MPI_Request request;
  MPI_Comm_dup(world, &parent);
  MPI_Comm_set_attr(parent, key, text.data());
  MPI_Comm_free_keyval(&key);
  MPI_Comm_idup(parent, &child, &request);
  MPI_Wait(&request, MPI_STATUS_IGNORE);
  MPI_Comm_free(&parent);
  MPI_Comm_free(&child);
  EXPECT_EQ(calls, "copy ab b ");

  int* largest_tag = nullptr;
  int is_there = 0;
  MPI_Comm_get_attr(world, MPI_TAG_UB, static_cast<void*>(&largest_tag), &is_there);
  EXPECT_TRUE(is_there && *largest_tag == 2147483647);
}

TEST_F(Errors, OfInfoObjectsAndOfTheProgramsOwn) {
  MPI_Info info;
  MPI_Info_create(&info);
  MPI_Info_set(info, "key", "a value");
  std::array<char, 4> text{};
  int room = 4;
  int is_there = 0;
  MPI_Info_get_string(info, "key", &room, text.data(), &is_there);
  EXPECT_EQ(std::tuple(std::string(text.data()), room, is_there), std::tuple("a v", 8, 1));
  EXPECT_THAT(MPI_Info_delete(info, "other"), IsError(MPI_ERR_INFO_NOKEY, "other"));
  MPI_Info_free(&info);

  int added_class = 0;
  int code = 0;
  MPI_Add_error_class(&added_class);
  MPI_Add_error_code(added_class, &code);
  MPI_Add_error_string(code, "the mesh is tangled");
  EXPECT_THAT(code, IsError(added_class, "tangled"));
  EXPECT_THAT(MPI_Remove_error_class(added_class), IsError(MPI_ERR_ARG, "still has a code"));
}

TEST(Tools, ShowTheSettings) {
  int number = 0;
  EXPECT_EQ(MPI_T_cvar_get_num(&number), MPI_T_ERR_NOT_INITIALIZED);
  MPI_T_init_thread(MPI_THREAD_SINGLE, &number);
  int index = -1;
  EXPECT_EQ(MPI_T_cvar_get_index("TROUPE_UNEXPECTED_LIMIT", &index), MPI_SUCCESS);
  MPI_T_cvar_handle handle;
  MPI_T_cvar_handle_alloc(index, nullptr, &handle, &number);
  unsigned long limit = 0;
  MPI_T_cvar_read(handle, &limit);
  EXPECT_EQ(limit, 64 << 20);
  ++limit;
  EXPECT_EQ(MPI_T_cvar_write(handle, &limit), MPI_T_ERR_CVAR_SET_NOT_NOW);
  MPI_T_cvar_handle_free(&handle);
  MPI_T_finalize();
}

}  // namespace
