// FUZZ_TARGET names the decoder. Its seeds are written to the folder that is the last argument.
#include <fcntl.h>

#include <map>

#include "fuzz/targets.h"

namespace troupe::fuzz {
namespace {

const Target* chosen = nullptr;

}  // namespace

extern "C" int LLVMFuzzerInitialize(const int* count, char*** arguments) {
  const std::map<std::string_view, const Target*> targets{{"cards", &cards},
                                                          {"host_files", &host_files},
                                                          {"launcher_stream", &launcher_stream},
                                                          {"tcp_frames", &tcp_frames},
                                                          {"wire_headers", &wire_headers}};
  chosen = targets.at(environment_value("FUZZ_TARGET"));
  // There is none when one input is replayed.
  const Descriptor corpus(open((*arguments)[*count - 1], O_DIRECTORY));
  if (!corpus) return 0;
  for (int number = 0; const std::string& seed : chosen->seeds()) {
    const Descriptor file(
        openat(corpus.get(), std::to_string(number++).c_str(), O_CREAT | O_WRONLY, 0644));
    require(write_all(file.get(), seed));
  }
  return 0;
}

extern "C" int LLVMFuzzerTestOneInput(const char* bytes, std::size_t size) {
  chosen->decode({bytes, size});
  return 0;
}

}  // namespace troupe::fuzz
