#include <array>
#include <cfloat>
#include <random>

#include "world.h"

namespace {

using testing::ElementsAre;

// A datatype of ints, and the model of it: its type map, with displacements counted in ints.
struct Modelled {
  MPI_Datatype type = MPI_INT;
  Ints map{0};
  int lower = 0;
  int upper = 1;
  bool is_resized = false;

  int extent() const { return upper - lower; }

  void add(int displacement, int count, const Modelled& part) {
    for (int item = 0; item < count; ++item) {
      const int origin = displacement + item * part.extent();
      // Bounds that were set by hand outrank those of plain data.
      if (part.is_resized || (!is_resized && !part.map.empty())) {
        const bool is_first = !is_resized && (part.is_resized || map.empty());
        lower = is_first ? origin + part.lower : std::min(lower, origin + part.lower);
        upper = is_first ? origin + part.upper : std::max(upper, origin + part.upper);
        is_resized = part.is_resized;
      }
      for (const int place : part.map) map.push_back(origin + place);
    }
  }
};

class RandomTypes {
 public:
  explicit RandomTypes(unsigned seed) : random_(seed) {}
  ~RandomTypes() {
    for (MPI_Datatype& type : made_) MPI_Type_free(&type);
  }

  Modelled make(int depth) {
    if (depth == 0) return {};
    const Modelled part = make(depth - 1);
    Modelled whole{.map = {}, .upper = 0};
    const std::array lengths{between(0, 3), between(1, 2)};
    const std::array places{between(-4, 6), between(-4, 6)};
    const std::array<MPI_Aint, 2> addresses{4L * places[0], 4L * places[1]};
    switch (between(0, 5)) {
      case 0:
        MPI_Type_vector(lengths[0], lengths[1], places[0], part.type, &whole.type);
        for (int block = 0; block < lengths[0]; ++block)
          whole.add(block * places[0] * part.extent(), lengths[1], part);
        break;
      case 1:
        MPI_Type_create_hvector(lengths[1], lengths[0], addresses[0], part.type, &whole.type);
        for (int block = 0; block < lengths[1]; ++block)
          whole.add(block * places[0], lengths[0], part);
        break;
      case 2:
        MPI_Type_indexed(2, lengths.data(), places.data(), part.type, &whole.type);
        for (const std::size_t block : {0U, 1U})
          whole.add(places.at(block) * part.extent(), lengths.at(block), part);
        break;
      case 3: {
        const Modelled other = make(depth - 1);
        MPI_Type_create_struct(2, lengths.data(), addresses.data(),
                               std::array{part.type, other.type}.data(), &whole.type);
        whole.add(places[0], lengths[0], part);
        whole.add(places[1], lengths[1], other);
        break;
      }
      case 4:
        MPI_Type_create_resized(part.type, addresses[0], 4L * lengths[0], &whole.type);
        whole = {whole.type, part.map, places[0], places[0] + lengths[0], true};
        break;
      default:
        MPI_Type_create_subarray(2, std::array{4, 3}.data(), lengths.data(),
                                 std::array{1, 1}.data(), MPI_ORDER_C, part.type, &whole.type);
        for (int row = 1; row <= lengths[0]; ++row)
          whole.add((3 * row + 1) * part.extent(), lengths[1], part);
        whole = {whole.type, whole.map, 0, 12 * part.extent(), true};
    }
    made_.push_back(committed(whole.type));
    return whole;
  }

 private:
  int between(int low, int high) { return std::uniform_int_distribution(low, high)(random_); }

  std::mt19937 random_;
  std::vector<MPI_Datatype> made_;
};

TEST(Datatypes, RandomNestedOnesAgreeWithTheModel) {
  constexpr int origin = 100'000;
  const Ints memory = values_of(0, 2 * origin);
  for (unsigned seed = 0; seed < 400; ++seed) {
    RandomTypes types(seed);
    const Modelled model = types.make(1 + static_cast<int>(seed % 3));
    MPI_Aint lower = 0;
    MPI_Aint extent = 0;
    MPI_Type_get_extent(model.type, &lower, &extent);
    EXPECT_EQ(std::pair(lower, extent), std::pair(4L * model.lower, 4L * model.extent())) << seed;

    Modelled two{.map = {}};
    two.add(origin, 2, model);
    Ints arrived(two.map.size());
    MPI_Status status;
    MPI_Sendrecv(&memory[origin], 2, model.type, right(), 0, arrived.data(),
                 static_cast<int>(arrived.size()), MPI_INT, left(), 0, world, &status);
    EXPECT_EQ(arrived, two.map) << seed;
    int elements = -1;
    MPI_Get_elements(&status, model.type, &elements);
    EXPECT_EQ(elements, two.map.size()) << seed;
  }
}

Ints packed_indices(MPI_Datatype type, int array_size) {
  Ints packed = zeros(array_size);
  int position = 0;
  MPI_Pack(values_of(0, array_size).data(), 1, committed(type), packed.data(), 4 * array_size,
           &position, world);
  MPI_Type_free(&type);
  packed.resize(static_cast<std::size_t>(position / 4));
  return packed;
}

TEST(Datatypes, DistributedArrays) {
  const auto share_of = [](int rank, int order) {
    MPI_Datatype type;
    MPI_Type_create_darray(4, rank, 2, std::array{3, 7}.data(),
                           std::array<int, 2>{MPI_DISTRIBUTE_BLOCK, MPI_DISTRIBUTE_CYCLIC}.data(),
                           std::array<int, 2>{MPI_DISTRIBUTE_DFLT_DARG, 2}.data(),
                           std::array{2, 2}.data(), order, MPI_INT, &type);
    return packed_indices(type, 21);
  };
  EXPECT_THAT(share_of(1, MPI_ORDER_C), ElementsAre(2, 3, 6, 9, 10, 13));
  EXPECT_THAT(share_of(2, MPI_ORDER_FORTRAN), ElementsAre(2, 5, 14, 17));
}

TEST(Datatypes, StructsArePaddedCountedAndSentFromTheBottom) {
  struct Particle {
    double mass;
    char kind;
  };
  const Particle sent{2.5, 'x'};
  std::array<MPI_Aint, 2> addresses{};
  MPI_Get_address(&sent.mass, &addresses[0]);
  MPI_Get_address(&sent.kind, &addresses[1]);
  const auto particle_at = [](std::array<MPI_Aint, 2> places) {
    MPI_Datatype type;
    MPI_Type_create_struct(2, std::array{1, 1}.data(), places.data(),
                           std::array{MPI_DOUBLE, MPI_CHAR}.data(), &type);
    return committed(type);
  };
  MPI_Datatype absolute = particle_at(addresses);
  MPI_Datatype relative = particle_at({0, 8});
  MPI_Aint lower = 0;
  MPI_Aint extent = 0;
  MPI_Type_get_extent(relative, &lower, &extent);
  EXPECT_EQ(extent, sizeof(Particle));

  // The request must keep its type alive.
  std::array<Particle, 2> arrived{};
  MPI_Request request;
  MPI_Status status;
  MPI_Irecv(arrived.data(), 2, relative, left(), 0, world, &request);
  MPI_Type_free(&relative);
  MPI_Send(MPI_BOTTOM, 1, absolute, right(), 0, world);
  MPI_Wait(&request, &status);
  EXPECT_EQ(std::pair(arrived[0].mass, arrived[0].kind), std::pair(2.5, 'x'));
  int elements = 0;
  MPI_Status_set_elements(&status, absolute, 3);
  MPI_Get_elements(&status, absolute, &elements);
  EXPECT_EQ(std::tuple(elements, count_in(status, absolute), count_in(status, MPI_BYTE)),
            std::tuple(3, MPI_UNDEFINED, 17));
  MPI_Type_free(&absolute);
}

TEST(Datatypes, RememberHowTheyWereMade) {
  MPI_Datatype inner;
  MPI_Datatype outer;
  MPI_Type_contiguous_c(MPI_Count{1} << 40, MPI_BYTE, &inner);
  MPI_Type_create_hvector(3, 2, 1L << 42, inner, &outer);
  MPI_Type_free(&inner);
  std::array<int, 4> envelope{};
  MPI_Type_get_envelope(outer, &envelope[0], &envelope[1], &envelope[2], &envelope[3]);
  EXPECT_THAT(envelope, ElementsAre(2, 1, 1, MPI_COMBINER_HVECTOR));
  std::array<int, 2> integers{};
  MPI_Aint stride = 0;
  MPI_Type_get_contents(outer, 2, 1, 1, integers.data(), &stride, &inner);
  EXPECT_EQ(std::tuple(integers[0], integers[1], stride), std::tuple(3, 2, 1L << 42));
  MPI_Count length = 0;
  MPI_Datatype element;
  MPI_Type_get_contents_c(inner, 0, 0, 1, 1, nullptr, nullptr, &length, &element);
  EXPECT_EQ(std::pair(length, element), std::pair(MPI_Count{1} << 40, MPI_BYTE));
  MPI_Type_free(&inner);
  MPI_Type_free(&outer);
}

// gfortran's kind for 18 digits is the x87's format where there is one, and otherwise REAL(16).
TEST(Datatypes, OfEighteenDigitsMatchTheCompilersKind) {
  MPI_Datatype type = MPI_DATATYPE_NULL;
  MPI_Type_create_f90_real(18, MPI_UNDEFINED, &type);
  const MPI_Datatype kind = LDBL_MANT_DIG == 64 ? MPI_LONG_DOUBLE : MPI_REAL16;
  const long double sent = 1.0L / 3;
  long double received = 0;
  EXPECT_EQ(MPI_Sendrecv(&sent, 1, type, 0, 0, &received, 1, kind, 0, 0, MPI_COMM_SELF,
                         MPI_STATUS_IGNORE),
            MPI_SUCCESS);
  EXPECT_EQ(received, sent);
}

TEST(Datatypes, External32IsBigEndianWithItsOwnSizes) {
  std::array<unsigned char, 20> bytes{};
  long integer = -2;
  long double real = 1;
  MPI_Aint position = 0;
  MPI_Pack_external("external32", &integer, 1, MPI_LONG, bytes.data(), 20, &position);
  MPI_Pack_external("external32", &real, 1, MPI_LONG_DOUBLE, bytes.data(), 20, &position);
  EXPECT_EQ(bytes, (std::array<unsigned char, 20>{0xff, 0xff, 0xff, 0xfe, 0x3f, 0xff}));
  position = integer = 0;
  real = 0;
  MPI_Unpack_external("external32", bytes.data(), 20, &position, &integer, 1, MPI_LONG);
  MPI_Unpack_external("external32", bytes.data(), 20, &position, &real, 1, MPI_LONG_DOUBLE);
  EXPECT_EQ(std::tuple(integer, real, position), std::tuple(-2, 1, 20));
}

TEST_F(Errors, OfDatatypesNameTheCause) {
  std::array<double, 2> data{};
  MPI_Datatype mixed;
  MPI_Type_create_struct(2, std::array{1, 1}.data(), std::array<MPI_Aint, 2>{0, 8}.data(),
                         std::array{MPI_DOUBLE, MPI_INT}.data(), &mixed);
  EXPECT_THAT(MPI_Bcast(data.data(), 1, mixed, 0, world), IsError(MPI_ERR_TYPE, "MPI_Type_commit"));
  EXPECT_THAT(MPI_Allreduce(MPI_IN_PLACE, data.data(), 1, committed(mixed), MPI_SUM, world),
              IsError(MPI_ERR_OP, "mixes"));
  int position = 0;
  EXPECT_THAT(MPI_Pack(data.data(), 1, mixed, data.data(), 11, &position, world),
              IsError(MPI_ERR_TRUNCATE, "12 bytes"));
  MPI_Datatype huge;
  EXPECT_THAT(MPI_Type_contiguous_c(MPI_Count{1} << 62, mixed, &huge),
              IsError(MPI_ERR_VALUE_TOO_LARGE, "63 bits"));
  const MPI_Datatype stale = mixed;
  MPI_Type_free(&mixed);
  EXPECT_THAT(MPI_Bcast(data.data(), 1, stale, 0, world), IsError(MPI_ERR_TYPE, "freed"));
}

}  // namespace
