#include <gtest/gtest.h>

#include "runtime/process.h"

namespace troupe::testing {
namespace {

TEST(HandleTable, RefusesStaleAndMistypedHandles) {
  HandleTable& handles = Process::get().handles;
  const auto handler = make<ErrorHandler>(ErrorHandler::Action::call_back);
  const std::uint32_t handle = handles.publish(*handler);
  EXPECT_EQ(handles.publish(*handler), handle);
  EXPECT_EQ(handles.find<UserDatatype>(handle), nullptr);
  EXPECT_EQ(handles.find<ErrorHandler>(handle | std::uintptr_t{1} << 40), nullptr);

  handles.release(*handler);
  EXPECT_EQ(handles.find<ErrorHandler>(handle), handler.get()) << "it was published twice";
  handles.release(*handler);
  const std::uint32_t successor = handles.publish(*handler);
  EXPECT_EQ(handles.find<ErrorHandler>(handle), nullptr);
  EXPECT_EQ(handles.find<ErrorHandler>(successor), handler.get());
}

}  // namespace
}  // namespace troupe::testing
