#pragma once

#include <cstdint>
#include <deque>
#include <functional>
#include <map>
#include <mutex>
#include <string>
#include <vector>

#include "base/system.h"
#include "bootstrap/launcher_request.h"
#include "topology/topology.h"

namespace troupe::pmix {

// Hosts the PMIx server library for the ranks of one job on this node. What has to cross to other
// nodes comes out as events, for the launcher to carry.
//
// The library allows one server in a process, and runs threads of its own. A server lasts until the
// process exits: it leaves nothing behind, and shutting it down can hang if a rank was killed in a
// fence.
class Server {
 public:
  struct RankLocation {
    int node;
    int program;
  };

  struct Event {
    enum class Kind : std::uint8_t {
      connected,
      joined,  // It has finished starting. The text is its card.
      finalized,
      aborted,  // With a code, and the reason as the text.
      disconnected,
      started_open_mpi,
      fenced,       // All of this node's ranks are in a fence. The text is what they bring to it.
      wants_data,   // What a rank on another node has published.
      offers_data,  // The text is what `export_data` asked for; empty if there is none.
    };
    Kind kind;
    int rank = 0;
    int code = 0;
    std::string text;
  };

  // `locations` has every rank of the job. The topology must last as long as the server.
  Server(std::uint64_t job, const std::vector<RankLocation>& locations, int own_node,
         const Topology& topology, bool is_tolerant, const Universe& universe);
  Server(const Server&) = delete;
  Server& operator=(const Server&) = delete;
  ~Server() = delete;

  // The NAME=value entries that lead a new process to this server as `rank`.
  std::vector<std::string> admit(int rank);

  // Readable when there are events. A rank's call returns only after its event has been recorded.
  int descriptor() const { return doorbell_.descriptor(); }
  std::vector<Event> take_events();

  // Ends the oldest fence, with what all nodes brought to it.
  void end_fence(const std::string& data);
  void export_data(int rank);
  // Answers `wants_data`.
  void import_data(int rank, const std::string& data);

 private:
  using Reply = std::function<void(bool has_succeeded, const std::string& data)>;

  void start(int own_node, const Topology& topology);
  void watch_connections();
  void register_job(const std::vector<RankLocation>& locations, int own_node,
                    const Topology& topology, bool is_tolerant, const Universe& universe);
  static int record(Event event, Reply reply = {});

  std::string job_;
  Doorbell doorbell_;
  std::mutex mutex_;
  std::vector<Event> events_;
  std::deque<Reply> fences_;
  std::multimap<int, Reply> data_requests_;  // By rank.
  std::map<int, std::string> local_cards_;   // Only the library's thread uses these.
};

}  // namespace troupe::pmix
