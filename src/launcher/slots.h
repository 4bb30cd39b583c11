// Where spawned ranks go, except on Ray: in the slots that mpirun was given.
#pragma once

#include <map>
#include <string>
#include <vector>

#include "bootstrap/launcher_request.h"
#include "launcher/hosts.h"

namespace troupe::launcher {

class Slots {
 public:
  // How many ranks are running on each host.
  using Load = std::map<std::string, int>;

  // `slots` has the host of each.
  Slots(const std::vector<std::string>& slots, bool alternates_hosts);

  Universe universe() const;
  // For a host that has been lost.
  void remove(const std::string& host);
  int count_free(const Load& load) const;
  // The host of each of so many more ranks, which it adds to the load. Free slots are filled in
  // order, and after that the hosts are oversubscribed evenly. Throws if all hosts are lost.
  std::vector<Host> take(int count, Load& load) const;

 private:
  std::vector<Host> hosts_;
  bool alternates_hosts_;
};

}  // namespace troupe::launcher
