#include "transport/ucx/connections.h"

#include <algorithm>
#include <cstring>
#include <memory>

#include "base/archive.h"
#include "base/limits.h"
#include "base/system.h"

namespace troupe::ucx {
namespace {

using namespace std::chrono_literals;

constexpr unsigned closing_message_id = 1;
constexpr int turns_to_let_go = 4;
// Enough for a probe on a working network, so that the first send leaves before its call returns.
constexpr auto time_for_quick_probe = 2ms;
constexpr auto time_for_answer_to_leave = 100ms;

struct ClosingHeader {
  std::uint64_t sender_name;
  std::uint64_t step;
};

}  // namespace

void Connections::in_callback(const auto& work) noexcept {
  try {
    if (!is_being_destroyed_) work();
  } catch (...) {
    listener_.on_exception(std::current_exception());
  }
}

Connections::Connections(Listener& listener, Peers& peers, Worker& worker,
                         std::chrono::seconds silence_limit)
    : listener_(listener),
      peers_(peers),
      worker_(worker),
      ucx_(worker.library()),
      silence_limit_(silence_limit) {
  const auto on_arrival = [](void* connections, const void* bytes, std::size_t count, void*,
                             std::size_t, const ucp_am_recv_param_t* details) {
    auto& self = *static_cast<Connections*>(connections);
    self.in_callback([&] {
      const auto header = from_bytes<ClosingHeader>({static_cast<const char*>(bytes), count});
      const auto peer = header ? self.peers_.find(header->sender_name) : std::nullopt;
      if (peer && (details->recv_attr & UCP_AM_RECV_ATTR_FIELD_REPLY_EP) != 0)
        self.on_closing(*peer, static_cast<Closing>(header->step), details->reply_ep);
    });
    return UCS_OK;
  };
  const ucp_am_handler_param_t handler{.field_mask = UCP_AM_HANDLER_PARAM_FIELD_ID |
                                                     UCP_AM_HANDLER_PARAM_FIELD_CB |
                                                     UCP_AM_HANDLER_PARAM_FIELD_ARG,
                                       .id = closing_message_id,
                                       .cb = on_arrival,
                                       .arg = this};
  ucx_.check(ucx_.ucp_worker_set_am_recv_handler(worker_.get(), &handler), "set a message handler");
}

// The members have finished their transfers by now and flushed, or else are gone.
Connections::~Connections() {
  is_being_destroyed_ = true;
  for (const Connection& connection : connections_) close(connection.endpoint);
}

// Empty if its card has none.
WorkerAddress Connections::address_of(PeerId peer) const {
  return from_bytes<WorkerAddress>(peers_.card_of(peer).network_address).value_or(WorkerAddress());
}

ucp_ep_h Connections::connect(PeerId peer) {
  if (connection_to(peer).state != State::closed) return nullptr;
  const WorkerAddress address = address_of(peer);
  const bool is_by_tcp = !(address.uses_verbs && worker_.uses_verbs()) &&
                         !address.contact.listeners.empty() && !worker_.interfaces().empty();
  const bool has_connected_to_us = !worker_.tcp().interfaces_to(address.contact).empty();
  if (!is_by_tcp || has_connected_to_us) {
    create_endpoint(peer);
  } else {
    connection_to(peer).state = State::probing;
    probes_.emplace(peer, worker_.tcp().probe(address.contact));
    advance_probe(peer, time_for_quick_probe);
  }
  return connection_to(peer).state == State::open ? connection_to(peer).endpoint : nullptr;
}

void Connections::advance_probe(PeerId peer, Duration most_to_wait) {
  using enum tcp::Connector::State;
  const tcp::Connector::State state = probes_.at(peer).advance(most_to_wait);
  if (state == connecting) return;
  const int error_number = state == failed ? probes_.at(peer).error_number() : 0;
  probes_.erase(peer);
  if (state == connected) return create_endpoint(peer);
  lose(peer, fmt::format("no connection can be made ({})", std::strerror(error_number)), "");
}

void Connections::create_endpoint(PeerId peer) {
  const WorkerAddress address = address_of(peer);
  connection_to(peer) = {nullptr, State::lost, address.uses_verbs && worker_.uses_verbs()};
  if (address.packed.empty())
    return listener_.on_lost(
        peer,
        "its card has no address for UCX; give every rank the same TROUPE_NODE_SIZE, "
        "TROUPE_ALWAYS_UCX and UCX_TLS");
  // UCX would blame the peer for a lack of descriptors, and abort for a lack of memory.
  if (const std::string limits = limits_nearly_reached(2, 1 << 20); !limits.empty()) {
    connection_to(peer) = {};
    return listener_.on_exhausted(peer, fmt::format("there is no room to connect to {}{}",
                                                    peers_.card_of(peer).description, limits));
  }
  worker_.tcp().add_peer(address.contact);

  // Even with no transfer under way: an eager message counts as sent long before it has arrived.
  const auto on_error = [](void* connections, ucp_ep_h endpoint, ucs_status_t status) {
    auto& self = *static_cast<Connections*>(connections);
    self.in_callback([&] {
      const auto found = std::ranges::find(self.connections_, endpoint, &Connection::endpoint);
      if (found != self.connections_.end())
        self.report_error(static_cast<PeerId>(found - self.connections_.begin()), status);
    });
  };
  ucp_ep_params_t parameters{};
  parameters.field_mask = UCP_EP_PARAM_FIELD_REMOTE_ADDRESS | UCP_EP_PARAM_FIELD_ERR_HANDLING_MODE |
                          UCP_EP_PARAM_FIELD_ERR_HANDLER;
  parameters.address = reinterpret_cast<const ucp_address_t*>(address.packed.data());
  // Only in this mode do transfers to a dead peer end.
  parameters.err_mode = UCP_ERR_HANDLING_MODE_PEER;
  parameters.err_handler = {on_error, this};
  Connection& connection = connection_to(peer);
  connection.state = State::open;
  const ucs_status_t status = ucx_.ucp_ep_create(worker_.get(), &parameters, &connection.endpoint);
  status == UCS_OK ? listener_.on_ready(peer) : report_error(peer, status);
}

std::vector<std::string> Connections::resources_to(PeerId peer) {
  endpoint_to(peer);
  if (probes_.contains(peer)) advance_probe(peer, 24h);
  ucp_ep_h endpoint = is_lost(peer) ? nullptr : connection_to(peer).endpoint;
  if (endpoint == nullptr) return {};
  return worker_.resources_of(endpoint, address_of(peer).contact);
}

void Connections::report_error(PeerId peer, ucs_status_t status) {
  const State state = connection_to(peer).state;
  if (state == State::lost || state == State::closed) return;
  if (state != State::open || peers_.use_count(peer) == 0) return close_at(peer, {});
  lose(peer, fmt::format("UCX says \"{}\"", ucx_.ucs_status_string(status)),
       worker_.limits_behind(status));
}

void Connections::lose(PeerId peer, std::string_view symptom, std::string_view limits) {
  connection_to(peer).state = State::lost;
  listener_.on_lost(
      peer, fmt::format("it may have died. It is at {}, and from {} ({}) {}. If it is alive, check "
                        "the network and any UCX_NET_DEVICES; an outage must be shorter than "
                        "TROUPE_SILENCE_LIMIT, which is {} s{}",
                        peers_.card_of(peer).whereabouts, host_name(), worker_.describe_addresses(),
                        symptom, silence_limit_.count(), limits));
}

void Connections::send_closing(ucp_ep_h endpoint, PeerId peer, Closing step) {
  auto* header = new ClosingHeader{peers_.own_name_for(peer), static_cast<std::uint64_t>(step)};
  ucp_request_param_t parameters{};
  parameters.op_attr_mask =
      UCP_OP_ATTR_FIELD_CALLBACK | UCP_OP_ATTR_FIELD_USER_DATA | UCP_OP_ATTR_FIELD_FLAGS;
  parameters.flags = UCP_AM_SEND_FLAG_REPLY;
  parameters.user_data = header;
  parameters.cb.send = [](void*, ucs_status_t, void* sent) {
    delete static_cast<ClosingHeader*>(sent);
  };
  void* request = ucx_.ucp_am_send_nbx(endpoint, closing_message_id, header, sizeof *header,
                                       nullptr, 0, &parameters);
  if (!UCS_PTR_IS_PTR(request)) return delete header;
  // UCX calls no callback for a request that has been freed, so that is left until it has ended.
  pending_.push_back(request);
}

void Connections::on_closing(PeerId peer, Closing step, ucp_ep_h reply) {
  const State state = connection_to(peer).state;
  if (step == Closing::request) {
    // With no endpoint of our own, UCX would hand us the dead one at our first send.
    const bool agrees = peers_.use_count(peer) == 0 && connection_to(peer).endpoint != nullptr;
    send_closing(reply, peer, agrees ? Closing::agreed : Closing::refused);
    if (agrees) close_at(peer, std::chrono::steady_clock::now() + time_for_answer_to_leave);
  } else if (state == State::asking_to_close && step == Closing::agreed) {
    close_at(peer, {});
  } else if (state == State::asking_to_close) {
    connection_to(peer).state = State::open;
    listener_.on_ready(peer);
  }
}

// Not at once, since this may be one of UCX's callbacks.
void Connections::close_at(PeerId peer, Time time) {
  connection_to(peer).state = State::closing;
  due_[peer] = time;
}

void Connections::close_now(PeerId peer) {
  probes_.erase(peer);
  unused_.erase(peer);
  due_.erase(peer);

  Connection& connection = connection_to(peer);
  connection.state = State::closing;
  close(std::exchange(connection.endpoint, nullptr));
  due_.erase(peer);
  connection_to(peer) = {};
}

void Connections::close(ucp_ep_h endpoint) {
  if (endpoint == nullptr) return;
  ucp_request_param_t parameters{};
  parameters.op_attr_mask = UCP_OP_ATTR_FIELD_FLAGS;
  parameters.flags = UCP_EP_CLOSE_FLAG_FORCE;
  void* request = ucx_.ucp_ep_close_nbx(endpoint, &parameters);
  if (UCS_PTR_IS_PTR(request)) {
    while (ucx_.ucp_request_check_status(request) == UCS_INPROGRESS)
      ucx_.ucp_worker_progress(worker_.get());
    ucx_.ucp_request_free(request);
  }
  // An endpoint that has failed closes at once, and lets go of its transfers in later turns.
  for (int turn = 0; turn < turns_to_let_go; ++turn) ucx_.ucp_worker_progress(worker_.get());
  free_ended_requests();
}

void Connections::free_ended_requests() {
  std::erase_if(pending_, [&](void* request) {
    const bool has_ended = ucx_.ucp_request_check_status(request) != UCS_INPROGRESS;
    if (has_ended) ucx_.ucp_request_free(request);
    return has_ended;
  });
}

bool Connections::advance(Time now) {
  if (!has_timed_work()) return false;
  bool has_changed = false;
  for (auto probe = probes_.begin(); probe != probes_.end();) {
    const PeerId peer = probe->first;
    advance_probe(peer, 0s);
    has_changed |= !probes_.contains(peer);
    probe = probes_.upper_bound(peer);
  }
  free_ended_requests();
  for (const PeerId peer : std::exchange(unused_, {})) {
    Connection& connection = connection_to(peer);
    if (peers_.use_count(peer) > 0 || connection.state != State::open) continue;
    connection.state = State::asking_to_close;
    send_closing(connection.endpoint, peer, Closing::request);
  }
  for (const auto& [peer, time] : std::map(due_)) {
    if (now < time) continue;
    close_now(peer);
    listener_.on_ready(peer);
    has_changed = true;
  }
  return has_changed;
}

}  // namespace troupe::ucx
