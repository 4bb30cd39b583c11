#pragma once

#include <string>

namespace troupe::rendezvous {

// A Markdown section on what each protocol costs, and when it is chosen. The choices are found by
// calling `choose`, so they cannot differ from what runs.
std::string protocol_catalogue();

}  // namespace troupe::rendezvous
