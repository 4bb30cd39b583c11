#include "transport/ucx/tcp_settings.h"

#include <algorithm>

#include "base/error.h"
#include "base/text.h"
#include "transport/ucx/configuration.h"

namespace troupe::ucx {
namespace {

// Such a list is "all", or the names to use, or "^" and the names to leave out.
bool list_allows(std::string_view list, const std::string& name) {
  const bool is_negated = list.starts_with('^');
  const std::vector<std::string> names = split(list, "^\\, ");
  return std::ranges::count(names, "all") > 0 ||
         (std::ranges::count(names, name) > 0) != is_negated;
}

void read_port_range(const std::string& text, tcp::Options& options) {
  const std::size_t dash = text.find('-');
  const std::optional<int> first = to_whole_number(trimmed(text.substr(0, dash)));
  const std::optional<int> last =
      dash == std::string::npos ? first : to_whole_number(trimmed(text.substr(dash + 1)));
  if (!first || !last || *first > *last || *last > UINT16_MAX) {
    fail(ErrorClass::argument,
         "UCX_TCP_PORT_RANGE is \"{}\", but must be a port or a range, such as 40000-40100", text);
  }
  options.first_port = static_cast<std::uint16_t>(*first);
  options.last_port = static_cast<std::uint16_t>(*last);
}

}  // namespace

tcp::Options configured_tcp_options(const Library& library, std::vector<Interface> interfaces) {
  if (!list_allows(configured_value(library, "UCX_TLS").value_or("all"), "tcp")) return {};
  if (const std::optional<std::string> devices = configured_value(library, "UCX_NET_DEVICES")) {
    interfaces = running_interfaces();
    interfaces.push_back(loopback());
    std::erase_if(interfaces,
                  [&](const Interface& each) { return !list_allows(*devices, each.name); });
    if (interfaces.empty()) return {};
  }
  tcp::Options options{in_configured_families(library, std::move(interfaces))};
  read_port_range(configured_value(library, "UCX_TCP_PORT_RANGE").value_or("0"), options);
  return options;
}

std::vector<Interface> in_configured_families(const Library& library,
                                              std::vector<Interface> interfaces) {
  const std::optional<std::string> families = configured_value(library, "UCX_TCP_AF_PRIO");
  if (!families) return interfaces;
  std::vector<Interface> ordered;
  for (const std::string& family : split(*families, ", ")) {
    std::ranges::copy_if(interfaces, std::back_inserter(ordered), [&](const Interface& interface) {
      return family == (interface.is_ipv6() ? "inet6" : "inet");
    });
  }
  return ordered.empty() ? std::vector{loopback()} : ordered;
}

}  // namespace troupe::ucx
