// UCX's settings. It takes them from the environment and from files called ucx.conf, and Troupe's
// defaults give way to both.
#pragma once

#include <list>
#include <optional>
#include <string>

#include "base/system.h"
#include "transport/ucx/library.h"

namespace troupe::ucx {

inline constexpr std::string_view setting_prefix = "UCX_";

// What the user or the site has set a name such as "UCX_TLS" to. UCX's own parser answers, since
// where the files are and which of their sections count depends on its version and its build.
std::optional<std::string> configured_value(const Library& library, const char* name);

// They hold for as long as this lives.
class Defaults {
 public:
  explicit Defaults(const Library& library) : library_(library) {}

  // Does nothing if the name is configured. A UCX that lacks the setting ignores it.
  void add(const char* name, const std::string& value);

 private:
  const Library& library_;
  std::list<EnvironmentDefault> variables_;
};

}  // namespace troupe::ucx
