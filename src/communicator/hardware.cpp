#include "communicator/hardware.h"

#include <strings.h>

#include <algorithm>
#include <array>

#include "communicator/sharing.h"

namespace troupe {

std::optional<std::uint64_t> color_of_part(const Communicator& communicator, Parts own,
                                           std::string_view kind) {
  constexpr std::string_view scheme = "hwloc://";
  const std::string name(kind.substr(kind.starts_with(scheme) ? scheme.size() : 0));
  const auto part = std::ranges::find_if(own, [&](const Topology::Part& candidate) {
    return strcasecmp(candidate.kind, name.c_str()) == 0;
  });
  if (part == own.end() || !part->index) return std::nullopt;
  return hash_together(communicator.world().node_of(this_process),
                       static_cast<std::uint64_t>(*part->index));
}

const char* largest_dividing_kind(Communicator& communicator, Parts own) {
  using Colors = std::array<std::optional<std::uint64_t>, Topology::kind_count>;
  Colors colors;
  std::ranges::transform(own, colors.begin(), [&](const Topology::Part& part) {
    return color_of_part(communicator, own, part.kind).value_or(0);
  });
  const std::vector<Colors> all = share_all(communicator, colors);
  for (std::size_t kind = 0; kind < own.size(); ++kind) {
    const auto differs = [&](const Colors& other) {
      return other.at(kind) && other.at(kind) != colors.at(kind);
    };
    if (std::ranges::any_of(all, differs)) return own[kind].kind;
  }
  return nullptr;
}

}  // namespace troupe
