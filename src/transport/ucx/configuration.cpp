#include "transport/ucx/configuration.h"

#include <ucs/config/parser.h>

#include <array>
#include <cstdint>

namespace troupe::ucx {

std::optional<std::string> configured_value(const Library& library, const char* name) {
  static constexpr std::string_view unset = "(unset)";
  // A table of one setting. The zeros after it end it, though a row's size differs by version.
  std::array<ucs_config_field_t, 3> table{};
  table[0].name = name + setting_prefix.size();
  table[0].dfl_value = unset.data();
  table[0].parser.read = [](const char* text, void* value, const void* /*unused*/) {
    if (text != unset) *static_cast<std::optional<std::string>*>(value) = text;
    return 1;
  };
  table[0].parser.release = [](void* /*value*/, const void* /*unused*/) {};

  unsigned major = 0;
  unsigned minor = 0;
  unsigned release = 0;
  library.ucp_get_version(&major, &minor, &release);
  constexpr const char* fill = "ucs_config_parser_fill_opts";
  const std::string prefix(setting_prefix);
  std::optional<std::string> value;
  if (major == 1 && minor < 15) {
    library.find<ucs_status_t(void*, void*, const char*, const char*, int)>(fill)(
        &value, table.data(), prefix.c_str(), nullptr, 0);
  } else {
    struct {
      ucs_config_global_list_entry_t entry;
      std::uint64_t flags;  // An older header lacks them.
    } list{{.table = table.data()}};
    library.find<ucs_status_t(void*, void*, const char*, int)>(fill)(&value, &list, prefix.c_str(),
                                                                     0);
  }
  return value;
}

void Defaults::add(const char* name, const std::string& value) {
  if (configured_value(library_, name)) return;
  variables_.emplace_back(name, value.c_str());
  configured_value(library_, name);  // UCX warns of a variable that has never been read.
}

}  // namespace troupe::ucx
