#pragma once

#include <unistd.h>

#include "base/environment_defaults.h"
#include "base/loaded_library.h"

namespace troupe::pmix {

// Points a bundled PMIx at its own plug-ins. The machine's would load the machine's PMIx too.
inline EnvironmentDefaults::Values with_bundled_plug_ins(EnvironmentDefaults::Values defaults) {
  const auto folder = core_library_path().parent_path() / "bundled/pmix";
  if (access(folder.c_str(), F_OK) == 0) defaults["PMIX_PKGLIBDIR"] = folder;
  return defaults;
}

}  // namespace troupe::pmix
