// The standard's info keys about the kinds of memory that buffers may be in.
#pragma once

#include <algorithm>
#include <array>
#include <string>

#include "base/text.h"

namespace troupe {

inline constexpr const char* memory_kinds_key = "mpi_memory_alloc_kinds";

inline bool is_supported_memory_kind(std::string_view kind, bool has_gpu) {
  constexpr std::array host{"system", "mpi", "mpi:alloc_mem"};
  constexpr std::array cuda{"cuda", "cuda:host", "cuda:device", "cuda:managed"};
  return std::ranges::count(host, kind) > 0 || (has_gpu && std::ranges::count(cuda, kind) > 0);
}

// Every kind, and before them those of `requested` that are supported, as they were written.
inline std::string supported_memory_kinds(bool has_gpu, std::string_view requested = {}) {
  std::string kinds;
  for (const std::string& kind : split(std::string(requested) + ",mpi,system,cuda", ", ")) {
    if (is_supported_memory_kind(kind, has_gpu) && std::ranges::count(split(kinds, ","), kind) == 0)
      kinds += kinds.empty() ? kind : "," + kind;
  }
  return kinds;
}

}  // namespace troupe
