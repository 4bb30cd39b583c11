#include "base/settings.h"

#include <algorithm>
#include <array>
#include <map>
#include <numeric>

#include "base/error.h"
#include "base/text.h"

namespace troupe {
namespace {

constexpr std::array table{
    Setting{"TROUPE_EXPLAIN", "0",
            "Print each distinct route and algorithm, and why it was chosen.", &Settings::explain},
    Setting{"TROUPE_NODE_SIZE", "0",
            "Treat each run of this many ranks as a node of its own; 0 uses the real nodes.",
            &Settings::node_size},
    Setting{"TROUPE_UNEXPECTED_LIMIT", "64M",
            "The most payload that a rank holds for messages it has not yet asked for.",
            &Settings::unexpected_limit},
    Setting{
        "TROUPE_PROGRESS_THREAD", "0",
        "Advance transfers and non-blocking collectives in a thread, while the program computes.",
        &Settings::progress_thread},
    Setting{"TROUPE_REPRODUCIBLE", "0",
            "Make reductions round alike wherever the ranks are placed, and whatever the count.",
            &Settings::reproducible},
    Setting{"TROUPE_ALGORITHMS", "",
            "Force collective algorithms, with rules such as allreduce:1M-=ring between commas.",
            &Settings::algorithms},
    Setting{"TROUPE_NCCL", "1",
            "Let NCCL carry device buffers; with 0, all are staged through the host.",
            &Settings::nccl},
    Setting{"TROUPE_ALWAYS_UCX", "0",
            "Let UCX carry everything between nodes, where Troupe would use TCP itself.",
            &Settings::always_ucx},
    Setting{"TROUPE_UCX_LIBRARY", "",
            "The UCX to load, in place of a bundled one: libucp.so.0, or a path to that file.",
            &Settings::ucx_library},
    Setting{"TROUPE_TCP_CONGESTION", "auto",
            "The congestion control of TCP between nodes; auto is the host's, unless that is BBR.",
            &Settings::tcp_congestion},
    Setting{"TROUPE_SSH", "ssh",
            "The command, with any options, by which mpirun reaches another host.", &Settings::ssh},
    Setting{"TROUPE_SILENCE_LIMIT", "30",
            "The seconds after which a host that has gone silent counts as lost; 0 for never.",
            &Settings::silence_limit},
    Setting{"TROUPE_CONNECT_TIMEOUT", "120",
            "The seconds that MPI_Comm_connect waits for an accept, and a spawn for MPI_Init; 0 "
            "for ever.",
            &Settings::connect_timeout},
    Setting{"TROUPE_NAME_FOLDER", "",
            "A shared folder for published names, so that jobs started apart find each other's.",
            &Settings::name_folder},
    Setting{"TROUPE_FAIL_DEADLOCKS", "1",
            "Fail the calls of a deadlock; with 0, only warn of it after 60 s.",
            &Settings::fail_deadlocks},
    Setting{"TROUPE_STRICT", "0",
            "Make standard sends synchronous, check their types, and list what is left at the end.",
            &Settings::strict},
    Setting{"TROUPE_TRACE", "", "A file for a timeline of all ranks' calls, which Perfetto opens.",
            &Settings::trace},
    Setting{"TROUPE_PYTHON", "python3", "The Python with which mpirun --ray reaches Ray.",
            &Settings::python},
    Setting{"TROUPE_CC", "cc", "The compiler that mpicc runs.", &Settings::c_compiler},
    Setting{"TROUPE_CXX", "c++", "The compiler that mpicxx runs.", &Settings::cxx_compiler},
    Setting{"TROUPE_FC", "gfortran", "The compiler that mpifort runs.",
            &Settings::fortran_compiler},
};

// Each parser returns what it expected if `text` is not that, and otherwise null.
const char* parse(std::string_view text, bool& value) {
  const std::string word = lower_case(text);
  value = word == "1" || word == "true" || word == "yes" || word == "on";
  const bool off = word == "0" || word == "false" || word == "no" || word == "off";
  return value || off ? nullptr : "0 or 1";
}

const char* parse(std::string_view text, int& value) {
  const std::optional<int> valid = to_whole_number(text);
  value = valid.value_or(0);
  return valid ? nullptr : "a whole number from 0 to 2147483647";
}

const char* parse(std::string_view text, std::size_t& value) {
  const std::optional<std::size_t> valid = to_byte_count(text);
  value = valid.value_or(0);
  return valid ? nullptr : "a number of bytes, with K, M or G if you like, such as 64M";
}

const char* parse(std::string_view text, std::string& value) {
  value = text;
  return nullptr;
}

std::map<std::string_view, std::string_view> troupe_variables(const char* const* environment) {
  std::map<std::string_view, std::string_view> variables;
  for (; environment != nullptr && *environment != nullptr; ++environment) {
    const std::string_view entry = *environment;
    const std::size_t equals = entry.find('=');
    if (entry.starts_with("TROUPE_") && equals != std::string_view::npos) {
      variables.emplace(entry.substr(0, equals), trimmed(entry.substr(equals + 1)));
    }
  }
  return variables;
}

// Levenshtein distance, one row at a time.
std::size_t edit_distance(std::string_view from, std::string_view to) {
  std::vector<std::size_t> row(to.size() + 1);
  std::iota(row.begin(), row.end(), 0);
  for (const char letter : from) {
    std::size_t diagonal = row[0]++;
    for (std::size_t column = 1; column < row.size(); ++column) {
      const std::size_t replaced = diagonal + (letter == to[column - 1] ? 0 : 1);
      diagonal = row[column];
      row[column] = std::min({replaced, row[column] + 1, row[column - 1] + 1});
    }
  }
  return row.back();
}

}  // namespace

std::span<const Setting> all_settings() { return table; }

Settings read_settings(const char* const* environment) {
  auto variables = troupe_variables(environment);
  Settings settings;
  for (const Setting& setting : table) {
    const std::string_view given = variables[setting.name];
    const std::string_view text = given.empty() ? setting.default_value : given;
    const char* expected =
        std::visit([&](auto member) { return parse(text, settings.*member); }, setting.member);
    if (expected != nullptr) {
      fail(ErrorClass::argument, "{} is \"{}\", but must be {}", setting.name, text, expected);
    }
  }
  return settings;
}

std::vector<std::string> unknown_setting_warnings(const char* const* environment) {
  std::vector<std::string> warnings;
  for (const auto& variable : troupe_variables(environment)) {
    const Setting& nearest = *std::ranges::min_element(table, {}, [&](const Setting& setting) {
      return edit_distance(lower_case(variable.first), lower_case(setting.name));
    });
    if (nearest.name == variable.first) continue;
    warnings.push_back(fmt::format("warning: {} is not a setting and is ignored; did you mean {}?",
                                   variable.first, nearest.name));
  }
  return warnings;
}

}  // namespace troupe
