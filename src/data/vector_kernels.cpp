// Highway compiles this file once for each instruction set, each time in a namespace of its own.
#include <algorithm>
#include <array>
#include <type_traits>
#include <vector>

#include "data/kernels.h"

// On Arm `detect` offers only what the compiler may assume: NEON, or SVE with a suitable -mcpu.
#ifndef __x86_64__
#define HWY_COMPILE_ONLY_STATIC
#endif

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "data/vector_kernels.cpp"
#include <hwy/cache_control.h>
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

HWY_BEFORE_NAMESPACE();
namespace troupe::HWY_NAMESPACE {
namespace {

namespace vectors = hwy::HWY_NAMESPACE;

[[maybe_unused]] void finish_streaming() { hwy::FlushStream(); }

#include "data/vector_loops.h"

#if HWY_TARGET == HWY_AVX3
// A RunCopy. One permutation moves all the runs that lie within a vector.
template <bool packs>
std::size_t copy_runs(std::byte* to, const std::byte* from, std::size_t count,
                      std::ptrdiff_t stride, std::size_t run_bytes) {
  using Lane = std::uint32_t;
  const vectors::ScalableTag<Lane> tag{};
  constexpr std::size_t lanes = vectors::MaxLanes(tag);
  const auto step = static_cast<std::size_t>(stride);
  if (step > lanes * sizeof(Lane) || run_bytes >= step || (step | run_bytes) % sizeof(Lane) != 0)
    return 0;
  const std::size_t run_lanes = run_bytes / sizeof(Lane);
  const std::size_t step_lanes = step / sizeof(Lane);
  const std::size_t runs = (lanes - run_lanes) / step_lanes + 1;
  if (runs < 3) return 0;

  std::array<Lane, lanes> sources{};
  std::array<Lane, lanes> is_in_run{};
  for (std::size_t run = 0; run < runs; ++run) {
    for (std::size_t lane = 0; lane < run_lanes; ++lane) {
      const std::size_t packed = run * run_lanes + lane;
      const std::size_t spread = run * step_lanes + lane;
      sources[packs ? packed : spread] = static_cast<Lane>(packs ? spread : packed);
      is_in_run[spread] = 1;
    }
  }
  const auto permutation = vectors::SetTableIndices(tag, sources.data());
  const auto spread = vectors::Eq(vectors::LoadU(tag, is_in_run.data()), vectors::Set(tag, 1));
  const auto packed = vectors::FirstN(tag, runs * run_lanes);
  std::size_t done = 0;
  for (; done + runs <= count; done += runs) {
    const auto* source = reinterpret_cast<const Lane*>(from + done * (packs ? step : run_bytes));
    auto* target = reinterpret_cast<Lane*>(to + done * (packs ? run_bytes : step));
    const auto values = vectors::MaskedLoad(packs ? spread : packed, tag, source);
    vectors::BlendedStore(vectors::TableLookupLanes(values, permutation), packs ? packed : spread,
                          tag, target);
  }
  return done;
}
#endif

}  // namespace
}  // namespace troupe::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace troupe {
namespace {

// We ask the CPU ourselves, and use only Highway's headers: its library calibrates a timer when it
// is loaded, which would add milliseconds to the start of every rank.
std::vector<VectorKernels> detect() {
  std::vector<VectorKernels> sets;
#if HWY_ARCH_X86
  [[maybe_unused]] const bool has_sse4 = __builtin_cpu_supports("sse4.2");
  [[maybe_unused]] const bool has_avx2 = __builtin_cpu_supports("avx2") &&
                                         __builtin_cpu_supports("bmi2") &&
                                         __builtin_cpu_supports("fma");
  [[maybe_unused]] const bool has_avx512 = has_avx2 && __builtin_cpu_supports("avx512vl") &&
                                           __builtin_cpu_supports("avx512dq") &&
                                           __builtin_cpu_supports("avx512bw");
#endif
#if HWY_TARGETS & HWY_AVX3
  if (has_avx512)
    sets.push_back({"AVX-512", N_AVX3::copy, N_AVX3::stream, N_AVX3::find, N_AVX3::copy_runs<true>,
                    N_AVX3::copy_runs<false>});
#endif
#if HWY_TARGETS & HWY_AVX2
  if (has_avx2) sets.push_back({"AVX2", N_AVX2::copy, N_AVX2::stream, N_AVX2::find});
#endif
#if HWY_TARGETS & HWY_SSE4
  if (has_sse4) sets.push_back({"SSE4", N_SSE4::copy, N_SSE4::stream, N_SSE4::find});
#endif
#if HWY_STATIC_TARGET == HWY_SCALAR || HWY_STATIC_TARGET == HWY_EMU128
  // Plain loops are better than imitated vectors.
  const auto copy = [](std::byte* to, const std::byte* from, std::size_t bytes) {
    std::memcpy(to, from, bytes);
  };
  sets.push_back({"none", copy, copy, find_scalar_kernel});
#else
  sets.push_back({hwy::TargetName(HWY_STATIC_TARGET), HWY_STATIC_DISPATCH(copy),
                  HWY_STATIC_DISPATCH(stream), HWY_STATIC_DISPATCH(find)});
#endif
  return sets;
}

}  // namespace

std::span<const VectorKernels> usable_vector_kernels() {
  static const auto* const sets = new std::vector(detect());  // MPI may be called from atexit.
  return *sets;
}

void copy_many_bytes(std::byte* to, const std::byte* from, std::size_t bytes) {
  static const auto best = usable_vector_kernels().front().copy;
  best(to, from, bytes);
}

void stream_bytes(std::byte* to, const std::byte* from, std::size_t bytes) {
  static const auto best = usable_vector_kernels().front().stream;
  best(to, from, bytes);
}

}  // namespace troupe
#endif
