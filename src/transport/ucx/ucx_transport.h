#pragma once

#include <exception>
#include <map>
#include <memory>
#include <unordered_map>
#include <vector>

#include "transport/transport.h"
#include "transport/ucx/worker.h"

namespace troupe::ucx {

// Moves bytes between nodes as UCX active messages. An offer is UCX's own rendezvous, so that a
// large payload takes one handshake and can go by RDMA.
class UcxTransport final : public Transport {
 public:
  UcxTransport(Listener& listener, Directory& directory, const WorkerOptions& options);
  ~UcxTransport() override;

  Worker& worker() { return worker_; }

  std::string describe(PeerId peer) override;
  std::size_t eager_limit() const override { return 65536; }

  void send(PeerId peer, Outgoing& outgoing) override;
  void fetch(PeerId peer, Incoming& incoming) override;
  void forget(PeerId peer) override;
  bool poll() override;
  bool poll_rare_work() override;
  bool flush() override;

  Sleep prepare_to_sleep() override;
  int descriptor() const override { return false_alarms_ < most_false_alarms ? descriptor_ : -1; }

 private:
  static constexpr int most_false_alarms = workarounds::most_false_wake_ups;
  struct WireHeader {
    Header header;
    std::uint64_t sender_name;
  };

  // What must stay alive while UCX works on a send or a fetch.
  struct Transfer {
    UcxTransport* transport = nullptr;
    PeerId peer = 0;
    Outgoing* outgoing = nullptr;
    Incoming* incoming = nullptr;
    WireHeader wire_header{};
    std::unique_ptr<std::byte[]> staging;  // For a payload that is not plain memory.
    std::span<std::byte> bytes;
    Pinner::Pin pin;
  };

  struct Connection {
    PeerId peer = 0;
    ucp_ep_h endpoint = nullptr;  // Made on first use.
    bool is_lost = false;
    bool may_use_verbs = false;
  };

  // UCX blocks while it connects over TCP, so an endpoint is made only once the peer has answered a
  // probe. Until then its sends wait here.
  struct Probe {
    tcp::Connector connector;
    std::vector<Outgoing*> sends;
  };

  Connection& connection_to(PeerId peer);
  WorkerAddress address_of(PeerId peer);
  // Starts a probe, or makes the endpoint if it needs none.
  void connect(PeerId peer);
  void advance_probe(PeerId peer, tcp::Connector::Clock::duration most_to_wait);
  // Null if the peer is lost. It may block, since it does not wait for a probe.
  ucp_ep_h endpoint_to(PeerId peer);
  void create_endpoint(PeerId peer);
  void close(Connection& connection);
  void report_loss(PeerId peer, ucs_status_t status);
  void report_loss(PeerId peer, std::string_view symptom, std::string_view limits);
  static void on_connection_lost(void* transport, ucp_ep_h endpoint, ucs_status_t status);
  Transfer& begin_transfer(PeerId peer);
  // Gives UCX the payload in a way that is sure to work. Returns the buffer and its count.
  std::pair<void*, std::size_t> describe_payload(Transfer& transfer, std::span<std::byte> bytes,
                                                 bool is_eager, ucp_request_param_t& parameters);
  void finish_unless_pending(Transfer& transfer, ucs_status_ptr_t request);
  void finish(Transfer& transfer, ucs_status_t status);
  static void on_finished(void* request, ucs_status_t status, void* transfer);
  ucs_status_t on_arrival(const WireHeader& wire_header, void* data, std::size_t bytes,
                          bool is_offer);

  Listener& listener_;
  Directory& directory_;
  // Before the worker, which may still call back while it is destroyed.
  std::vector<std::unique_ptr<Transfer>> transfers_;
  std::vector<Transfer*> spare_transfers_;
  std::exception_ptr failure_;  // Thrown in a callback, which UCX cannot unwind.
  bool is_closing_ = false;
  void* flushing_ = nullptr;
  Worker worker_;
  const Library& ucx_;
  int descriptor_;
  int false_alarms_ = 0;                 // In a row.
  std::vector<Connection> connections_;  // By rank.
  std::map<PeerId, Probe> probes_;
  std::chrono::seconds silence_limit_;
  tcp::Connector::Clock::time_point next_stall_check_;
  std::unordered_map<void*, std::size_t> offers_;  // Arrived and not fetched, with their sizes.
};

}  // namespace troupe::ucx
