#pragma once

#include <cstdint>
#include <mutex>
#include <string>
#include <vector>

#include "base/system.h"
#include "topology/topology.h"

namespace troupe::pmix {

// Hosts the PMIx server library for the ranks of one job on this node. The library allows one
// server in a process, and runs threads of its own. A server lasts until the process exits: it
// leaves nothing behind, and shutting it down can hang if a rank was killed in a fence.
class Server {
 public:
  struct Event {
    enum class Kind : std::uint8_t { connected, finalized, aborted, disconnected };
    Kind kind;
    int rank;
    int code = 0;  // For an abort.
    std::string reason;
  };

  // The topology must last as long.
  Server(int rank_count, const Topology& topology);
  Server(const Server&) = delete;
  Server& operator=(const Server&) = delete;
  ~Server() = delete;

  // The NAME=value entries that lead a new process to this server as `rank`.
  std::vector<std::string> admit(int rank);

  // Readable when there are events. A rank's call returns only after its event has been recorded.
  int descriptor() const { return doorbell_.descriptor(); }
  std::vector<Event> take_events();

 private:
  void start(const Topology& topology);
  void watch_connections();
  void register_job(int rank_count, const Topology& topology);
  static int record(void* server, Event event);

  std::string job_;
  Doorbell doorbell_;
  std::mutex mutex_;
  std::vector<Event> events_;
};

}  // namespace troupe::pmix
