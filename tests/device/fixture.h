// What the device tests share. Every rank runs every test, on a GPU of its own if there are enough.
#pragma once

#include <mpi-ext.h>

#include <sstream>

#include "device/arrays.h"
#include "device/stand_ins/stand_in.h"
#include "mpi/world.h"
#include "runtime/process.h"

#pragma weak stand_in_counts  // The real driver has none.

// Counts of ints that are staged for being small, and that are large enough for NCCL and for
// several segments.
inline constexpr int few = 100;
inline constexpr int many = 600'001;

inline Ints part_of(const Ints& all, int first, int count) {
  return {all.begin() + first, all.begin() + first + count};
}

// What TROUPE_EXPLAIN says of the device buffers in `work`, as in "NCCL, because...".
inline std::string route_of(const std::function<void()>& work) {
  troupe::Engine& engine = troupe::Process::get().engine;
  const auto explain = [&](bool is_on) {
    const troupe::EngineLock::Held held(engine.progress.lock());
    engine.explainer = {};
    if (is_on) engine.explainer.enable();
  };
  const auto launches = [] {
    return stand_in_counts ? std::atomic_ref(stand_in_counts()->launches).load() : 0;
  };
  const long before = launches();
  testing::internal::CaptureStderr();
  explain(true);
  work();
  explain(false);
  std::istringstream lines(testing::internal::GetCapturedStderr());
  std::string routes;
  for (std::string line; std::getline(lines, line);) {
    const std::size_t subject = line.find(" of device memory");
    if (subject != std::string::npos) routes += line.substr(line.find(": ", subject) + 2) + "\n";
  }
  if (stand_in_counts && routes.find("staged") == std::string::npos && !routes.empty() &&
      size_of() > 1) {
    EXPECT_GT(launches(), before) << routes;
  } else if (stand_in_counts && routes.find("NCCL, ") == std::string::npos && !routes.empty()) {
    EXPECT_EQ(launches(), before) << routes;
  }
  return routes;
}

inline bool have_own_gpus() { return size_of() <= gpu_count(); }

inline testing::Matcher<std::string> is_staged(const std::string& reason) {
  return testing::MatchesRegex("(staged, because [^\n]*" + reason + "[^\n]*\n)+");
}

// As far as this machine allows. With too few GPUs, some sets of ranks still have one each.
inline testing::Matcher<std::string> is_nccl() {
  const auto nccl = testing::MatchesRegex("NCCL, because [^\n]*\n");
  const auto staged = testing::HasSubstr("staged, because ranks share a GPU");
  if (have_own_gpus()) return nccl;
  if (gpu_count() == 1) return staged;
  return testing::AnyOf(nccl, staged);
}

class OnGpu : public testing::Test {
 protected:
  ~OnGpu() override {
    CUcontext now = nullptr;
    cuCtxGetCurrent(&now);
    EXPECT_EQ(now, context_);
  }

 private:
  CUcontext context_ = use_gpu(rank_in());
};

inline std::ostream& operator<<(std::ostream& out, Memory memory) {
  return out << std::array{"host", "device", "managed"}.at(static_cast<std::size_t>(memory));
}

// In a mixture, every other rank has host memory.
enum class Buffers : std::uint8_t { device, managed, mixed };

inline std::ostream& operator<<(std::ostream& out, Buffers buffers) {
  return out << std::array{"device", "managed", "mixed"}.at(static_cast<std::size_t>(buffers));
}

class OnAnyMemory : public OnGpu, public testing::WithParamInterface<Buffers> {
 protected:
  static Memory memory() {
    if (GetParam() == Buffers::managed) return Memory::managed;
    return GetParam() == Buffers::mixed && rank_in() % 2 == 1 ? Memory::host : Memory::device;
  }

  // The route of a call that NCCL has, with `count` ints for each rank.
  static testing::Matcher<std::string> is_usual(int count) {
    if (memory() == Memory::host) return testing::IsEmpty();
    if (count == few) return is_staged("");
    if (GetParam() == Buffers::managed) return is_staged("managed memory");
    return GetParam() == Buffers::mixed && size_of() > 1 ? is_staged("host memory") : is_nccl();
  }
  static testing::Matcher<std::string> is_never_nccl(const std::string& reason) {
    return memory() == Memory::host ? testing::IsEmpty() : is_staged(reason);
  }
};

#define FOR_ANY_MEMORY(suite)                                                                  \
  class suite : public OnAnyMemory {};                                                         \
  INSTANTIATE_TEST_SUITE_P(, suite,                                                            \
                           testing::Values(Buffers::device, Buffers::managed, Buffers::mixed), \
                           testing::PrintToStringParamName())

#define EXPECT_ROUTE(call, route) EXPECT_THAT(route_of([&] { call; }), route)
