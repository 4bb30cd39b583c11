#include "transport/ucx/ucx_transport.h"

#include <fmt/ranges.h>
#include <poll.h>

#include <algorithm>
#include <cstring>

#include "base/error.h"
#include "base/log.h"
#include "transport/ucx/workarounds.h"

namespace troupe::ucx {
namespace {

using namespace std::chrono_literals;

constexpr unsigned message_id = 0;
constexpr auto stall_check_interval = 2s;
// To its sender, a payload that is released looks as if it had been got. So it is kept until the
// news of why it was declined has had time to get there.
constexpr auto time_before_release = 1s;

ucs_status_t refuse_message(std::string_view why) {
  log_refusal("a message from the network", why);
  return UCS_OK;  // Which drops an exposed payload too.
}

}  // namespace

UcxTransport::UcxTransport(Transport::Listener& listener, Peers& peers, Pool& pool,
                           const WorkerOptions& options)
    : listener_(listener),
      peers_(peers),
      pool_(pool),
      worker_(options),
      ucx_(worker_.library()),
      descriptor_(worker_.descriptor()) {
  connections_.emplace(static_cast<Connections::Listener&>(*this), peers, worker_,
                       options.silence_limit);
  ucp_am_handler_param_t handler{};
  handler.field_mask = UCP_AM_HANDLER_PARAM_FIELD_ID | UCP_AM_HANDLER_PARAM_FIELD_FLAGS |
                       UCP_AM_HANDLER_PARAM_FIELD_CB | UCP_AM_HANDLER_PARAM_FIELD_ARG;
  handler.id = message_id;
  handler.flags = UCP_AM_FLAG_WHOLE_MSG;
  handler.arg = this;
  handler.cb = [](void* transport, const void* header, std::size_t header_bytes, void* data,
                  std::size_t bytes, const ucp_am_recv_param_t* details) {
    WireHeader wire_header{};
    if (header_bytes != sizeof wire_header)
      return refuse_message("its header is of the wrong size");
    std::memcpy(&wire_header, header, sizeof wire_header);
    const bool is_exposed = (details->recv_attr & UCP_AM_RECV_ATTR_FLAG_RNDV) != 0;
    return static_cast<UcxTransport*>(transport)->on_arrival(wire_header, data, bytes, is_exposed);
  };
  ucx_.check(ucx_.ucp_worker_set_am_recv_handler(worker_.get(), &handler), "set a message handler");
}

UcxTransport::~UcxTransport() {
  is_closing_ = true;
  // After the connections, so that no sender takes this for a success.
  connections_.reset();
  for (const Key key : exposures_.handles_where([](const Exposure&) { return true; }))
    ucx_.ucp_am_data_release(worker_.get(), exposures_.take(key).descriptor);
  for (const auto& transfer : transfers_) transfer->pin.reset();
}

std::string UcxTransport::describe(PeerId peer) {
  const std::vector<std::string> resources = connections_->resources_to(peer);
  return fmt::format("UCX {}{}{}", ucx_.ucp_get_version_string(), resources.empty() ? "" : " over ",
                     fmt::join(resources, " and "));
}

UcxTransport::Transfer& UcxTransport::new_transfer(const Route& route, Transfer::Kind kind) {
  if (spare_transfers_.empty())
    spare_transfers_.push_back(transfers_.emplace_back(std::make_unique<Transfer>()).get());
  Transfer& transfer = *spare_transfers_.back();
  spare_transfers_.pop_back();
  transfer = {.transport = this, .route = route, .kind = kind, .state = Transfer::State::waiting};
  return transfer;
}

void UcxTransport::send(const Route& route, Outgoing& outgoing) {
  send_eagerly(route, outgoing.header, outgoing.payload, &outgoing);
}

void UcxTransport::post(const Route& route, const Header& header,
                        std::span<const std::byte> payload) {
  send_eagerly(route, header, payload, nullptr);
}

void UcxTransport::send_eagerly(const Route& route, const Header& header, const Buffer& payload,
                                Outgoing* outgoing) {
  Transfer& transfer = new_transfer(route, Transfer::Kind::eager);
  transfer.wire_header = {header, peers_.own_name_for(route.peer)};
  transfer.bytes = payload.bytes();
  if (outgoing == nullptr || outgoing->must_be_stoppable || !payload.is_host_contiguous() ||
      payload.size() <= always_copied_bytes) {
    transfer.copy = Scratch(pool_, payload.size());
    transfer.bytes = transfer.copy.bytes();
    payload.read(0, transfer.bytes);
  }
  transfer.outgoing = outgoing;
  submit(transfer);
}

void UcxTransport::expose(const Route& route, Outgoing& outgoing) {
  Transfer& transfer = new_transfer(route, Transfer::Kind::exposure);
  transfer.wire_header = {outgoing.header, peers_.own_name_for(route.peer)};
  transfer.bytes = outgoing.payload.bytes();
  transfer.outgoing = &outgoing;
  submit(transfer);
}

// It needs no endpoint of ours, but closing that is what stops it, should the peer be lost.
void UcxTransport::get(const Route& route, Get& get) {
  Transfer& transfer = new_transfer(route, Transfer::Kind::get);
  transfer.bytes = get.into;
  transfer.get = &get;
  const Exposure* exposure = exposures_.find(get.key);
  if (exposure != nullptr && exposure->bytes == get.into.size()) return submit(transfer);
  transfer.state = Transfer::State::failed;
  listener_.on_lost(route.peer, "it has sent a request that makes no sense");
}

void UcxTransport::decline(Key key) {
  if (exposures_.find(key) != nullptr)
    declined_.emplace_back(std::chrono::steady_clock::now() + time_before_release, key);
}

void UcxTransport::submit(Transfer& transfer) {
  const PeerId peer = transfer.route.peer;
  ucp_ep_h endpoint = connections_->endpoint_to(peer);
  if (endpoint == nullptr) [[unlikely]]
    return waiting_[peer].push_back(&transfer);
  transfer.state = Transfer::State::with_ucx;

  ucp_request_param_t parameters{};
  parameters.op_attr_mask =
      UCP_OP_ATTR_FIELD_CALLBACK | UCP_OP_ATTR_FIELD_USER_DATA | UCP_OP_ATTR_FIELD_MEMORY_TYPE;
  parameters.user_data = &transfer;
  parameters.memory_type = UCS_MEMORY_TYPE_HOST;
  void* buffer = transfer.bytes.data();
  std::size_t count = transfer.bytes.size();
  const bool is_eager = transfer.kind == Transfer::Kind::eager;
  // Over verbs, what cannot be pinned must be given in a way that makes UCX copy it.
  if (connections_->may_use_verbs(peer) && (!is_eager || count > always_copied_bytes)) {
    transfer.pin = worker_.pinner().pin(transfer.bytes);
    if (!transfer.pin) {
      parameters.op_attr_mask |= UCP_OP_ATTR_FIELD_DATATYPE;
      parameters.datatype = worker_.pinner().copied_span();
      buffer = &transfer.bytes;
      count = 1;
    }
  }

  void* request = nullptr;
  if (transfer.kind == Transfer::Kind::get) {
    parameters.cb.recv_am = [](void* ended, ucs_status_t status, std::size_t, void* finished) {
      on_finished(ended, status, finished);
    };
    request = ucx_.ucp_am_recv_data_nbx(
        worker_.get(), exposures_.take(transfer.get->key).descriptor, buffer, count, &parameters);
  } else {
    parameters.op_attr_mask |= UCP_OP_ATTR_FIELD_FLAGS;
    parameters.flags = is_eager ? UCP_AM_SEND_FLAG_EAGER : UCP_AM_SEND_FLAG_RNDV;
    parameters.cb.send = on_finished;
    request = ucx_.ucp_am_send_nbx(endpoint, message_id, &transfer.wire_header, sizeof(WireHeader),
                                   buffer, count, &parameters);
  }
  if (!UCS_PTR_IS_PTR(request)) finish(transfer, UCS_PTR_STATUS(request));
}

void UcxTransport::on_ready(PeerId peer) {
  const auto waiting = waiting_.extract(peer);
  if (!waiting) return;
  for (Transfer* transfer : waiting.mapped()) submit(*transfer);
}

void UcxTransport::report_end(Transfer& transfer) {
  if (Outgoing* outgoing = std::exchange(transfer.outgoing, nullptr)) listener_.on_sent(*outgoing);
  if (Get* get = std::exchange(transfer.get, nullptr)) get_listener->on_got(*get);
}

void UcxTransport::recycle(Transfer& transfer) {
  transfer.pin.reset();
  transfer.copy = {};
  report_end(transfer);
  transfer.state = Transfer::State::spare;
  spare_transfers_.push_back(&transfer);
}

// One that has failed is not reported before it is withdrawn, or it would pass for a success.
void UcxTransport::finish(Transfer& transfer, ucs_status_t status) {
  const PeerId peer = transfer.route.peer;
  const bool was_withdrawn = transfer.is_withdrawn;
  if (status == UCS_OK || was_withdrawn ||
      (transfer.outgoing == nullptr && transfer.get == nullptr)) {
    recycle(transfer);
  } else {
    transfer.state = Transfer::State::failed;
  }
  if (status != UCS_OK && !was_withdrawn) connections_->report_error(peer, status);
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

std::vector<UcxTransport::Transfer*> UcxTransport::transfers_with(PeerId peer) const {
  std::vector<Transfer*> found;
  for (const auto& transfer : transfers_) {
    if (transfer->state != Transfer::State::spare && transfer->route.peer == peer)
      found.push_back(transfer.get());
  }
  return found;
}

void UcxTransport::withdraw(const Route& route) {
  if (const auto waiting = waiting_.find(route.peer); waiting != waiting_.end()) {
    std::erase_if(waiting->second, [&](const Transfer* each) { return each->route == route; });
    if (waiting->second.empty()) waiting_.erase(waiting);
  }
  for (Transfer* transfer : transfers_with(route.peer)) {
    if (transfer->route != route || transfer->state == Transfer::State::spare) continue;
    transfer->is_withdrawn = true;
    if (transfer->state != Transfer::State::with_ucx) {
      if (transfer->get != nullptr) decline(transfer->get->key);
      recycle(*transfer);
    } else if (transfer->bytes.data() == transfer->copy.bytes().data()) {
      report_end(*transfer);
    }
  }
}

void UcxTransport::disconnect(PeerId peer, bool is_graceful) {
  const auto holds_callers_memory = [](const Transfer* transfer) {
    return transfer->outgoing != nullptr || transfer->get != nullptr;
  };
  if (is_graceful && connections_->is_open_or_closing(peer) &&
      std::ranges::none_of(transfers_with(peer), holds_callers_memory))
    return connections_->close_when_agreed(peer);
  connections_->close_now(peer);
  for (Transfer* transfer : transfers_with(peer)) report_end(*transfer);
}

bool UcxTransport::flush() {
  if (connections_->is_probing()) return false;
  const ucp_request_param_t none{};
  if (flushing_ == nullptr) flushing_ = ucx_.ucp_worker_flush_nbx(worker_.get(), &none);
  if (UCS_PTR_IS_PTR(flushing_)) {
    if (ucx_.ucp_request_check_status(flushing_) == UCS_INPROGRESS) return false;
    ucx_.ucp_request_free(flushing_);
  }
  flushing_ = nullptr;
  return true;
}

ucs_status_t UcxTransport::on_arrival(const WireHeader& wire_header, void* data, std::size_t bytes,
                                      bool is_exposed) {
  try {
    if (is_closing_) return UCS_OK;
    const std::optional<PeerId> peer = peers_.find_or_admit(wire_header.sender_name);
    if (!peer) return refuse_message("it is not from a member of this world");
    if (bytes != wire_header.header.bytes)
      return refuse_message("its payload is not of the size that its header says");
    if (!is_exposed) {
      listener_.on_message(*peer, wire_header.header, {static_cast<const std::byte*>(data), bytes});
      return UCS_OK;
    }
    get_listener->on_exposed(*peer, wire_header.header, exposures_.add({data, bytes}));
  } catch (...) {
    failure_ = std::current_exception();
  }
  // Any other answer would drop the payload, and tell its sender that all went well.
  return is_exposed ? UCS_INPROGRESS : UCS_OK;
}

bool UcxTransport::poll() {
  const bool progressed = ucx_.ucp_worker_progress(worker_.get()) != 0;
  if (failure_) std::rethrow_exception(failure_);
  if (progressed) false_wake_ups_ = 0;
  return progressed;
}

bool UcxTransport::poll_rarely(Time now) {
  if (now >= next_stall_check_) {
    next_stall_check_ = now + stall_check_interval;
    worker_.tcp().break_stalled_connections();
  }
  for (; !declined_.empty() && now >= declined_.front().first; declined_.pop_front()) {
    if (exposures_.find(declined_.front().second) != nullptr)
      ucx_.ucp_am_data_release(worker_.get(), exposures_.take(declined_.front().second).descriptor);
  }
  return connections_->advance(now);
}

Transport::Sleep UcxTransport::prepare_to_sleep() {
  if (poll()) return Sleep::not_now;
  const ucs_status_t status = ucx_.ucp_worker_arm(worker_.get());
  if (status != UCS_ERR_BUSY) ucx_.check(status, "prepare to sleep");
  pollfd events{.fd = descriptor_, .events = POLLIN};
  const bool claims_work = status == UCS_ERR_BUSY || ::poll(&events, 1, 0) > 0;
  false_wake_ups_ =
      claims_work ? std::min(false_wake_ups_ + 1, workarounds::most_false_wake_ups) : 0;
  if (false_wake_ups_ == workarounds::most_false_wake_ups) return Sleep::briefly;
  if (claims_work) return Sleep::not_now;
  if (connections_->has_timed_work()) return Sleep::briefly;
  return declined_.empty() ? Sleep::until_woken : Sleep::until_tick;
}

int UcxTransport::descriptor() const {
  return false_wake_ups_ == workarounds::most_false_wake_ups ? -1 : descriptor_;
}

}  // namespace troupe::ucx
