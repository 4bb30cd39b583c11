// For a launcher or a controller, to reach the failure detectors of members on its own host, even
// while those are blocked.
#pragma once

#include <map>
#include <string>

#include "base/failure.h"
#include "bootstrap/card.h"

namespace troupe {

// By rank: empty if it gave none in time, and left out if it is gone.
using Answers = std::map<int, std::string>;

// Asks each what it is waiting for.
Answers query_members(const std::map<int, Card>& cards);
// It need not be listening just now.
void tell_member(const Card& card, const Failure& failure);

}  // namespace troupe
