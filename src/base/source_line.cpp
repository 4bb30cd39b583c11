#include "base/source_line.h"

#include <dlfcn.h>
#include <fcntl.h>
#include <fmt/core.h>
#include <link.h>
#include <poll.h>
#include <spawn.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <csignal>
#include <filesystem>

#include "base/system.h"

namespace troupe {
namespace {

constexpr int most_milliseconds = 1000;

// What the command first writes; empty if it cannot run or is slow.
std::string first_output_of(std::array<const char*, 6> command) {
  std::array<int, 2> ends{};
  if (pipe2(ends.data(), O_CLOEXEC) != 0) return "";
  const Descriptor reader(ends[0]);
  Descriptor writer(ends[1]);
  posix_spawn_file_actions_t actions;
  posix_spawn_file_actions_init(&actions);
  posix_spawn_file_actions_adddup2(&actions, writer.get(), STDOUT_FILENO);
  posix_spawn_file_actions_addopen(&actions, STDERR_FILENO, "/dev/null", O_WRONLY, 0);
  std::array<char*, 1> no_environment{};  // A preloaded tool or a debuginfod server would slow it.
  pid_t child = 0;
  const int error = posix_spawnp(&child, command[0], &actions, nullptr,
                                 const_cast<char**>(command.data()), no_environment.data());
  posix_spawn_file_actions_destroy(&actions);
  if (error != 0) return "";
  writer = {};

  std::array<char, 4096> text{};
  pollfd output{.fd = reader.get(), .events = POLLIN};
  const ssize_t count =
      poll(&output, 1, most_milliseconds) > 0 ? read(reader.get(), text.data(), text.size()) : 0;
  kill(child, SIGKILL);
  waitpid(child, nullptr, 0);
  return {text.data(), static_cast<std::size_t>(std::max<ssize_t>(count, 0))};
}

}  // namespace

CodePlace CodePlace::of_call_returning_to(const void* address) {
  Dl_info symbol{};
  link_map* object = nullptr;
  if (dladdr1(address, &symbol, reinterpret_cast<void**>(&object), RTLD_DL_LINKMAP) == 0) return {};
  std::error_code unknown;
  const char* name = object->l_name[0] == '\0' ? "/proc/self/exe" : object->l_name;
  return {std::filesystem::canonical(name, unknown),
          reinterpret_cast<std::uintptr_t>(address) - 1 - object->l_addr};
}

std::string CodePlace::source_line() const {
  if (offset == 0) return file;
  const std::string address = fmt::format("{:#x}", offset);
  std::string line = first_output_of({"addr2line", "-se", file.c_str(), address.c_str()});
  line = line.substr(0, std::min(line.find(" (discriminator"), line.find('\n')));
  return line.find('?') == std::string::npos ? line : "";
}

}  // namespace troupe
