#pragma once

#include <functional>
#include <list>

#include "engine/communicator.h"

namespace troupe {

// A barrier on a binomial tree, for MPI_Finalize under a launcher that cannot serve a look-up
// during a barrier of its own. Unlike a collective, its caller decides how to wait and may give up.
// The requests are then left under way, so this object must last as long as the world.
class MessageBarrier {
 public:
  using Wait = std::function<void(const Request&)>;

  void run(const Communicator& members, const Wait& wait);

 private:
  std::list<SendRequest> sends_;
  std::list<ReceiveRequest> receives_;
};

}  // namespace troupe
