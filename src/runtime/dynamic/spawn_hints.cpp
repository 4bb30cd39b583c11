#include "runtime/dynamic/spawn_hints.h"

#include <sys/utsname.h>

#include <charconv>
#include <filesystem>
#include <set>

#include "base/text.h"

namespace troupe {
namespace {

[[noreturn]] void refuse_hint(const char* key, const std::string& value, const char* expected) {
  fail(ErrorClass::info_value, "the info key \"{}\" is \"{}\", but must be {}", key,
       printable(value), expected);
}

// A list of "a", "a:b" and "a:b:step". Zero would leave the program out, so it does not count.
std::vector<int> read_soft_counts(const std::string& text, int most) {
  const char* const expected = "a list of numbers and ranges, such as 1,2:8:2";
  std::set<int, std::greater<>> counts;
  for (const std::string& triplet : split(text, ", ")) {
    std::vector<int> numbers;
    for (const std::string& word : split(triplet, ":")) {
      const char* end = word.data() + word.size();
      const auto [stop, error] = std::from_chars(word.data(), end, numbers.emplace_back());
      if (stop != end || error != std::errc()) refuse_hint("soft", text, expected);
    }
    if (numbers.size() == 1) numbers.push_back(numbers.front());
    if (numbers.size() == 2) numbers.push_back(1);
    if (numbers.size() != 3 || numbers[2] == 0) refuse_hint("soft", text, expected);
    const std::int64_t first = numbers[0];
    for (int count = 1; count <= most; ++count) {
      const bool is_within = numbers[2] > 0 ? first <= count && count <= numbers[1]
                                            : numbers[1] <= count && count <= first;
      if (is_within && (count - first) % numbers[2] == 0) counts.insert(count);
    }
  }
  if (counts.empty()) {
    fail(ErrorClass::spawn, "the info key \"soft\" is \"{}\", which allows no number from 1 to {}",
         printable(text), most);
  }
  return {counts.begin(), counts.end()};
}

Parentage read_parentage(const Hints& hints, int number, const std::string& port) {
  Parentage parentage{port, number};
  if (const std::string* text = hints.find("appnum")) {
    const std::optional<int> given = to_whole_number(trimmed(*text));
    if (!given) refuse_hint("appnum", *text, "a whole number");
    parentage.program_number = *given;
  }
  if (const std::string* text = hints.find("mpi_initial_errhandler")) {
    // In the order of ErrorHandler::Action.
    constexpr std::array names{"mpi_errors_are_fatal", "mpi_errors_abort", "mpi_errors_return"};
    const auto* found = std::ranges::find(names, lower_case(trimmed(*text)));
    if (found == names.end()) {
      refuse_hint("mpi_initial_errhandler", *text,
                  "mpi_errors_are_fatal, mpi_errors_abort or mpi_errors_return");
    }
    parentage.on_error = static_cast<ErrorHandler::Action>(found - names.begin());
  }
  return parentage;
}

// Processes exchange their data as it lies in memory.
void check_architecture(const std::string& wanted) {
  utsname system{};
  uname(&system);
  if (trimmed(wanted) == system.machine) return;
  fail(ErrorClass::spawn, "the info key \"arch\" is \"{}\", but children must be {} too",
       printable(wanted), std::string(system.machine));
}

}  // namespace

SpawnProgram program_to_spawn(const SpawnArguments& arguments, int number,
                              const std::string& port) {
  const Hints& hints = arguments.hints;
  std::error_code deleted;
  const std::filesystem::path here = std::filesystem::current_path(deleted);
  SpawnProgram program{.command = arguments.command,
                       .counts = {arguments.count},
                       .folder = here,
                       .hints = {hints.entries.begin(), hints.entries.end()}};
  if (const std::string* arch = hints.find("arch")) check_architecture(*arch);
  if (const std::string* soft = hints.find("soft"))
    program.counts = read_soft_counts(*soft, arguments.count);
  if (const std::string* file = hints.find("file")) program.hints["file"] = here / *file;
  if (const std::string* folder = hints.find("wdir")) {
    program.folder = (here / *folder).lexically_normal();
    // A relative command is looked for there, and else here.
    std::string& name = program.command.front();
    if (!exists(std::filesystem::path(program.folder) / name, deleted) &&
        is_regular_file(here / name, deleted))
      name = (here / name).lexically_normal();
  }
  if (const std::string* entries = hints.find("env")) {
    for (const std::string& entry : split(*entries, "\r\n")) {
      const std::size_t equals = entry.find('=');
      if (equals == 0 || equals == std::string::npos)
        refuse_hint("env", *entries, "NAME=value on each line");
      program.variables[entry.substr(0, equals)] = entry.substr(equals + 1);
    }
  }
  if (const std::string* folders = hints.find("path")) {
    std::string search_path;
    for (const std::string& folder : split(*folders, ":"))
      search_path += (here / folder).lexically_normal().string() + ":";
    std::string& kept =
        program.variables.try_emplace("PATH", environment_value("PATH")).first->second;
    kept.insert(0, search_path);
  }
  program.variables[parent_variable] = read_parentage(hints, number, port).to_text();
  return program;
}

}  // namespace troupe
