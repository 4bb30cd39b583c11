// What a running process may ask of its launcher: more processes, and published names.
//
// mpirun takes each request on a connection of its own, to a Unix socket. The request and its
// answer are one frame each. To hang up before the answer withdraws the request.
#pragma once

#include <chrono>
#include <cstdint>
#include <map>
#include <string>
#include <tuple>
#include <vector>

#include "base/error.h"
#include "base/text.h"

namespace troupe {

// Set for a spawned process. runtime/dynamic/spawn.cpp writes it and reads it.
inline constexpr const char* parent_variable = "_TROUPE_PARENT";

// Makes mpirun serve the requests of a process that has no launcher. The number of slots on this
// host follows, or else `--ray`.
inline constexpr const char* serve_option = "--serve";
// Its standard input is then a socket. One byte on that tells mpirun to exit once its jobs have
// ended, and the end of the stream to end them. This descriptor listens for the requests.
inline constexpr int serve_descriptor = 3;

// Where more processes could run.
struct Universe {
  int size = 0;  // Zero if the launcher does not say.
  bool spans_hosts = true;
  std::string request_socket;  // The abstract name at which mpirun takes requests.

  auto fields() { return std::tie(size, spans_hosts, request_socket); }
};

struct SpawnProgram {
  std::vector<std::string> command;
  std::vector<int> counts;  // The numbers of processes that would do, largest first.
  std::string folder;
  std::map<std::string, std::string> variables;
  std::map<std::string, std::string> hints;  // The program's info keys.

  const std::string* hint(const std::string& key) const {
    const auto found = hints.find(key);
    return found == hints.end() ? nullptr : &found->second;
  }
  auto fields() { return std::tie(command, counts, folder, variables, hints); }
};

struct LauncherRequest {
  enum class Kind : std::uint8_t {
    spawn,   // mpirun answers when the first child has attached, or when none can.
    attach,  // This child has joined its parents.
    detach,  // It has disconnected from them.
    publish,
    unpublish,
    look_up,
  };
  friend constexpr Kind last_of(Kind /*any*/) { return Kind::look_up; }

  Kind kind{};
  std::vector<SpawnProgram> programs;
  std::string service;
  std::string port;
  int rank = 0;               // Of the process that asks.
  int seconds_to_attach = 0;  // For a spawn's children, once they have started. Zero is for ever.

  auto fields() { return std::tie(kind, programs, service, port, rank, seconds_to_attach); }
};

struct LauncherAnswer {
  ErrorClass error_class = ErrorClass::success;
  std::string text;         // The error, or the port that was looked up.
  std::vector<int> counts;  // Of the processes that were started, by program.

  auto fields() { return std::tie(error_class, text, counts); }
};

inline Error name_is_taken(std::string_view service) {
  return {
      ErrorClass::service,
      fmt::format("\"{}\" has been published already; unpublish it first, or choose another name",
                  printable(service))};
}

inline Error name_is_unknown(std::string_view service) {
  return {ErrorClass::name,
          fmt::format("no running process of this launcher has published \"{}\"; jobs that were "
                      "started apart share their names only through TROUPE_NAME_FOLDER",
                      printable(service))};
}

inline Error name_is_not_published(std::string_view service) {
  return {ErrorClass::service,
          fmt::format("\"{}\" has not been published with that port, or has been unpublished",
                      printable(service))};
}

inline std::string describe_late_children(std::chrono::seconds timeout) {
  return fmt::format(
      "the children have not all called MPI_Init within TROUPE_CONNECT_TIMEOUT, which is {} s; "
      "check that they are MPI programs that were built for Troupe, or allow longer",
      timeout.count());
}

}  // namespace troupe
