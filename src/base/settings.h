// The TROUPE_ environment variables.
#pragma once

#include <cstddef>
#include <span>
#include <string>
#include <string_view>
#include <variant>
#include <vector>

namespace troupe {

// Defaults and help are in the table in settings.cpp, and only there.
struct Settings {
  bool explain{};
  int node_size{};
  std::size_t unexpected_limit{};
  bool progress_thread{};
  bool reproducible{};
  bool nccl{};
  bool always_ucx{};
  std::string ucx_library;
  std::string tcp_congestion;
  int silence_limit{};
  int connect_timeout{};
  std::string name_folder;
  bool fail_deadlocks{};
  bool strict{};
  std::string algorithms;
  std::string trace;
  std::string ssh;
  std::string python;
  std::string c_compiler;
  std::string cxx_compiler;
  std::string fortran_compiler;
};

struct Setting {
  std::string_view name;
  std::string_view default_value;
  std::string_view help;
  // The member's type says how to read the value: a switch, a count, a size in bytes, or text.
  std::variant<bool Settings::*, int Settings::*, std::size_t Settings::*, std::string Settings::*>
      member;
};

std::span<const Setting> all_settings();

// `environment` is a null-terminated list of NAME=value, or null. Throws on a bad value.
Settings read_settings(const char* const* environment);

// One warning for each TROUPE_ variable that is not a setting, with the nearest one that is.
std::vector<std::string> unknown_setting_warnings(const char* const* environment);

}  // namespace troupe
