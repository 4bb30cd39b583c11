// What engines say to each other, apart from the messages themselves.
#include "base/archive.h"
#include "engine/engine.h"
#include "transport/wake_socket.h"

namespace troupe {

void Engine::notify(PeerId peer, Kind kind, const Envelope& contents, std::string payload,
                    std::uint32_t sequence) {
  if (world_with(peer).peers[index_of(peer)].is_lost) return;
  Notice& notice = notices_.emplace_back(
      Notice{{.header = {contents, payload.size(), sequence, kind}}, peer, std::move(payload)});
  notice.place = std::prev(notices_.end());
  notice.payload = {notice.bytes.data(), notice.bytes.size()};
  Peer& route = route_to(peer);
  if (can_end_a_wait(kind)) ++route.notices_sent;
  route.transport->send(peer, notice);
}

// Returns false if it makes no sense.
bool Engine::on_notice(PeerId peer, const Header& header, std::string_view payload) {
  const Envelope& contents = header.envelope;
  Peer& route = route_to(peer);
  if (can_end_a_wait(header.kind)) ++route.notices_heard;
  switch (header.kind) {
    case announcement_kind: {
      const std::optional<Announcement> announcement = from_bytes<Announcement>(payload);
      if (!announcement || world_with(peer).courier == nullptr) return false;
      Header announced = header;
      announced.bytes = announcement->bytes;
      announced.signature = announcement->signature;
      on_offer(peer, announced, announcement->meeting);
      return true;
    }
    case credit_kind:
    case recall_kind:
    case refund_kind:
      return on_credit_notice(peer, header);
    case cancel_kind: {
      const auto sequence = static_cast<std::uint32_t>(contents.source);
      if (static_cast<std::int32_t>(sequence - route.messages_matched) >= 0) {
        notify(peer, overtook_kind, contents);
      } else if (const bool has_dropped = drop_if_unmatched(peer, sequence);
                 contents.context != 0) {
        notify(peer, cancelled_kind, {.context = contents.context, .tag = has_dropped});
      }
      return true;
    }
    case overtook_kind:
      notify(peer, cancel_kind, contents);
      return true;
    case cancelled_kind: {
      const auto found = cancels_.find(contents.context);
      if (found == cancels_.end() || found->second->peer != peer) return false;
      CancelRequest& cancel = *cancels_.extract(found).mapped();
      cancel.succeeded = contents.tag != 0;
      finish(cancel, false);
      return true;
    }
    case failure_kind:
    case revocation_kind: {
      const std::optional<Failure> failure = from_bytes<Failure>(payload);
      if (!failure || !failure->makes_sense(world_with(peer).peer_count)) return false;
      if (header.kind == revocation_kind) mark_revoked(peer, contents.context, *failure);
      if (header.kind == failure_kind || failure->lost_rank != Failure::nobody)
        bad_news_.emplace_back(world_of(peer), *failure);
      return true;
    }
    case audit_kind:
      return auditor_.hear(peer, contents, payload);
    case inquiry_kind:
      return detective_.hear(peer, payload);
    default:
      return false;
  }
}

void Engine::start_cancel(CancelRequest& cancel, PeerId peer,
                          std::optional<std::uint32_t> sequence) {
  guarded([&] {
    if (failure_of(world_of(peer)) != nullptr || loss_of(peer) != nullptr || !sequence)
      return finish(cancel, true);
    track(cancel, peer);
    cancels_[++cancel_count_] = &cancel;
    notify(peer, cancel_kind, {cancel_count_, static_cast<std::int32_t>(*sequence)});
  });
}

// A wait for such a send must return whatever its receiver does. One that has been matched has to
// finish, which takes the receiver too.
void Engine::wake_receivers_of_cancelled_sends() {
  std::set<PeerId> receivers;
  for (const Request* each = underway_.later; each != &underway_; each = each->later) {
    if (each->is_cancelling) receivers.insert(each->peer);
  }
  for (const PeerId peer : receivers) WakeSocket::wake(card_of(peer));
}

bool Engine::drop_if_unmatched(PeerId peer, std::uint32_t sequence) {
  Message* message = matcher_.find_message(peer, sequence);
  if (message == nullptr) return false;
  matcher_.release(*message);
  drop(*message);
  return true;
}

// Fails a send or a receive that is in a deadlock.
void Engine::call_off(const Need& need) {
  Request& request = *need.request;
  if (request.is_done) return;
  if (request.is_send) {
    request.has_failed = true;
    const std::uint32_t sequence = static_cast<SendRequest&>(request).header.sequence;
    notify(need.peer, cancel_kind, {.source = static_cast<std::int32_t>(sequence)});
  } else if (matcher_.withdraw(static_cast<ReceiveRequest&>(request))) {
    finish(request, true);
  }
}

bool Engine::has_died(PeerId peer) {
  return guarded([&] {
    const WorldState& world = world_with(peer);
    if (world.peers.empty() || route_to(peer).is_lost) return true;
    Transport* transport = route_to(peer).transport;
    // Credit of nothing, since the network finds a dead peer by sending to it.
    if (transport == world.between_nodes.get()) notify(peer, credit_kind, {});
    return transport->has_died(peer);
  });
}

}  // namespace troupe
