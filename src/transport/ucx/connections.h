// The UCX endpoint to each peer, from its first use until no world needs it.
//
// One endpoint carries both directions, so closing it could lose what the peer is sending for a new
// world. The end that has no more use for it therefore asks first, and holds back its own sends
// until the answer comes. The peer agrees if it has no use for it either.
#pragma once

#include <exception>
#include <map>
#include <set>
#include <vector>

#include "transport/transport.h"
#include "transport/ucx/worker.h"

namespace troupe::ucx {

class Connections {
 public:
  class Listener {
   public:
    // Sends that have had to wait can go now.
    virtual void on_ready(PeerId peer) = 0;
    virtual void on_lost(PeerId peer, std::string reason) = 0;
    virtual void on_exhausted(PeerId peer, std::string reason) = 0;
    // For what is thrown in a callback, which UCX cannot unwind.
    virtual void on_exception(std::exception_ptr exception) noexcept = 0;

   protected:
    ~Listener() = default;
  };

  Connections(Listener& listener, Peers& peers, Worker& worker, std::chrono::seconds silence_limit);
  Connections(const Connections&) = delete;
  Connections& operator=(const Connections&) = delete;
  ~Connections();

  // Null if sends must wait, or the peer is lost. Begins to connect if need be.
  ucp_ep_h endpoint_to(PeerId peer) {
    const Connection& connection = connection_to(peer);
    return connection.state == State::open ? connection.endpoint : connect(peer);
  }
  bool is_lost(PeerId peer) { return connection_to(peer).state == State::lost; }
  bool is_open_or_closing(PeerId peer) {
    return connection_to(peer).endpoint != nullptr && !is_lost(peer);
  }
  bool may_use_verbs(PeerId peer) { return connection_to(peer).may_use_verbs; }
  // Waits for the connection, and names what carries it.
  std::vector<std::string> resources_to(PeerId peer);

  void report_error(PeerId peer, ucs_status_t status);
  // This stops every transfer with the peer.
  void close_now(PeerId peer);
  void close_when_agreed(PeerId peer) { unused_.insert(peer); }

  // Returns whether anything has changed.
  bool advance(Time now);
  // Whether `advance` must be called again though no descriptor says so.
  bool has_timed_work() const { return !probes_.empty() || !unused_.empty() || !due_.empty(); }
  bool is_probing() const { return !probes_.empty(); }

 private:
  enum class State : std::uint8_t {
    closed,
    // UCX blocks while it connects over TCP, so the peer must first answer a probe.
    probing,
    open,
    asking_to_close,
    closing,  // Both ends have agreed, or the peer has closed it already.
    lost,
  };
  enum class Closing : std::uint8_t { request, agreed, refused };

  struct Connection {
    ucp_ep_h endpoint = nullptr;
    State state = State::closed;
    bool may_use_verbs = false;
  };

  Connection& connection_to(PeerId peer) {
    if (peer >= connections_.size()) connections_.resize(peer + 1);
    return connections_[peer];
  }
  WorkerAddress address_of(PeerId peer) const;
  ucp_ep_h connect(PeerId peer);
  void advance_probe(PeerId peer, Duration most_to_wait);
  void create_endpoint(PeerId peer);
  void lose(PeerId peer, std::string_view symptom, std::string_view limits);
  void send_closing(ucp_ep_h endpoint, PeerId peer, Closing step);
  void on_closing(PeerId peer, Closing step, ucp_ep_h reply);
  void close_at(PeerId peer, Time time);
  void close(ucp_ep_h endpoint);
  void free_ended_requests();
  void in_callback(const auto& work) noexcept;

  Listener& listener_;
  Peers& peers_;
  Worker& worker_;
  const Library& ucx_;
  std::chrono::seconds silence_limit_;
  std::vector<Connection> connections_;  // By peer.
  std::map<PeerId, tcp::Connector> probes_;
  std::set<PeerId> unused_;     // Those that have yet to be asked.
  std::map<PeerId, Time> due_;  // When those that are closing are to be closed.
  std::vector<void*> pending_;  // UCX's requests for what `say` has sent.
  bool is_being_destroyed_ = false;
};

}  // namespace troupe::ucx
