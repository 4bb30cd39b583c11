// The exit statuses of a job that is aborted or killed.
#pragma once

namespace troupe {

// An exit status has eight bits, and a code such as 256 must not look like success.
constexpr int exit_status_for_abort(int code) {
  return code != 0 && (code & 0xff) == 0 ? 1 : code & 0xff;
}

// As shells report it.
constexpr int exit_status_for_signal(int signal) { return 128 + signal; }

}  // namespace troupe
