#include "launcher/options.h"

#include <fmt/core.h>

#include <CLI/CLI.hpp>
#include <charconv>

#include "base/log.h"
#include "topology/placement.h"
#include "topology/topology.h"

namespace troupe::launcher {
namespace {

constexpr int usage_status = 2;

std::string check_rank_count(std::string& text) {
  int count = 0;
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), count);
  if (error == std::errc() && *end == '\0' && count >= 1 && count <= Job::most_ranks) {
    text = std::to_string(count);  // CLI11 would read a leading zero as octal.
    return {};
  }
  return fmt::format("the number of ranks is \"{}\", but must be from 1 to {}", text,
                     Job::most_ranks);
}

// Takes mpirun's own options off the front of `command`. Whatever follows the program is the
// program's. MPI launchers spell long options with one dash, which CLI11 cannot read.
std::vector<std::string> take_options(std::vector<std::string>& command, const CLI::App& parser) {
  std::vector<std::string> options;
  auto next = command.begin();
  while (next != command.end() && next->starts_with('-')) {
    std::string word = *next++;
    if (word == "--") break;
    if (parser.get_option_no_throw("-" + word) != nullptr) word.insert(0, "-");
    const CLI::Option* option = parser.get_option_no_throw(word);
    options.push_back(std::move(word));
    if (option != nullptr && option->get_items_expected() > 0 && next != command.end()) {
      options.push_back(*next++);
    }
  }
  command.erase(command.begin(), next);
  return options;
}

}  // namespace

std::variant<Job, int> parse_options(std::span<char*> arguments) {
  Job job{.command = {arguments.begin(), arguments.end()}};
  CLI::App parser("Runs an MPI program: mpirun [OPTIONS] PROGRAM [ARGUMENT...]", "mpirun");
  parser.set_version_flag("-V,--version", "mpirun (Troupe) " TROUPE_VERSION);
  parser
      .add_option("-n,--np", job.rank_count,
                  "How many ranks to start; by default, one for each usable core")
      ->transform(CLI::Validator(check_rank_count, ""));
  std::string abi = "standard";
  parser.add_option("--abi", abi, "The ABI that the program was built for; Intel MPI has MPICH's")
      ->check(CLI::IsMember({"standard", "mpich"}));
  parser.add_flag("--oversubscribe,--allow-run-as-root")->description("Accepted, and never needed");

  try {
    std::vector<std::string> options = take_options(job.command, parser);
    std::ranges::reverse(options);
    parser.parse(options);
    if (job.command.empty()) throw CLI::ValidationError("there is no program to run");
    if (std::ranges::count(job.command, ":") > 0)
      throw CLI::ValidationError("\":\" separates several programs, but only one can be run");
  } catch (const CLI::Success& request) {
    return parser.exit(request);
  } catch (const CLI::ParseError& error) {
    log_line(fmt::format("mpirun: {}; see mpirun --help", error.what()));
    return usage_status;
  }
  job.has_mpich_abi = abi == "mpich";
  if (job.rank_count == 0) {
    job.rank_count = usable_core_count(Topology::discover().cores(allowed_cpus()), cpu_quota());
  }
  return job;
}

}  // namespace troupe::launcher
