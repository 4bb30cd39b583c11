// Every predefined operation on every predefined type, against plain C++.
#include <complex>
#include <functional>

#include "world.h"

namespace {

__extension__ using Int128 = __int128;

// Small numbers, some zero and some negative, so that results are exact in any order.
int seed_of(int rank, int index) { return (rank * 7 + index * 3 + rank * index) % 4 - 1; }

template <typename Value>
void check(MPI_Datatype type, MPI_Op operation, auto combine, auto make) {
  constexpr int count = 67;
  std::array<Value, count> values{};
  for (int index = 0; Value & value : values) value = make(rank_in(), index++);
  MPI_Allreduce(MPI_IN_PLACE, values.data(), count, type, operation, world);
  int wrong = 0;
  for (int index = 0; const Value& value : values) {
    Value expected = make(0, index);
    for (int rank = 1; rank < size_of(); ++rank)
      expected = static_cast<Value>(combine(expected, make(rank, index)));
    wrong += !(value == expected);
    ++index;
  }
  EXPECT_EQ(wrong, 0) << "type " << type << ", operation " << operation;
}

template <typename Value>
void check(MPI_Datatype type, MPI_Op operation, auto combine) {
  check<Value>(type, operation, combine,
               [](int rank, int index) { return static_cast<Value>(seed_of(rank, index)); });
}

// Integers wrap.
template <typename Value>
Value product(Value left, Value right) {
  if constexpr (std::is_floating_point_v<Value>) {
    return left * right;
  } else {
    Value result{};
    __builtin_mul_overflow(left, right, &result);
    return result;
  }
}

using Types = std::initializer_list<MPI_Datatype>;

template <typename Value>
void check_real(Types types) {
  for (MPI_Datatype type : types) {
    check<Value>(type, MPI_SUM, std::plus());
    check<Value>(type, MPI_PROD, product<Value>);
    check<Value>(type, MPI_MIN, std::ranges::min);
    check<Value>(type, MPI_MAX, std::ranges::max);
  }
}

template <typename Value>
void check_logical(Types types) {
  for (MPI_Datatype type : types) {
    check<Value>(type, MPI_LAND, std::logical_and());
    check<Value>(type, MPI_LOR, std::logical_or());
    check<Value>(type, MPI_LXOR, [](Value left, Value right) { return !left != !right; });
  }
}

template <typename Value>
void check_bits(Types types) {
  for (MPI_Datatype type : types) {
    check<Value>(type, MPI_BAND, std::bit_and());
    check<Value>(type, MPI_BOR, std::bit_or());
    check<Value>(type, MPI_BXOR, std::bit_xor());
  }
}

template <typename Value>
void check_integer(Types types) {
  check_real<Value>(types);
  check_logical<Value>(types);
  check_bits<Value>(types);
}

template <typename Part>
void check_complex(Types types) {
  using Value = std::complex<Part>;
  const auto make = [](int rank, int index) {
    return Value(static_cast<Part>(seed_of(rank, index)),
                 static_cast<Part>(seed_of(rank + 1, index)));
  };
  for (MPI_Datatype type : types) {
    check<Value>(type, MPI_SUM, std::plus(), make);
    check<Value>(type, MPI_PROD, std::multiplies(), make);
  }
}

template <typename Value, typename Location>
void check_pair(Types types) {
  struct Pair {
    Value value;
    Location location;
    auto operator<=>(const Pair&) const = default;
  };
  // Locations fall as ranks rise, so a tie must be broken by location and not by rank.
  const auto make = [](int rank, int index) {
    return Pair{static_cast<Value>(seed_of(rank, index)), static_cast<Location>(-rank)};
  };
  const auto larger = [](Pair left, Pair right) {
    return left.value == right.value ? std::min(left, right) : std::max(left, right);
  };
  for (MPI_Datatype type : types) {
    check<Pair>(
        type, MPI_MINLOC, [](Pair left, Pair right) { return std::min(left, right); }, make);
    check<Pair>(type, MPI_MAXLOC, larger, make);
  }
}

TEST(Reductions, OfIntegers) {
  check_integer<char>({MPI_CHAR});
  check_integer<std::int8_t>({MPI_SIGNED_CHAR, MPI_INT8_T, MPI_INTEGER1});
  check_integer<std::int16_t>({MPI_SHORT, MPI_INT16_T, MPI_INTEGER2});
  check_integer<std::int32_t>({MPI_INT, MPI_INT32_T, MPI_INTEGER, MPI_INTEGER4});
  check_integer<std::int64_t>(
      {MPI_LONG, MPI_LONG_LONG, MPI_INT64_T, MPI_AINT, MPI_COUNT, MPI_OFFSET, MPI_INTEGER8});
  check_integer<Int128>({MPI_INTEGER16});
  check_integer<std::uint8_t>({MPI_UNSIGNED_CHAR, MPI_UINT8_T});
  check_integer<std::uint16_t>({MPI_UNSIGNED_SHORT, MPI_UINT16_T});
  check_integer<std::uint32_t>({MPI_UNSIGNED, MPI_UINT32_T});
  check_integer<std::uint64_t>({MPI_UNSIGNED_LONG, MPI_UNSIGNED_LONG_LONG, MPI_UINT64_T});
  check_bits<std::uint8_t>({MPI_BYTE});
}

TEST(Reductions, OfTruthValues) {
  check_logical<bool>({MPI_C_BOOL, MPI_CXX_BOOL, MPI_LOGICAL1});
  check_logical<std::int16_t>({MPI_LOGICAL2});
  check_logical<std::int32_t>({MPI_LOGICAL, MPI_LOGICAL4});
  check_logical<std::int64_t>({MPI_LOGICAL8});
  check_logical<Int128>({MPI_LOGICAL16});
}

TEST(Reductions, OfFloatingPoint) {
  check_real<float>({MPI_FLOAT, MPI_REAL, MPI_REAL4});
  check_real<double>({MPI_DOUBLE, MPI_DOUBLE_PRECISION, MPI_REAL8});
  check_real<long double>({MPI_LONG_DOUBLE});
  check_complex<float>({MPI_C_FLOAT_COMPLEX, MPI_CXX_FLOAT_COMPLEX, MPI_COMPLEX, MPI_COMPLEX8});
  check_complex<double>(
      {MPI_C_DOUBLE_COMPLEX, MPI_CXX_DOUBLE_COMPLEX, MPI_DOUBLE_COMPLEX, MPI_COMPLEX16});
  check_complex<long double>({MPI_C_LONG_DOUBLE_COMPLEX, MPI_CXX_LONG_DOUBLE_COMPLEX});
}

// C++20 has no such types, so we add ones on two ranks and zeros elsewhere, and compare the bits.
TEST(Reductions, OfHalvesAndQuadruples) {
  const auto expect_sum = [](MPI_Datatype type, int count, auto one, auto two) {
    std::array<decltype(one), 2> parts{};
    if (rank_in() < 2) parts = {one, one};
    MPI_Allreduce(MPI_IN_PLACE, parts.data(), count, type, MPI_SUM, world);
    EXPECT_TRUE(parts[0] == (size_of() > 1 ? two : one) && parts[1] == parts[0]) << type;
  };
  expect_sum(MPIX_C_FLOAT16, 2, std::uint16_t{0x3c00}, 0x4000);
  expect_sum(MPI_REAL2, 2, std::uint16_t{0x3c00}, 0x4000);
  expect_sum(MPI_COMPLEX4, 1, std::uint16_t{0x3c00}, 0x4000);
  expect_sum(MPIX_BFLOAT16, 2, std::uint16_t{0x3f80}, 0x4000);
  expect_sum(MPI_REAL16, 2, Int128{0x3fff} << 112, Int128{0x4000} << 112);
  expect_sum(MPI_COMPLEX32, 1, Int128{0x3fff} << 112, Int128{0x4000} << 112);
}

TEST(Reductions, OfPairs) {
  check_pair<float, int>({MPI_FLOAT_INT});
  check_pair<double, int>({MPI_DOUBLE_INT});
  check_pair<long double, int>({MPI_LONG_DOUBLE_INT});
  check_pair<short, int>({MPI_SHORT_INT});
  check_pair<int, int>({MPI_2INT, MPI_2INTEGER});
  check_pair<long, int>({MPI_LONG_INT});
  check_pair<float, float>({MPI_2REAL});
  check_pair<double, double>({MPI_2DOUBLE_PRECISION});
}

}  // namespace
