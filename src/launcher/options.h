// mpirun's command line.
#pragma once

#include <chrono>
#include <optional>
#include <string>
#include <vector>

#include "launcher/job.h"
#include "launcher/mapping.h"
#include "launcher/output_forwarder.h"
#include "launcher/ray_request.h"

namespace troupe::launcher {

// What the user has asked of mpirun.
struct Options {
  Job job;  // Its ranks have no locations yet.
  Mapping mapping;
  RayRequest ray;
  OutputForwarder::Tag tag = OutputForwarder::Tag::none;
  std::optional<std::chrono::seconds> time_limit;
  std::string_view time_limit_source;
  std::vector<std::string> warnings;
  // If it has no job of its own, and serves the process that started it: the slots on this host.
  std::optional<int> served_slots;
  // Of a spawn. For each job that is running, the slots of the ranks that it has lost.
  std::map<int, std::vector<int>> lost_slots;
  std::chrono::seconds
      time_to_attach{};  // For its ranks, once they have started. Zero is for ever.
  std::string answer;    // If not empty, as after --help, there is only this to print.
};

// Reads the environment too. Throws on a mistake.
Options parse_options(const std::vector<std::string>& arguments);
// For the value that follows `serve_option`.
Options options_for_serving(const std::string& value);

}  // namespace troupe::launcher
