#pragma once

#include <chrono>
#include <optional>
#include <string>
#include <vector>

#include "launcher/job.h"
#include "launcher/mapping.h"
#include "launcher/ray_request.h"
#include "launcher/screen.h"

namespace troupe::launcher {

// What the user has asked of mpirun.
struct Options {
  Job job;  // With no seats yet.
  Mapping mapping;
  RayRequest ray;
  Screen::Tag tag = Screen::Tag::none;
  std::optional<std::chrono::seconds> time_limit;
  std::string_view time_limit_source;
  std::vector<std::string> warnings;
  std::string answer;  // If not empty, as after --help, there is only this to print.
};

// Reads the environment too. Throws on a mistake.
Options parse_options(const std::vector<std::string>& arguments);

}  // namespace troupe::launcher
