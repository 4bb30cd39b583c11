#include <gtest/gtest.h>

#include "runtime/process.h"

namespace troupe::testing {
namespace {

TEST(HandleTable, RefusesStaleAndMistypedHandles) {
  HandleTable& handles = Process::get().handles;
  const auto operation = make<UserOperation>();
  const std::uint32_t handle = handles.publish(*operation);
  EXPECT_EQ(handles.publish(*operation), handle);
  EXPECT_EQ(handles.find<UserDatatype>(handle), nullptr);
  EXPECT_EQ(handles.find<UserOperation>(handle | std::uintptr_t{1} << 40), nullptr);

  handles.release(*operation);
  EXPECT_EQ(handles.find<UserOperation>(handle), operation.get()) << "it was published twice";
  handles.release(*operation);
  const std::uint32_t successor = handles.publish(*operation);
  EXPECT_EQ(handles.find<UserOperation>(handle), nullptr);
  EXPECT_EQ(handles.find<UserOperation>(successor), operation.get());
}

TEST(HandleTable, AStaleHandleStaysStaleWhileOthersComeAndGo) {
  HandleTable& handles = Process::get().handles;
  const auto operation = make<UserOperation>();
  const std::uint32_t stale = handles.publish(*operation);
  handles.release(*operation);
  for (int turn = 0; turn < 100'000; ++turn) {
    handles.publish(*operation);
    ASSERT_EQ(handles.find<UserOperation>(stale), nullptr) << turn;
    handles.release(*operation);
  }
}

TEST(HandleTable, LiveHandlesOutlastGrowthAndTheEndOfTheRange) {
  Process::get();  // Objects come from its pool.
  HandleTableOf<Object, 0xc000'0000, 0xc000'0ffe> handles;
  std::map<std::uint32_t, Reference<UserOperation>> live;
  for (int turn = 0; turn < 20'000; ++turn) {
    const auto operation = make<UserOperation>();
    const std::uint32_t handle = handles.publish(*operation);
    ASSERT_TRUE(handle >= 0xc000'0000 && handle <= 0xc000'0ffe && !live.contains(handle));
    turn % 50 == 0 ? void(live.emplace(handle, operation)) : handles.release(*operation);
  }
  EXPECT_EQ(handles.all<UserOperation>().size(), live.size());
  for (const auto& [handle, operation] : live)
    EXPECT_EQ(handles.find<UserOperation>(handle), operation.get());
}

}  // namespace
}  // namespace troupe::testing
