#include "runtime/standard_streams.h"

#include <stdio_ext.h>
#include <unistd.h>

#include <array>
#include <cstdio>
#include <future>
#include <iostream>
#include <thread>

#include "runtime/interpreter.h"

namespace troupe {

void buffer_streams_by_lines() {
  interpreter::buffer_streams_by_lines();
  const bool is_pipe = lseek(STDOUT_FILENO, 0, SEEK_CUR) < 0;
  if (!is_pipe || __fbufsize(stdout) == 1) return;  // The program has chosen no buffer.
  // On a stream that has been used, the change takes full effect only with a new buffer.
  static std::array<char, BUFSIZ> buffer;
  std::fflush(stdout);
  std::setvbuf(stdout, buffer.data(), _IOLBF, buffer.size());
  // Reading flushes a prompt only if the input is buffered by lines too.
  if (__fbufsize(stdin) != 1 && ftrylockfile(stdin) == 0) {
    std::setvbuf(stdin, nullptr, _IOLBF, 0);
    funlockfile(stdin);
  }
}

void flush_streams() {
  interpreter::flush_streams();
  std::cout.flush();
  std::fflush(stdout);
  std::packaged_task<int()> flush_the_rest([] { return std::fflush(nullptr); });
  const std::future<int> done = flush_the_rest.get_future();
  try {
    std::thread(std::move(flush_the_rest)).detach();
    done.wait_for(std::chrono::milliseconds(300));
  } catch (const std::system_error&) {
    std::fflush(nullptr);
  }
}

}  // namespace troupe
