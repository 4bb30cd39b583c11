// Bad arguments, chapter by chapter of the standard.
#include <array>

#include "world.h"

namespace {

const MPI_Comm self = MPI_COMM_SELF;

TEST_F(Errors, OfRequests) {
  int value = 0;
  MPI_Request request = MPI_REQUEST_NULL;
  MPI_Recv_init(&value, 1, MPI_INT, 0, 0, self, &request);
  EXPECT_THAT(MPI_Cancel(&request), IsError(MPI_ERR_REQUEST, "not active"));
  MPI_Start(&request);
  EXPECT_THAT(MPI_Start(&request), IsError(MPI_ERR_REQUEST, "active already"));
  EXPECT_THAT(MPI_Grequest_complete(request), IsError(MPI_ERR_REQUEST, "MPI_Grequest_start"));
  MPI_Cancel(&request);
  MPI_Wait(&request, MPI_STATUS_IGNORE);
  MPI_Request_free(&request);

  MPI_Ibarrier(world, &request);
  EXPECT_THAT(MPI_Cancel(&request), IsError(MPI_ERR_REQUEST, "cannot be cancelled"));
  EXPECT_THAT(MPI_Start(&request), IsError(MPI_ERR_REQUEST, "not persistent"));
  EXPECT_EQ(MPI_Wait(&request, MPI_STATUS_IGNORE), MPI_SUCCESS);

  EXPECT_THAT(MPI_Psend_init(&value, -1, 1, MPI_INT, 0, 0, self, MPI_INFO_NULL, &request),
              IsError(MPI_ERR_ARG, "partitions is -1"));
  EXPECT_THAT(
      MPI_Precv_init(&value, 1, 1, MPI_INT, MPI_ANY_SOURCE, 0, self, MPI_INFO_NULL, &request),
      IsError(MPI_ERR_RANK, "MPI_ANY_SOURCE"));
  EXPECT_THAT(MPI_Get_count(MPI_STATUS_IGNORE, MPI_INT, &value),
              IsError(MPI_ERR_ARG, "MPI_STATUS_IGNORE"));
}

TEST_F(Errors, OfArrayTypes) {
  const int four = 4;
  const int two = 2;
  const int one = 1;
  MPI_Datatype type = MPI_DATATYPE_NULL;
  const auto subarray = [&](int dimensions, const int& start, int order) {
    return MPI_Type_create_subarray(dimensions, &four, &two, &start, order, MPI_INT, &type);
  };
  EXPECT_THAT(subarray(0, 0, MPI_ORDER_C), IsError(MPI_ERR_ARG, "dimensions is 0"));
  EXPECT_THAT(subarray(1, 3, MPI_ORDER_C), IsError(MPI_ERR_ARG, "takes 2 from index 3"));
  EXPECT_THAT(subarray(1, 0, -7), IsError(MPI_ERR_ARG, "order is -7"));
  const auto distributed = [&](int size, const int& distribution) {
    return MPI_Type_create_darray(size, 0, 1, &four, &distribution, &one, &two, MPI_ORDER_C,
                                  MPI_INT, &type);
  };
  EXPECT_THAT(distributed(2, MPI_DISTRIBUTE_BLOCK), IsError(MPI_ERR_ARG, "at least 2"));
  EXPECT_THAT(distributed(2, -7), IsError(MPI_ERR_ARG, "distribution is -7"));
  EXPECT_THAT(distributed(3, MPI_DISTRIBUTE_CYCLIC), IsError(MPI_ERR_ARG, "size of 3"));
  EXPECT_EQ(type, MPI_DATATYPE_NULL);
}

TEST_F(Errors, OfAskingAboutTypesAndOfPacking) {
  MPI_Datatype type = MPI_INT;
  int number = 0;
  const auto contents = [&] { return MPI_Type_get_contents(type, 0, 0, 0, {}, {}, {}); };
  EXPECT_THAT(MPI_Type_free(&type), IsError(MPI_ERR_TYPE, "predefined"));
  EXPECT_THAT(contents(), IsError(MPI_ERR_TYPE, "no contents"));
  MPI_Type_contiguous(2, MPI_INT, &type);
  EXPECT_THAT(contents(), IsError(MPI_ERR_ARG, "too short"));
  MPI_Type_free(&type);
  MPI_Type_contiguous_c(2, MPI_INT, &type);
  EXPECT_THAT(MPI_Type_get_envelope(type, &number, &number, &number, &number),
              IsError(MPI_ERR_TYPE, "large counts"));
  MPI_Type_free(&type);
  EXPECT_THAT(MPI_Type_match_size(MPI_TYPECLASS_REAL, 3, &type), IsError(MPI_ERR_ARG, "3 bytes"));
  EXPECT_THAT(MPI_Type_create_f90_real(99, 1, &type), IsError(MPI_ERR_ARG, "precision of 99"));

  std::array<char, 8> packed{};
  int position = 9;
  EXPECT_THAT(MPI_Pack(&number, 1, MPI_INT, packed.data(), 8, &position, self),
              IsError(MPI_ERR_ARG, "position is 9"));
  position = 0;
  EXPECT_THAT(MPI_Pack(&number, 1, MPI_INT, nullptr, 8, &position, self),
              IsError(MPI_ERR_BUFFER, "null"));
  MPI_Aint bytes = 0;
  EXPECT_THAT(MPI_Pack_external_size("morse", 1, MPI_INT, &bytes),
              IsError(MPI_ERR_UNSUPPORTED_DATAREP, "morse"));
}

TEST_F(Errors, OfGroupsAndCommunicators) {
  MPI_Group all = MPI_GROUP_NULL;
  MPI_Group group = MPI_GROUP_NULL;
  MPI_Comm comm = MPI_COMM_NULL;
  int size = 0;
  MPI_Comm_group(world, &all);
  EXPECT_THAT(MPI_Group_incl(all, 2, zeros(2).data(), &group),
              IsError(MPI_ERR_RANK, "rank 0 is named twice"));
  EXPECT_THAT(MPI_Comm_split_type(world, -7, 0, MPI_INFO_NULL, &comm),
              IsError(MPI_ERR_ARG, "split type is -7"));
  EXPECT_THAT(MPI_Comm_remote_size(world, &size), IsError(MPI_ERR_COMM, "one group"));
  if (size_of() > 1) {
    EXPECT_THAT(MPI_Comm_create(self, all, &comm), IsError(MPI_ERR_GROUP, "not in the"));
  }
  MPI_Group_free(&all);
  EXPECT_THAT(MPI_Intercomm_create(self, 0, self, 0, 0, &comm), IsError(MPI_ERR_COMM, "overlap"));
  EXPECT_THAT(MPI_Comm_set_attr(world, MPI_TAG_UB, &size), IsError(MPI_ERR_KEYVAL, "the key is"));
}

TEST_F(Errors, OfTopologies) {
  const int zero = 0;
  const int one = 1;
  const int two = 2;
  int answer = 0;
  MPI_Comm grid = MPI_COMM_NULL;
  EXPECT_THAT(MPI_Cartdim_get(self, &answer), IsError(MPI_ERR_TOPOLOGY, "MPI_Cart_create"));
  EXPECT_THAT(MPI_Neighbor_allgather(&one, 1, MPI_INT, &answer, 1, MPI_INT, self),
              IsError(MPI_ERR_TOPOLOGY, "no topology"));
  EXPECT_THAT(MPI_Cart_create(self, 1, &two, &zero, 0, &grid), IsError(MPI_ERR_ARG, "2 ranks"));
  EXPECT_THAT(MPI_Graph_create(self, -1, {}, {}, 0, &grid), IsError(MPI_ERR_ARG, "is -1"));
  EXPECT_THAT(MPI_Graph_create(self, 1, &one, &two, 0, &grid), IsError(MPI_ERR_TOPOLOGY, "edge"));
  MPI_Cart_create(self, 1, &one, &zero, 0, &grid);
  EXPECT_THAT(MPI_Cart_rank(grid, &two, &answer), IsError(MPI_ERR_ARG, "(2) is outside"));
  MPI_Comm_free(&grid);
  std::array sizes{4, 0};
  EXPECT_THAT(MPI_Dims_create(6, 2, sizes.data()), IsError(MPI_ERR_DIMS, "(4, 0) cannot make 6"));
  EXPECT_THAT(MPI_Dims_create(0, 2, sizes.data()), IsError(MPI_ERR_DIMS, "0 nodes"));
}

TEST_F(Errors, OfOperationsInfoAndTheEnvironment) {
  int value = 0;
  MPI_Op operation = MPI_SUM;
  EXPECT_THAT(MPI_Op_free(&operation), IsError(MPI_ERR_OP, "predefined"));
  EXPECT_THAT(MPI_Allreduce(MPI_IN_PLACE, &value, 1, MPI_INT, MPI_REPLACE, self),
              IsError(MPI_ERR_OP, "one-sided"));

  MPI_Info info = MPI_INFO_NULL;
  MPI_Info_create(&info);
  std::string text(MPI_MAX_INFO_VAL + 1, 'x');
  EXPECT_THAT(MPI_Info_set(info, "", "value"), IsError(MPI_ERR_INFO_KEY, "0 characters"));
  EXPECT_THAT(MPI_Info_set(info, "key", text.c_str()), IsError(MPI_ERR_INFO_VALUE, "\"key\""));
  EXPECT_THAT(MPI_Info_get_nthkey(info, 0, text.data()), IsError(MPI_ERR_ARG, "key's number"));
  MPI_Info_free(&info);

  void* memory = nullptr;
  EXPECT_THAT(MPI_Alloc_mem(MPI_Aint{1} << 60, MPI_INFO_NULL, static_cast<void*>(&memory)),
              IsError(MPI_ERR_NO_MEM, "not enough memory"));
  EXPECT_THAT(MPI_Init_thread(nullptr, nullptr, -7, &value), IsError(MPI_ERR_ARG, "level is -7"));
  EXPECT_THAT(MPI_Add_error_string(MPI_ERR_TAG, "mine"), IsError(MPI_ERR_ARG, "predefined"));
}

}  // namespace
