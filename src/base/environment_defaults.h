// Gives settings to a library that takes them only from the environment, without changing the
// environment: `setenv` races with `getenv` in the program's other threads. The library's own
// import of `getenv` is rebound instead, to a function that falls back on the defaults.
#pragma once

#include <cstdint>
#include <map>
#include <string>

namespace troupe {

class EnvironmentDefaults {
 public:
  using Values = std::map<std::string, std::string, std::less<>>;

  // While this lives, the shared library that defines `function` sees `values` on this thread, for
  // those variables that the user has not set.
  template <typename Function>
  EnvironmentDefaults(Function* function, Values values) : values_(std::move(values)) {
    apply_to(reinterpret_cast<std::uintptr_t>(function));
  }
  EnvironmentDefaults(const EnvironmentDefaults&) = delete;
  EnvironmentDefaults& operator=(const EnvironmentDefaults&) = delete;
  ~EnvironmentDefaults();

 private:
  void apply_to(std::uintptr_t address_in_library);

  Values values_;
  Values* outer_ = nullptr;  // What this thread's defaults were before.
};

}  // namespace troupe
