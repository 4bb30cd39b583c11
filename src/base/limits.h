// Names the limit that this process has run into. Each text is either empty or starts with "; ", to
// go at the end of an error's. Tests pass another `root` for the file system.
#pragma once

#include <cstdint>
#include <string>

namespace troupe {

// Every limit on memory that is set, or else the host's size. Call it before composing the error:
// it gives up a reserve, so that there is memory to do that with.
std::string memory_limits(const char* root = "/");
std::string locked_memory_limit();

// The limit that a system call's error number stands for, if any.
std::string limit_behind(int error_number);

// The limits that leave no room for this much more. By default that is more than UCX or PMIx takes
// at one go, which explains a library that has failed without saying why and given back what it
// took.
std::string limits_nearly_reached(int descriptors = 32, std::size_t bytes = 128 << 20);

// How many processes of this control group the kernel has killed for want of memory.
std::uint64_t count_kills_for_memory(const char* root = "/");

}  // namespace troupe
