#include "transport/ucx/ucx_transport.h"

#include <fmt/format.h>
#include <poll.h>

#include <algorithm>
#include <cstring>

#include "base/archive.h"
#include "base/error.h"
#include "base/limits.h"
#include "base/log.h"
#include "base/system.h"

namespace troupe::ucx {
namespace {

using namespace std::chrono_literals;

constexpr unsigned message_id = 0;
constexpr int turns_to_let_go = 4;

// UCX has no rendezvous without a payload, so an empty offer carries this instead.
constexpr std::byte filler{};

// Eager payloads up to this size are copied by UCX, and never registered.
constexpr std::size_t always_copied_bytes = 256;

// Enough for a probe on a working network, so that the first send leaves before its call returns.
constexpr auto time_for_quick_probe = 2ms;
constexpr auto stall_check_interval = 2s;

ucs_status_t refuse(std::string_view why) {
  log_refusal("a message from the network", why);
  return UCS_OK;  // Which drops an offer too.
}

}  // namespace

UcxTransport::UcxTransport(Listener& listener, Directory& directory, const Devices& devices,
                           std::chrono::seconds silence_limit)
    : listener_(listener),
      directory_(directory),
      worker_(devices, silence_limit),
      ucx_(worker_.library()),
      descriptor_(worker_.descriptor()),
      silence_limit_(silence_limit) {
  ucp_am_handler_param_t handler{};
  handler.field_mask = UCP_AM_HANDLER_PARAM_FIELD_ID | UCP_AM_HANDLER_PARAM_FIELD_FLAGS |
                       UCP_AM_HANDLER_PARAM_FIELD_CB | UCP_AM_HANDLER_PARAM_FIELD_ARG;
  handler.id = message_id;
  handler.flags = UCP_AM_FLAG_WHOLE_MSG;
  handler.arg = this;
  handler.cb = [](void* transport, const void* header, std::size_t header_bytes, void* data,
                  std::size_t bytes, const ucp_am_recv_param_t* details) {
    WireHeader wire_header{};
    if (header_bytes != sizeof wire_header) return refuse("its header is of the wrong size");
    std::memcpy(&wire_header, header, sizeof wire_header);
    const bool is_offer = (details->recv_attr & UCP_AM_RECV_ATTR_FLAG_RNDV) != 0;
    return static_cast<UcxTransport*>(transport)->on_arrival(wire_header, data, bytes, is_offer);
  };
  ucx_.check(ucx_.ucp_worker_set_am_recv_handler(worker_.get(), &handler), "set a message handler");
}

// The members have finished their transfers by now and flushed, or else are gone.
UcxTransport::~UcxTransport() {
  is_closing_ = true;
  for (const auto& offer : offers_) ucx_.ucp_am_data_release(worker_.get(), offer.first);
  for (Connection& connection : connections_) close(connection);
  for (const auto& transfer : transfers_) transfer->pin.reset();
}

void UcxTransport::close(Connection& connection) {
  if (connection.endpoint == nullptr) return;
  ucp_request_param_t parameters{};
  parameters.op_attr_mask = UCP_OP_ATTR_FIELD_FLAGS;
  parameters.flags = UCP_EP_CLOSE_FLAG_FORCE;
  void* request = ucx_.ucp_ep_close_nbx(std::exchange(connection.endpoint, nullptr), &parameters);
  if (UCS_PTR_IS_PTR(request)) {
    while (ucx_.ucp_request_check_status(request) == UCS_INPROGRESS)
      ucx_.ucp_worker_progress(worker_.get());
    ucx_.ucp_request_free(request);
  }
  // An endpoint that has failed closes at once, and lets go of its transfers in later turns.
  for (int turn = 0; turn < turns_to_let_go; ++turn) ucx_.ucp_worker_progress(worker_.get());
}

void UcxTransport::forget(PeerId peer) {
  for (const auto& transfer : transfers_) {
    if (transfer->peer == peer)
      std::tie(transfer->outgoing, transfer->incoming) = std::pair(nullptr, nullptr);
  }
  probes_.erase(peer);
  connection_to(peer).is_lost = true;
  close(connection_to(peer));
}

std::string UcxTransport::describe(PeerId peer) {
  std::string name = fmt::format("UCX {}", ucx_.ucp_get_version_string());
  connect(peer);
  if (probes_.contains(peer)) advance_probe(peer, 24h);
  ucp_ep_h endpoint = endpoint_to(peer);
  if (endpoint == nullptr) return name;
  return fmt::format("{} over {}", name,
                     fmt::join(worker_.resources_of(endpoint, address_of(peer).contact), " and "));
}

UcxTransport::Connection& UcxTransport::connection_to(PeerId peer) {
  if (index_of(peer) >= connections_.size()) connections_.resize(index_of(peer) + 1);
  return connections_[index_of(peer)];
}

// Empty if its card has none.
WorkerAddress UcxTransport::address_of(PeerId peer) {
  return from_bytes<WorkerAddress>(directory_.card_of(peer).network_address)
      .value_or(WorkerAddress());
}

void UcxTransport::connect(PeerId peer) {
  const Connection& connection = connection_to(peer);
  if (connection.is_lost || connection.endpoint != nullptr || probes_.contains(peer)) return;
  const WorkerAddress address = address_of(peer);
  const bool is_by_tcp = !(address.uses_verbs && worker_.uses_verbs()) &&
                         !address.contact.listeners.empty() && !worker_.interfaces().empty();
  const bool has_connected_to_us = !worker_.tcp().interfaces_to(address.contact).empty();
  if (!is_by_tcp || has_connected_to_us) return create_endpoint(peer);
  probes_.emplace(peer, Probe{worker_.tcp().probe(address.contact)});
  advance_probe(peer, time_for_quick_probe);
}

void UcxTransport::advance_probe(PeerId peer, tcp::Connector::Clock::duration most_to_wait) {
  tcp::Connector& connector = probes_.at(peer).connector;
  const tcp::Connector::State state = connector.advance(most_to_wait);
  if (state == tcp::Connector::State::connected) endpoint_to(peer);
  if (state != tcp::Connector::State::failed) return;
  const std::string symptom =
      fmt::format("no connection can be made ({})", std::strerror(connector.error_number()));
  probes_.erase(peer);
  report_loss(peer, symptom, "");
}

ucp_ep_h UcxTransport::endpoint_to(PeerId peer) {
  if (connection_to(peer).endpoint == nullptr && !connection_to(peer).is_lost) [[unlikely]] {
    std::vector<Outgoing*> sends;
    if (const auto probe = probes_.extract(peer)) sends = std::move(probe.mapped().sends);
    create_endpoint(peer);
    for (Outgoing* outgoing : sends) send(peer, *outgoing);
  }
  const Connection& connection = connection_to(peer);
  return connection.is_lost ? nullptr : connection.endpoint;
}

void UcxTransport::create_endpoint(PeerId peer) {
  const WorkerAddress address = address_of(peer);
  Connection& connection = connection_to(peer);
  connection.peer = peer;
  connection.may_use_verbs = address.uses_verbs && worker_.uses_verbs();
  const auto give_up = [&](PeerId culprit, std::string reason) {
    connection.is_lost = true;
    listener_.on_lost(culprit, std::move(reason));
  };
  if (address.packed.empty())
    return give_up(peer,
                   "its card has no network address; give every rank the same TROUPE_NODE_SIZE");
  // UCX would blame the peer for a lack of descriptors, and abort for a lack of memory.
  if (const std::string limits = limits_nearly_reached(2, 1 << 20); !limits.empty()) {
    return give_up(directory_.peer_named(directory_.own_name()).value(),
                   fmt::format("there is no room to connect to rank {}{}", rank_of(peer), limits));
  }
  worker_.tcp().add_peer(address.contact);
  ucp_ep_params_t parameters{};
  parameters.field_mask = UCP_EP_PARAM_FIELD_REMOTE_ADDRESS | UCP_EP_PARAM_FIELD_ERR_HANDLING_MODE |
                          UCP_EP_PARAM_FIELD_ERR_HANDLER;
  parameters.address = reinterpret_cast<const ucp_address_t*>(address.packed.data());
  // Only in this mode do transfers to a dead peer end.
  parameters.err_mode = UCP_ERR_HANDLING_MODE_PEER;
  parameters.err_handler = {on_connection_lost, this};
  const ucs_status_t status = ucx_.ucp_ep_create(worker_.get(), &parameters, &connection.endpoint);
  if (status != UCS_OK) report_loss(peer, status);
}

// Even with no transfer under way: an eager message counts as sent long before it has arrived.
void UcxTransport::on_connection_lost(void* transport, ucp_ep_h endpoint, ucs_status_t status) {
  auto& self = *static_cast<UcxTransport*>(transport);
  const auto found = std::ranges::find(self.connections_, endpoint, &Connection::endpoint);
  if (self.is_closing_ || self.failure_ || found == self.connections_.end()) return;
  try {
    self.report_loss(found->peer, status);
  } catch (...) {
    self.failure_ = std::current_exception();
  }
}

// UCX 1.13 aborts if a connection is closed while it is still being made.
bool UcxTransport::flush() {
  if (!probes_.empty()) return false;
  const ucp_request_param_t none{};
  if (flushing_ == nullptr) flushing_ = ucx_.ucp_worker_flush_nbx(worker_.get(), &none);
  if (!UCS_PTR_IS_PTR(flushing_)) return true;
  if (ucx_.ucp_request_check_status(flushing_) == UCS_INPROGRESS) return false;
  ucx_.ucp_request_free(std::exchange(flushing_, nullptr));
  return true;
}

void UcxTransport::report_loss(PeerId peer, ucs_status_t status) {
  if (connection_to(peer).is_lost) return;
  const std::string limits = worker_.limits_behind(status);
  report_loss(peer, fmt::format("UCX says \"{}\"", ucx_.ucs_status_string(status)), limits);
}

void UcxTransport::report_loss(PeerId peer, std::string_view symptom, std::string_view limits) {
  connection_to(peer).is_lost = true;
  listener_.on_lost(
      peer, fmt::format("it may have died. It is at {}, and from {} ({}) {}. If it is alive, check "
                        "the network and any UCX_NET_DEVICES; an outage must be shorter than "
                        "TROUPE_SILENCE_LIMIT, which is {} s{}",
                        directory_.card_of(peer).whereabouts, host_name(),
                        worker_.describe_addresses(), symptom, silence_limit_.count(), limits));
}

std::pair<void*, std::size_t> UcxTransport::describe_payload(Transfer& transfer,
                                                             std::span<std::byte> bytes,
                                                             bool is_eager,
                                                             ucp_request_param_t& parameters) {
  if (!connection_to(transfer.peer).may_use_verbs ||
      (is_eager && bytes.size() <= always_copied_bytes))
    return {bytes.data(), bytes.size()};
  transfer.pin = worker_.pinner().pin(bytes);
  if (transfer.pin) return {bytes.data(), bytes.size()};
  transfer.bytes = bytes;
  parameters.op_attr_mask |= UCP_OP_ATTR_FIELD_DATATYPE;
  parameters.datatype = worker_.pinner().copied_span();
  return {&transfer.bytes, 1};
}

void UcxTransport::send(PeerId peer, Outgoing& outgoing) {
  if (connection_to(peer).endpoint == nullptr) [[unlikely]] {
    connect(peer);
    if (const auto probe = probes_.find(peer); probe != probes_.end())
      return probe->second.sends.push_back(&outgoing);
  }
  ucp_ep_h endpoint = endpoint_to(peer);
  if (endpoint == nullptr) return;
  Transfer& transfer = begin_transfer(peer);
  transfer.outgoing = &outgoing;
  transfer.wire_header = {outgoing.header, directory_.own_name()};

  const Buffer given =
      outgoing.is_offer && outgoing.payload.empty() ? Buffer(&filler, 1) : outgoing.payload;
  std::span<const std::byte> payload = given.bytes();
  if (!given.is_host_contiguous()) {
    transfer.staging = std::make_unique_for_overwrite<std::byte[]>(payload.size());
    given.read(0, {transfer.staging.get(), payload.size()});
    payload = {transfer.staging.get(), payload.size()};
  }

  ucp_request_param_t parameters{};
  parameters.op_attr_mask = UCP_OP_ATTR_FIELD_CALLBACK | UCP_OP_ATTR_FIELD_USER_DATA |
                            UCP_OP_ATTR_FIELD_FLAGS | UCP_OP_ATTR_FIELD_MEMORY_TYPE;
  parameters.cb.send = on_finished;
  parameters.user_data = &transfer;
  parameters.flags = outgoing.is_offer ? UCP_AM_SEND_FLAG_RNDV : UCP_AM_SEND_FLAG_EAGER;
  parameters.memory_type = UCS_MEMORY_TYPE_HOST;
  const auto [buffer, count] =
      describe_payload(transfer, {const_cast<std::byte*>(payload.data()), payload.size()},
                       !outgoing.is_offer, parameters);
  finish_unless_pending(transfer,
                        ucx_.ucp_am_send_nbx(endpoint, message_id, &transfer.wire_header,
                                             sizeof(WireHeader), buffer, count, &parameters));
}

void UcxTransport::fetch(PeerId peer, Incoming& incoming) {
  // Closing this endpoint is what stops the transfer, should the peer be lost.
  if (endpoint_to(peer) == nullptr) return;
  auto* offer = reinterpret_cast<void*>(incoming.ticket);
  const std::size_t bytes = offers_.extract(offer).mapped();
  Transfer& transfer = begin_transfer(peer);
  transfer.incoming = &incoming;

  std::byte* target = incoming.destination.buffer.data();
  if (!incoming.destination.accepts_direct_copy() || incoming.destination.buffer.size() < bytes) {
    transfer.staging = std::make_unique_for_overwrite<std::byte[]>(bytes);
    target = transfer.staging.get();
  }

  ucp_request_param_t parameters{};
  parameters.op_attr_mask =
      UCP_OP_ATTR_FIELD_CALLBACK | UCP_OP_ATTR_FIELD_USER_DATA | UCP_OP_ATTR_FIELD_MEMORY_TYPE;
  parameters.cb.recv_am = [](void* request, ucs_status_t status, std::size_t, void* finished) {
    on_finished(request, status, finished);
  };
  parameters.user_data = &transfer;
  parameters.memory_type = UCS_MEMORY_TYPE_HOST;
  const auto [buffer, count] = describe_payload(transfer, {target, bytes}, false, parameters);
  finish_unless_pending(
      transfer, ucx_.ucp_am_recv_data_nbx(worker_.get(), offer, buffer, count, &parameters));
}

UcxTransport::Transfer& UcxTransport::begin_transfer(PeerId peer) {
  if (spare_transfers_.empty()) {
    spare_transfers_.push_back(transfers_.emplace_back(std::make_unique<Transfer>()).get());
  }
  Transfer& transfer = *spare_transfers_.back();
  spare_transfers_.pop_back();
  transfer = {.transport = this, .peer = peer};
  return transfer;
}

void UcxTransport::finish_unless_pending(Transfer& transfer, ucs_status_ptr_t request) {
  if (!UCS_PTR_IS_PTR(request)) finish(transfer, UCS_PTR_STATUS(request));
}

void UcxTransport::finish(Transfer& transfer, ucs_status_t status) {
  // The listener may begin another transfer, so this one is cleared away first.
  const Transfer done = std::move(transfer);
  spare_transfers_.push_back(&transfer);
  if (status != UCS_OK) return report_loss(done.peer, status);
  if (done.outgoing == nullptr && done.incoming == nullptr) return;  // It has been forgotten.
  if (done.outgoing != nullptr) return listener_.on_sent(*done.outgoing);
  const Destination& destination = done.incoming->destination;
  if (done.staging) destination.write(0, {done.staging.get(), destination.buffer.size()});
  listener_.on_fetched(*done.incoming);
}

void UcxTransport::on_finished(void* request, ucs_status_t status, void* transfer) {
  UcxTransport& self = *static_cast<Transfer*>(transfer)->transport;
  self.worker_.library().ucp_request_free(request);
  if (self.is_closing_) return;
  try {
    self.finish(*static_cast<Transfer*>(transfer), status);
  } catch (...) {
    self.failure_ = std::current_exception();
  }
}

ucs_status_t UcxTransport::on_arrival(const WireHeader& wire_header, void* data, std::size_t bytes,
                                      bool is_offer) {
  try {
    if (is_closing_) return UCS_OK;
    const std::optional<PeerId> peer = directory_.peer_named(wire_header.sender_name);
    if (!peer) return refuse("it is not from a member of this world");
    if (bytes != std::max<std::uint64_t>(wire_header.header.bytes, is_offer ? sizeof filler : 0))
      return refuse("its payload is not of the size that its header says");
    if (connection_to(*peer).is_lost) return UCS_OK;
    if (!is_offer) {
      listener_.on_message(*peer, wire_header.header, {static_cast<const std::byte*>(data), bytes});
      return UCS_OK;
    }
    offers_.emplace(data, bytes);
    listener_.on_offer(*peer, wire_header.header, reinterpret_cast<Ticket>(data));
  } catch (...) {
    failure_ = std::current_exception();
  }
  // Any other answer would drop the offer, and tell its sender that all went well.
  return is_offer ? UCS_INPROGRESS : UCS_OK;
}

bool UcxTransport::poll() {
  const bool progressed = ucx_.ucp_worker_progress(worker_.get()) != 0;
  if (failure_) std::rethrow_exception(failure_);
  if (progressed) false_alarms_ = 0;
  return progressed;
}

bool UcxTransport::poll_rare_work() {
  if (const auto now = tcp::Connector::Clock::now(); now >= next_stall_check_) {
    next_stall_check_ = now + stall_check_interval;
    worker_.tcp().break_stalled_connections();
  }
  bool has_ended_one = false;
  for (auto probe = probes_.begin(); probe != probes_.end();) {
    const PeerId peer = probe->first;
    advance_probe(peer, 0s);
    has_ended_one |= !probes_.contains(peer);
    probe = probes_.upper_bound(peer);
  }
  return has_ended_one;
}

Transport::Sleep UcxTransport::prepare_to_sleep() {
  if (poll()) return Sleep::not_now;
  const ucs_status_t status = ucx_.ucp_worker_arm(worker_.get());
  if (status != UCS_ERR_BUSY) ucx_.check(status, "prepare to sleep");
  // While a peer has yet to answer a new TCP connection, UCX 1.13 claims to have work and has none.
  pollfd events{.fd = descriptor_, .events = POLLIN};
  const bool claims_work = status == UCS_ERR_BUSY || ::poll(&events, 1, 0) > 0;
  false_alarms_ = claims_work ? std::min(false_alarms_ + 1, most_false_alarms) : 0;
  if (false_alarms_ == most_false_alarms) return Sleep::briefly;
  if (claims_work) return Sleep::not_now;
  return probes_.empty() ? Sleep::until_woken : Sleep::briefly;
}

}  // namespace troupe::ucx
