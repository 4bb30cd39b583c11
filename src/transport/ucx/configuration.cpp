#include "transport/ucx/configuration.h"

#include <fmt/format.h>
#include <ucs/config/parser.h>

#include <algorithm>
#include <array>
#include <cstdint>

namespace troupe::ucx {
namespace {

constexpr std::string_view setting_prefix = "UCX_";

// UCX's calls name a setting without the prefix that its variable has.
const char* without_prefix(const char* name) { return name + setting_prefix.size(); }

}  // namespace

std::optional<std::string> configured_value(const Library& library, const char* name) {
  static constexpr std::string_view unset = "(unset)";
  // A table of one setting. The zeros after it end it, though a row's size differs by version.
  std::array<ucs_config_field_t, 3> table{};
  table[0].name = without_prefix(name);
  table[0].dfl_value = unset.data();
  table[0].parser.read = [](const char* text, void* value, const void* /*unused*/) {
    if (text != unset) *static_cast<std::optional<std::string>*>(value) = text;
    return 1;
  };
  table[0].parser.release = [](void* /*value*/, const void* /*unused*/) {};

  constexpr const char* fill = "ucs_config_parser_fill_opts";
  const std::string prefix(setting_prefix);
  std::optional<std::string> value;
  if (!workarounds::parser_takes_list_entry(library.version)) {
    library.find<ucs_status_t(void*, void*, const char*, const char*, int)>(fill)(
        &value, table.data(), prefix.c_str(), nullptr, 0);
  } else {
    struct {
      ucs_config_global_list_entry_t entry;
      std::uint64_t flags;  // Room for a field that only newer headers declare.
    } list{{.table = table.data()}};
    library.find<ucs_status_t(void*, void*, const char*, int)>(fill)(&value, &list, prefix.c_str(),
                                                                     0);
  }
  return value;
}

void set_global_default(const Library& library, const char* name, const char* value) {
  if (configured_value(library, name)) return;
  library.check(library.ucs_global_opts_set_value(without_prefix(name), value),
                fmt::format("take {}={}", name, value).c_str());
}

Configuration::Configuration(const Library& library)
    : library_(library), config_(nullptr, library.ucp_config_release) {
  ucp_config_t* config = nullptr;
  library.check(library.ucp_config_read(nullptr, nullptr, &config),
                "read its settings; check the UCX_ variables and ucx.conf");
  config_.reset(config);
}

void Configuration::set_default(const char* name, const std::string& value,
                                std::initializer_list<const char*> narrower_names) {
  const auto is_configured = [&](const char* each) {
    return configured_value(library_, each).has_value();
  };
  if (is_configured(name) || std::ranges::any_of(narrower_names, is_configured)) return;
  const std::string key(workarounds::name_to_modify(without_prefix(name), library_.version));
  const ucs_status_t status = library_.ucp_config_modify(config_.get(), key.c_str(), value.c_str());
  // This is the answer for a setting of a transport whose module is not installed.
  if (status != UCS_ERR_INVALID_PARAM)
    library_.check(status, fmt::format("take {}={}", name, value).c_str());
}

}  // namespace troupe::ucx
