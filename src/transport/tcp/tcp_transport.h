#pragma once

#include <memory>
#include <vector>

#include "transport/tcp/burst.h"
#include "transport/tcp/connection.h"

namespace troupe::tcp {

// Moves bytes between nodes over TCP sockets. It decides when each connection reads and writes.
class TcpTransport final : public StreamTransport {
 public:
  // Puts its addresses in this process's card.
  TcpTransport(Listener& listener, Peers& peers, Pool& pool, Options options);
  TcpTransport(const TcpTransport&) = delete;
  TcpTransport& operator=(const TcpTransport&) = delete;
  ~TcpTransport() override;

  std::string describe(PeerId peer) override;
  std::size_t eager_limit() const override { return most_message_bytes; }
  void send(const Route& route, Outgoing& outgoing) override;
  void post(const Route& route, const Header& header, std::span<const std::byte> payload) override;
  void send_bulk(const Route& route, Outgoing& outgoing) override;
  void post_before_bulk(const Route& route, const Header& header,
                        std::span<const std::byte> payload) override;
  void withdraw(const Route& route) override;
  void disconnect(PeerId peer, bool is_graceful) override;
  bool flush() override;

  bool poll() override;
  bool poll_rarely(Time now) override;
  void tick(Time now) override;
  Sleep prepare_to_sleep() override;
  void stop_sleeping(bool /*is_readable*/) override { has_sleeper_ = false; }
  int descriptor() const override { return shared_.sockets.descriptor(); }
  void on_breakdown(const Error& /*cause*/) noexcept override;

 private:
  struct Link : Connection {
    using Connection::Connection;

    Batch batch;
    bool is_pending = false;
  };

  Link& link_to(PeerId peer);
  Link& prepare_link(PeerId peer);
  // For a frame of that size that is about to be added.
  bool decide_to_hold(Link& link, std::size_t payload_bytes);
  void write_unless_held(Link& link, bool is_held);
  void mark_pending(Link& link);
  void write_soon(Link& link);
  void write(Link& link);
  void write_pending();
  bool needs_epoll() const;
  bool attend_sockets();
  bool advance_calls();
  void calling_listeners(const auto& work);

  Connection::Shared shared_;
  Acceptor acceptor_;
  std::vector<std::unique_ptr<Link>> links_;  // By peer.
  std::vector<Link*> pending_;                // The next poll writes their frames.
  std::vector<Link*> being_written_;
  Bursts bursts_;
  bool is_calling_listeners_ = false;
  bool has_queued_ = false;  // While calling them.
  bool has_sleeper_ = false;
  bool is_flushing_ = false;
  Time next_stall_check_;
};

}  // namespace troupe::tcp
