// The decoders that libFuzzer is set on. scripts/fuzz builds them into one program, and runs it.
#pragma once

#include <sys/mman.h>
#include <unistd.h>

#include <cstdlib>
#include <string>
#include <string_view>
#include <vector>

#include "base/system.h"

namespace troupe::fuzz {

struct Target {
  void (*decode)(std::string_view bytes);
  std::vector<std::string> (*seeds)();  // Made by the encoders, so that they never go stale.
};

extern const Target cards;
extern const Target host_files;
extern const Target launcher_stream;
extern const Target tcp_frames;
extern const Target wire_headers;

inline void require(bool holds) {
  if (!holds) std::abort();
}

inline Descriptor file_with(std::string_view bytes) {
  Descriptor file(memfd_create("input", MFD_CLOEXEC));
  require(write_all(file.get(), bytes) && lseek(file.get(), 0, SEEK_SET) == 0);
  return file;
}

}  // namespace troupe::fuzz
