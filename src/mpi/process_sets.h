// The process sets that a session offers.
#pragma once

#include <strings.h>

#include <array>
#include <memory>

#include "runtime/process.h"

namespace troupe::mpi {

inline constexpr std::array process_set_names{"mpi://WORLD", "mpi://SELF"};

// Null if there is no set of that name.
inline std::shared_ptr<const Group> find_process_set(const Process& process, const char* name) {
  if (strcasecmp(name, process_set_names[0]) == 0) {
    process.everyone().world().require_open();  // Actors may disagree on one that is over.
    return process.everyone().shared_group();
  }
  return strcasecmp(name, process_set_names[1]) == 0
             ? std::make_shared<const Group>(std::vector{this_process})
             : nullptr;
}

}  // namespace troupe::mpi
