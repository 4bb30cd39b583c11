#pragma once

#include "launcher/channel.h"

namespace troupe::launcher {

// Whether the note's numbers are in range, and its text is what its kind promises.
bool makes_sense(const Note& note);

}  // namespace troupe::launcher
