// UCX's settings. It takes them from the environment and from files called ucx.conf, and Troupe's
// defaults give way to both. Names here are those of the variables, such as "UCX_TLS".
#pragma once

#include <initializer_list>
#include <memory>
#include <optional>
#include <string>

#include "transport/ucx/library.h"

namespace troupe::ucx {

// What the user or the site has set it to. UCX's own parser answers, since where the files are and
// which of their sections count depends on its version and its build.
std::optional<std::string> configured_value(const Library& library, const char* name);

// For a setting of UCX as a whole, which all contexts share. Does nothing if it is configured.
void set_global_default(const Library& library, const char* name, const char* value);

// The settings of one context, its transports and its memory domains.
class Configuration {
 public:
  // Reads what is configured.
  explicit Configuration(const Library& library);

  // Does nothing if the setting is configured, or if this UCX lacks it. A default would also
  // replace a value that was given for one transport only, so `narrower_names` lists the names for
  // those.
  void set_default(const char* name, const std::string& value,
                   std::initializer_list<const char*> narrower_names = {});

  const ucp_config_t* get() const { return config_.get(); }

 private:
  const Library& library_;
  std::unique_ptr<ucp_config_t, decltype(Library::ucp_config_release)> config_;
};

}  // namespace troupe::ucx
