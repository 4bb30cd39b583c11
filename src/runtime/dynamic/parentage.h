#pragma once

#include <optional>
#include <sstream>
#include <string>

#include "bootstrap/launcher_request.h"
#include "runtime/objects.h"

namespace troupe {

// What a spawned process is told in its environment.
struct Parentage {
  std::string port;
  int program_number = 0;
  ErrorHandler::Action on_error = ErrorHandler::Action::end_job;

  std::string to_text() const {
    return fmt::format("{} {} {}", port, program_number, static_cast<int>(on_error));
  }

  // Ask before the launcher is joined, which removes the variable.
  static std::optional<Parentage> of_this_process() {
    std::istringstream words{std::string(environment_value(parent_variable))};
    Parentage found;
    unsigned action = 0;
    if (!(words >> found.port >> found.program_number >> action)) return std::nullopt;
    if (action < static_cast<unsigned>(ErrorHandler::Action::call_back))
      found.on_error = static_cast<ErrorHandler::Action>(action);
    return found;
  }
};

}  // namespace troupe
