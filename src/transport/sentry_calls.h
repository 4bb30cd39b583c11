// For a launcher or a controller, to reach members on its own host even while they are blocked.
#pragma once

#include <map>
#include <string>

#include "base/failure.h"
#include "bootstrap/card.h"

namespace troupe {

// By rank: empty if it gave none in time, and left out if it is gone.
using Answers = std::map<int, std::string>;
Answers ask_sentries(const std::map<int, Card>& cards);

// It need not be listening just now.
void tell_sentry(const Card& card, const Failure& failure);

}  // namespace troupe
