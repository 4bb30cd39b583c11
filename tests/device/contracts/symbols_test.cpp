#include <cuda.h>
#include <dlfcn.h>
#include <gtest/gtest.h>

#include "device/cuda/functions.h"

namespace {

#define TEXT_OF(name) #name
// The header's macros turn each name into its symbol, such as cuCtxPushCurrent_v2.
#define EXPECT_SYMBOL(name) EXPECT_NE(dlsym(library, TEXT_OF(name)), nullptr) << TEXT_OF(name);
#define EXPECT_VERSIONED_SYMBOL(name, version) EXPECT_SYMBOL(name)

TEST(RealLibraries, NcclHasEverySymbol) {
  void* library = dlopen(REAL_NCCL, RTLD_NOW | RTLD_LOCAL);
  ASSERT_NE(library, nullptr) << dlerror();
  ASSERT_EQ(dlsym(library, "stand_in_break"), nullptr);
  TROUPE_NCCL_FUNCTIONS(EXPECT_SYMBOL)
}

TEST(RealLibraries, TheDriverStubHasEverySymbol) {
  void* library = dlopen(DRIVER_STUB, RTLD_NOW | RTLD_LOCAL);
  ASSERT_NE(library, nullptr) << dlerror();
  ASSERT_EQ(dlsym(library, "stand_in_break"), nullptr);
  EXPECT_SYMBOL(cuGetProcAddress_v2)
  TROUPE_DRIVER_FUNCTIONS(EXPECT_VERSIONED_SYMBOL)
}

}  // namespace
