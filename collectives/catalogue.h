#pragma once

#include <string>

namespace troupe::collectives {

// Markdown sections on what each algorithm does and costs, and when it is chosen. The choices are
// found by calling `choose`, so they cannot differ from what runs.
std::string algorithm_catalogue();

}  // namespace troupe::collectives
