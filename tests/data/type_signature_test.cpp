#include <gtest/gtest.h>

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
  EXPECT_EQ(pair.code_of(5), Datatype(float_int).code_of(5));
  EXPECT_EQ(pair.code_of(5), struct_of({{1, real}, {4, turned}, {0, real}, {1, whole}}).code_of(1));
  EXPECT_EQ(pair.signature_in(4).code(), real.code_of(1));
  EXPECT_EQ(pair.signature_in(20).code(), struct_of({{1, real}, {2, turned}}).code_of(1));
  EXPECT_EQ(Datatype(two_ints).code_of(3), Datatype(int32).code_of(6));
  EXPECT_TRUE(are_at_odds(pair.code_of(5), turned.code_of(5)));
  EXPECT_TRUE(are_at_odds(whole.code_of(5), real.code_of(5)));
}

TEST(TypeSignature, BytesGoWithAnything) {
  for (const Element raw : {byte, packed}) {
    EXPECT_EQ(Datatype(raw).code_of(8), any_type);
    EXPECT_EQ(struct_of({{1, Datatype(c_int)}, {4, Datatype(raw)}}).code_of(2), any_type);
  }
}

}  // namespace
}  // namespace troupe
