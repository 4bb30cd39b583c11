#pragma once

#include <memory>
#include <string>

#include "bootstrap/bootstrap.h"

namespace troupe::pmix {

// Connects to the PMIx server that started this process. Null if none did.
std::unique_ptr<Bootstrap> connect_to_launcher();

std::string library_version();

}  // namespace troupe::pmix
