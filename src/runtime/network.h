#pragma once

#include <functional>
#include <memory>

#include "base/settings.h"
#include "engine/engine.h"
#include "topology/topology.h"
#include "transport/detector/failure_detector.h"
#include "transport/tcp/options.h"
#include "transport/ucx/workarounds.h"

namespace troupe {

namespace tcp {
class TcpTransport;
}
namespace ucx {
class UcxTransport;
struct Devices;
}  // namespace ucx

// How this process is joined to its peers: its card, its transports and its failure detector. There
// is one of each however many worlds it is in, and it lasts from the first of those to the last.
class Network {
 public:
  Network(Engine& engine, const Settings& settings, bool may_use_nccl,
          std::function<const Topology&()> topology);
  Network(const Network&) = delete;
  Network& operator=(const Network&) = delete;
  ~Network();

  // Each of these adds to the card, and does nothing if it has been done already.
  // Members choose algorithms by each other's places, so only the first call counts.
  void find_place(bool is_worth_finding);
  void open_within_node();
  // UCX chooses a transport by the size of the job, so both ends of a connection must give the
  // same.
  void open_between_nodes(bool is_one_host, int job_size = 1);
  // For ranks in separate network namespaces, before any has called.
  void listen_in_folder(const std::string& folder);

  // Where an MPI port should listen.
  tcp::Options options_for_port(bool is_for_this_host) const;

  std::shared_ptr<World> form_world(bool is_launched);
  // Once it has its options and its members. For a partial world, again after adding any.
  void open_world(World& world, FailureDetector::Options options);
  void close_world(World& world, const Failure& why);
  FailureDetector& detector() { return detector_; }

  // Where UCX is in use, connects to the members on other nodes, and waits briefly for that. UCX
  // may abort a process whose peer dies while they connect, so that is better got over with.
  void make_connections(World& world);
  // Waits until what has been sent has left, or until the time is up.
  void flush(Duration most_to_wait = ucx::workarounds::time_to_flush_before_closing);

 private:
  void start_ucx(const ucx::Devices& devices, int job_size, bool is_only_for_verbs);

  Engine& engine_;
  const Settings& settings_;
  std::function<const Topology&()> topology_;
  Card& card_;
  FailureDetector detector_;
  std::unique_ptr<shm::ShmTransport> within_node_;
  std::unique_ptr<tcp::TcpTransport> tcp_;
  std::unique_ptr<ucx::UcxTransport> ucx_;
  bool has_place_ = false;
};

// For the members on one host: how many they are, the CPUs that they may use between them, and this
// process's position among them.
WaitPolicy wait_policy_for(int rank_count, const CpuSet& cpus, int position);

}  // namespace troupe
