#include <gtest/gtest.h>

#include <set>

#include "data/datatype.h"

namespace troupe {
namespace {

using enum Element;

Datatype struct_of(const std::vector<std::pair<std::size_t, Datatype>>& members) {
  Datatype::Builder builder;
  for (std::ptrdiff_t place = 0; const auto& [count, type] : members)
    builder.add(place += 1024, count, type);
  return builder.build();
}

TEST(TypeSignature, DependsOnTheScalarsAndNotOnTheirNesting) {
  const Datatype whole(c_int);
  const Datatype real(c_float);
  const Datatype pair = struct_of({{1, real}, {1, whole}});
  const Datatype turned = struct_of({{1, whole}, {1, real}});
  EXPECT_EQ(pair.code(), Datatype(float_int).code());
  EXPECT_EQ(pair.code(), struct_of({{1, real}, {4, turned}, {0, real}, {1, whole}}).code());
  EXPECT_EQ(pair.signature_in(4).code(), real.code());
  EXPECT_EQ(pair.signature_in(20).code(), struct_of({{1, real}, {2, turned}}).code());
  EXPECT_EQ(Datatype(two_ints).code(), Datatype(int32).code());
  EXPECT_TRUE(are_at_odds(pair.code(), turned.code()));
  EXPECT_TRUE(are_at_odds(whole.code(), real.code()));
}

TEST(TypeSignature, TellsApartEveryMixtureOfOneSize) {
  constexpr int length = 11;
  std::set<TypeCode> codes;
  for (unsigned bits = 0; bits < 1U << length; ++bits) {
    TypeSignature signature;
    for (int place = 0; place < length; ++place)
      signature = signature.then(TypeSignature((bits >> place & 1) != 0 ? c_int : c_float));
    codes.insert(signature.code());
    EXPECT_EQ(signature.repeated(std::size_t{1} << 40).code(), signature.code());
  }
  EXPECT_EQ(codes.size(), 1U << length);
}

// Thue-Morse sequences, which are equal in any polynomial hash modulo a power of two.
TEST(TypeSignature, TellsApartLongRegularMixtures) {
  TypeSignature one(c_int);
  TypeSignature other(c_float);
  for (int doubling = 0; doubling < 40; ++doubling) {
    std::tie(one, other) = std::pair(one.then(other), other.then(one));
    EXPECT_NE(one.code(), other.code()) << doubling;
  }
}

TEST(TypeSignature, BytesGoWithAnything) {
  for (const Element raw : {byte, packed}) {
    EXPECT_EQ(Datatype(raw).code(), any_type);
    EXPECT_EQ(struct_of({{1, Datatype(c_int)}, {4, Datatype(raw)}}).code(), any_type);
  }
}

}  // namespace
}  // namespace troupe
