#pragma once

#include <array>
#include <deque>
#include <exception>
#include <map>
#include <memory>
#include <vector>

#include "base/handle_map.h"
#include "base/pool.h"
#include "transport/transport.h"
#include "transport/ucx/connections.h"
#include "transport/ucx/worker.h"

namespace troupe::ucx {

// Moves bytes between nodes as UCX active messages. Exposing a payload is UCX's own rendezvous.
class UcxTransport final : public NetworkTransport, Connections::Listener {
 public:
  UcxTransport(Transport::Listener& listener, Peers& peers, Pool& pool,
               const WorkerOptions& options);
  ~UcxTransport() override;

  Worker& worker() { return worker_; }

  std::string describe(PeerId peer) override;
  std::size_t eager_limit() const override { return 65536; }
  void send(const Route& route, Outgoing& outgoing) override;
  void post(const Route& route, const Header& header, std::span<const std::byte> payload) override;
  void expose(const Route& route, Outgoing& outgoing) override;
  void get(const Route& route, Get& get) override;
  void decline(Key key) override;
  void withdraw(const Route& route) override;
  void disconnect(PeerId peer, bool is_graceful) override;
  bool flush() override;

  bool poll() override;
  bool poll_rarely(Time now) override;
  Sleep prepare_to_sleep() override;
  int descriptor() const override;

 private:
  // Eager payloads up to this size are copied by UCX, and never registered.
  static constexpr std::size_t always_copied_bytes = 256;

  struct WireHeader {
    Header header;
    std::uint64_t sender_name;
  };

  // What must stay alive while UCX works on a send or a get.
  struct Transfer {
    enum class Kind : std::uint8_t { eager, exposure, get };
    enum class State : std::uint8_t { spare, waiting, with_ucx, failed };

    UcxTransport* transport = nullptr;
    Route route;
    Kind kind{};
    State state{};
    bool is_withdrawn = false;
    Outgoing* outgoing = nullptr;  // These two are null once the caller has been told of the end.
    Get* get = nullptr;
    WireHeader wire_header{};
    std::span<std::byte> bytes;
    Scratch copy;  // If `bytes` are not the caller's.
    Pinner::Pin pin;
  };

  // A payload that a peer has exposed.
  struct Exposure {
    void* descriptor = nullptr;
    std::size_t bytes = 0;
  };

  Transfer& new_transfer(const Route& route, Transfer::Kind kind);
  void send_eagerly(const Route& route, const Header& header, const Buffer& payload,
                    Outgoing* outgoing);
  void submit(Transfer& transfer);
  void report_end(Transfer& transfer);
  void recycle(Transfer& transfer);
  void finish(Transfer& transfer, ucs_status_t status);
  static void on_finished(void* request, ucs_status_t status, void* transfer);
  ucs_status_t on_arrival(const WireHeader& wire_header, void* data, std::size_t bytes,
                          bool is_exposed);
  std::vector<Transfer*> transfers_with(PeerId peer) const;

  void on_ready(PeerId peer) override;
  void on_lost(PeerId peer, std::string reason) override {
    listener_.on_lost(peer, std::move(reason));
  }
  void on_exhausted(PeerId peer, std::string reason) override {
    listener_.on_exhausted(peer, std::move(reason));
  }
  void on_exception(std::exception_ptr exception) noexcept override { failure_ = exception; }

  Transport::Listener& listener_;
  Peers& peers_;
  Pool& pool_;
  // Before the worker, which may still call back while it is destroyed.
  std::vector<std::unique_ptr<Transfer>> transfers_;
  std::vector<Transfer*> spare_transfers_;
  std::exception_ptr failure_;  // Thrown in a callback, which UCX cannot unwind.
  bool is_closing_ = false;
  void* flushing_ = nullptr;
  Worker worker_;
  const Library& ucx_;
  std::optional<Connections> connections_;
  int descriptor_;
  int false_wake_ups_ = 0;                            // In a row.
  std::map<PeerId, std::vector<Transfer*>> waiting_;  // For their connection.
  HandleMap<Exposure> exposures_;
  std::deque<std::pair<Time, Key>> declined_;  // With when each is to be released.
  Time next_stall_check_;
};

}  // namespace troupe::ucx
