// The handle layer under an ABI whose predefined handles are addresses.
#include <gtest/gtest.h>

#include <cstring>

#include "mpi/handles.h"
#include "mpi/status.h"

// These are the standard front's, whose handles are pointers too.
extern "C" {
int MPI_Init(int*, char***);
int MPI_Finalize();
int MPI_Comm_dup(MPI_Comm, MPI_Comm*);
int MPI_Comm_free(MPI_Comm*);
int MPI_Allreduce(const void*, void*, int, MPI_Datatype, MPI_Op, MPI_Comm);
MPI_Comm MPI_Comm_fromint(int);
int MPI_Type_toint(MPI_Datatype);
}

namespace troupe::mpi {
namespace {

constexpr int standard_comm_null = 0x100;
constexpr int standard_comm_world = 0x101;
constexpr int standard_double = 0x214;
constexpr int standard_sum = 0x21;

class AddressAbi : public ::testing::Test {
 protected:
  static void SetUpTestSuite() { MPI_Init(nullptr, nullptr); }
  static void TearDownTestSuite() { MPI_Finalize(); }
};

std::string refusal_of(MPI_Comm handle) {
  try {
    to_communicator(handle);
  } catch (const Error& error) {
    return error.what();
  }
  return "accepted";
}

TEST_F(AddressAbi, PredefinedHandlesLeadToTheirObjectsAndBack) {
  EXPECT_EQ(&to_communicator(MPI_COMM_WORLD), Process::get().world.get());
  EXPECT_EQ(publish(to_communicator(MPI_COMM_SELF)), MPI_COMM_SELF);
  EXPECT_EQ(publish(to_error_handler(MPI_ERRORS_RETURN)), MPI_ERRORS_RETURN);
  EXPECT_EQ(to_predefined_operation(MPI_MAXLOC), ReduceOp::maximum_location);
  EXPECT_EQ(to_predefined_operation(MPI_REPLACE), std::nullopt);
  for (std::size_t index = 0; index < element_count; ++index) {
    const auto element = static_cast<Element>(index);
    UserDatatype& type = to_datatype(handle_of(element));
    EXPECT_EQ(&type, &Process::get().datatype(element));
    EXPECT_EQ(publish(type), handle_of(element));
  }
}

TEST_F(AddressAbi, AMadeHandleIsValidUntilItIsFreed) {
  MPI_Comm copy = MPI_COMM_NULL;
  MPI_Comm_dup(MPI_COMM_WORLD, &copy);
  UserCommunicator& object = to_communicator(copy);
  EXPECT_NE(&object, Process::get().world.get());
  call_back_with(object, [&](MPI_Comm given) { EXPECT_EQ(given, copy); });

  const int integer = to_fortran_integer(Object::Kind::communicator, number_of(copy));
  EXPECT_EQ(from_fortran_integer(Object::Kind::communicator, integer), number_of(copy));
  EXPECT_EQ(MPI_Comm_fromint(integer), copy);

  MPI_Comm stale = copy;
  MPI_Comm_free(&copy);
  EXPECT_NE(refusal_of(stale).find("has been freed"), std::string::npos);
}

TEST_F(AddressAbi, WrongHandlesAreRefused) {
  EXPECT_NE(refusal_of(MPI_COMM_NULL).find("is MPI_COMM_NULL"), std::string::npos);
  // Fortran's MPI_COMM_WORLD is 0, but that does not make a null pointer a communicator.
  for (const std::uintptr_t number : {std::uintptr_t{0}, number_of(MPI_INT)})
    EXPECT_NE(refusal_of(handle_from<MPI_Comm>(number)).find("not a valid"), std::string::npos);
}

TEST_F(AddressAbi, EveryPredefinedHandleHasItsFortranInteger) {
  const auto check = [](Object::Kind kind, const PredefinedObject* handle) {
    EXPECT_EQ(to_fortran_integer(kind, number_of(handle)), handle->fortran_integer);
    EXPECT_EQ(from_fortran_integer(kind, handle->fortran_integer), number_of(handle));
  };
#define CHECK_NAMED(kind, name) check(Object::Kind::kind, name);
#define CHECK_OPERATION(unused, name) CHECK_NAMED(operation, name)
#define CHECK_DATATYPE(unused, name, ...) CHECK_NAMED(datatype, name)
  TROUPE_NAMED_HANDLES(CHECK_NAMED)
  TROUPE_OPERATIONS(CHECK_OPERATION)
  TROUPE_ELEMENTS(CHECK_DATATYPE)
}

TEST_F(AddressAbi, TheStandardFrontAcceptsItsHandles) {
  const double given = 2.5;
  double sum = 0;
  MPI_Allreduce(&given, &sum, 1, MPI_DOUBLE, MPI_SUM, MPI_COMM_WORLD);
  EXPECT_EQ(sum, given);
  EXPECT_EQ(MPI_Type_toint(MPI_DOUBLE), standard_double);
  EXPECT_EQ(number_of(MPI_Comm_fromint(MPI_COMM_WORLD->fortran_integer)), standard_comm_world);
}

TEST_F(AddressAbi, ItAcceptsTheStandardFrontsHandles) {
  EXPECT_EQ(publish(to_communicator(handle_from<MPI_Comm>(standard_comm_world))), MPI_COMM_WORLD);
  EXPECT_EQ(publish(to_datatype(handle_from<MPI_Datatype>(standard_double))), MPI_DOUBLE);
  EXPECT_EQ(to_predefined_operation(handle_from<MPI_Op>(standard_sum)), ReduceOp::sum);
  EXPECT_TRUE(TROUPE_IS(handle_from<MPI_Comm>(standard_comm_null), MPI_COMM_NULL));
  EXPECT_FALSE(TROUPE_IS(handle_from<MPI_Comm>(standard_comm_world), MPI_COMM_NULL));
  EXPECT_EQ(from_fortran_integer(Object::Kind::datatype, standard_double), number_of(MPI_DOUBLE));
}

TEST_F(AddressAbi, AStatusSurvivesFortransArrayOfIntegers) {
  const std::size_t bytes = (std::size_t{5} << 32) + 3;
  MPI_Status status{};
  write_status(&status, {nobody, 11, bytes, true});
  std::array<int, MPI_F_STATUS_SIZE> integers{};
  std::memcpy(integers.data(), &status, sizeof integers);
  EXPECT_EQ(integers[MPI_F_SOURCE], MPI_PROC_NULL);
  EXPECT_EQ(integers[MPI_F_TAG], 11);

  MPI_Status returned{};
  std::memcpy(&returned, integers.data(), sizeof returned);
  const Outcome outcome = read_status(returned);
  EXPECT_EQ(outcome.source, nobody);
  EXPECT_EQ(outcome.tag, 11);
  EXPECT_EQ(outcome.bytes, bytes);
  EXPECT_TRUE(outcome.is_cancelled);
}

}  // namespace
}  // namespace troupe::mpi
