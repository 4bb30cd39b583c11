#include "transport/detector/failure_detector.h"

#include <algorithm>
#include <cstring>

namespace troupe {
namespace {

using detector::Frame;

constexpr int most_members_to_watch_all = 64;
constexpr std::chrono::milliseconds time_before_watching{200};

}  // namespace

bool FailureDetector::WatchedWorld::is_lost(int rank) const {
  return std::ranges::count(told, rank, &Failure::lost_rank) > 0;
}

void FailureDetector::start(WorldNumber number, Options options, Time now) {
  WatchedWorld& world = worlds_.at(number);
  if (!options.is_partial)
    world.start_of_watch = options.is_launched ? now + time_before_watching : now;
  world.options = std::move(options);
  has_events_ = true;
  tick(now);
}

void FailureDetector::watch(WorldNumber number, int rank, Time now) {
  watch(worlds_.at(number), rank);
  has_events_ = true;
  tick(now);
}

void FailureDetector::watch(WatchedWorld& world, int rank) const {
  if (rank != world.options->rank && world.watched.insert(rank).second) world.to_call[rank] = 0;
}

void FailureDetector::stop_calling(WorldNumber number) {
  WatchedWorld& world = worlds_.at(number);
  world.start_of_watch = never;
  world.to_call.clear();
  std::erase_if(world.subscriptions,
                [&](const auto& each) { return sockets_.is_connecting(each.first); });
}

void FailureDetector::remove_world(WorldNumber number) {
  const auto removed = worlds_.extract(number);
  for (const auto& [connection, subscription] : removed.mapped().subscriptions) {
    sockets_.send(connection, {Frame::unsubscribe, subscription.their_world});
    close_if_unused(connection);
  }
}

// A connection is its caller's to close.
void FailureDetector::close_if_unused(Id connection) {
  const auto is_user = [&](const auto& each) {
    return each.second.subscriptions.contains(connection);
  };
  if (std::ranges::none_of(worlds_, is_user) &&
      std::erase_if(outgoing_, [&](const auto& each) { return each.second == connection; }) > 0)
    sockets_.close(connection);
}

bool FailureDetector::needs_tick() const {
  return has_events_ || sockets_.has_timed_work() ||
         std::ranges::any_of(worlds_,
                             [](const auto& each) { return !each.second.to_call.empty(); });
}

void FailureDetector::tick(Time now) {
  for (auto& [number, world] : worlds_) {
    if (now >= world.start_of_watch) {
      world.start_of_watch = never;
      const Options& options = world.options.value();
      const bool watches_all =
          (options.is_launched || options.is_bridge) && options.size <= most_members_to_watch_all;
      for (int distance = 1; distance < options.size; distance += watches_all ? 1 : distance)
        watch(world, (options.rank + distance) % options.size);
    }
    for (const auto& [rank, earlier_error] : std::exchange(world.to_call, {})) {
      if (!world.is_lost(rank)) subscribe(number, world, rank, earlier_error);
    }
  }
  if (sockets_.has_timed_work()) sockets_.poll();
}

void FailureDetector::subscribe(WorldNumber number, WatchedWorld& world, int rank,
                                int earlier_error) {
  const Options& options = world.options.value();
  const std::optional<Contact> contact = options.contact_of(rank);
  if (!contact) return void(world.to_call.emplace(rank, earlier_error));
  if (contact->is_on_this_host ? !options.watches_this_host
                               : options.is_launched && silence_limit_.count() == 0)
    return;
  if (!outgoing_.contains(contact->peer)) {
    const Card& card = peers_.card_of(contact->peer);
    if (!contact->is_on_this_host && card.detector_addresses.empty()) return;
    const auto outage =
        earlier_error != 0 ? std::chrono::seconds(0) : tcp::longest_outage(silence_limit_);
    const Id made = sockets_.connect(card, contact->is_on_this_host, outage);
    outgoing_[contact->peer] = made;
  }
  const Id connection = outgoing_.at(contact->peer);
  sockets_.send(connection, {Frame::subscribe, contact->world, number, options.rank});
  add_subscription(world, connection, {rank, contact->world, earlier_error});
}

void FailureDetector::add_subscription(WatchedWorld& world, Id connection,
                                       const Subscription& subscription) {
  world.subscriptions[connection] = subscription;
  for (const Failure& failure : world.told) tell(world, connection, failure);
}

void FailureDetector::tell(const WatchedWorld& world, Id connection, const Failure& failure) {
  const Subscription& subscription = world.subscriptions.at(connection);
  const Options& options = *world.options;
  const int lost = failure.lost_rank;
  if (!options.is_partial || lost == Failure::nobody || lost == options.rank) {
    sockets_.send(connection, {.world = subscription.their_world, .failure = failure});
  } else if (lost == subscription.rank) {
    // It loses this member in turn. To hear of its own loss would fail its whole world.
    const std::string text =
        fmt::format("rank {} has disconnected: {}", options.rank, failure.text);
    const Failure parting{failure.error_class, text.substr(0, Failure::most_text_bytes),
                          options.rank};
    sockets_.send(connection, {.world = subscription.their_world, .failure = parting});
  }
}

void FailureDetector::spread(WorldNumber number, const Failure& failure) {
  WatchedWorld& world = worlds_.at(number);
  if (!world.options || world.is_lost(failure.lost_rank)) return;
  world.told.push_back(failure);
  for (const auto& subscription : world.subscriptions) tell(world, subscription.first, failure);
  if (world.options->is_partial) {
    for (const auto& [connection, subscription] : std::map(world.subscriptions)) {
      if (subscription.rank != failure.lost_rank) continue;
      world.subscriptions.erase(connection);
      close_if_unused(connection);
    }
    return;
  }

  // However many are lost, those that are left stay joined in a ring.
  int next = world.options->rank;
  if (!world.watched.contains(failure.lost_rank) || world.is_lost(next)) return;
  do {
    next = (next + 1) % world.options->size;
  } while (world.is_lost(next));
  if (world.options->is_bridge && failure.is_departure() && !world.watched.contains(next))
    world.watched_late.insert(next);
  watch(world, next);
}

bool FailureDetector::on_frame(Id connection, const Frame& frame) {
  const auto found = worlds_.find(frame.world);
  if (found == worlds_.end()) {
    if (frame.kind == Frame::subscribe || frame.kind == Frame::query)
      sockets_.send(connection, {Frame::unsubscribe, frame.senders_world});
    return true;
  }
  WatchedWorld& world = found->second;
  switch (frame.kind) {
    case Frame::subscribe:
      world.subscribers.insert(frame.rank);
      add_subscription(world, connection, {frame.rank, frame.senders_world});
      return true;
    case Frame::unsubscribe:
      if (const auto ended = world.subscriptions.extract(connection))
        note(world, {.rank = ended.mapped().rank});
      close_if_unused(connection);
      return true;
    case Frame::news:
      note(world, {frame.failure, frame.failure.lost_rank});
      return true;
    case Frame::query:
      if (world.options)
        sockets_.send(connection,
                      {.kind = Frame::answer, .failure = {.text = world.options->answer()}});
      return true;
    case Frame::answer:
      break;
  }
  return false;
}

void FailureDetector::on_end(Id connection, int error_number, bool was_connected) {
  std::erase_if(outgoing_, [&](const auto& each) { return each.second == connection; });
  for (auto& [number, world] : worlds_) {
    const auto ended = world.subscriptions.extract(connection);
    if (!ended) continue;
    const auto [rank, their_world, earlier_error] = ended.mapped();
    const std::optional<Contact> contact = world.options && rank >= 0 && rank < world.options->size
                                               ? world.options->contact_of(rank)
                                               : std::nullopt;
    const bool may_be_an_outage = was_connected && error_number != 0 && error_number != EPROTO &&
                                  contact && !contact->is_on_this_host;
    if (error_number == detector::Sockets::turned_away) {
      world.to_call.emplace(rank, earlier_error);
    } else if (may_be_an_outage && !world.is_lost(rank)) {
      subscribe(number, world, rank, error_number);
    } else {
      const bool keeps_earlier =
          !was_connected && earlier_error != 0 && error_number != ECONNREFUSED;
      note(world, {.rank = rank, .error_number = keeps_earlier ? earlier_error : error_number});
    }
  }
}

void FailureDetector::note(WatchedWorld& world, Event event) {
  world.events.push_back(std::move(event));
  has_events_ = true;
}

std::vector<std::pair<WorldNumber, Failure>> FailureDetector::poll() {
  sockets_.poll();
  std::vector<std::pair<WorldNumber, Failure>> news;
  if (!std::exchange(has_events_, false)) return news;
  for (auto& [number, world] : worlds_) {
    if (!world.options) continue;
    const Options& options = *world.options;
    for (Event& event : std::exchange(world.events, {})) {
      const auto size = static_cast<std::size_t>(options.size);
      if (event.failure ? !event.failure->makes_sense(size)
                        : static_cast<std::size_t>(event.rank) >= size)
        continue;
      const bool needs_contact =
          !event.failure || (options.is_partial && event.rank != Failure::nobody);
      const std::optional<Contact> contact =
          needs_contact ? options.contact_of(event.rank) : std::nullopt;
      if (needs_contact && !contact) {
        world.events.push_back(std::move(event));  // Until its card is known.
        has_events_ |= !options.is_partial;
      } else {
        news.emplace_back(number, event.failure ? *event.failure
                                                : describe_loss(world, event.rank, contact->peer,
                                                                event.error_number));
      }
    }
  }
  return news;
}

Failure FailureDetector::describe_loss(const WatchedWorld& world, int rank, PeerId peer,
                                       int error_number) const {
  const Card& card = peers_.card_of(peer);
  // A bridge world's ranks mean nothing to the user.
  const std::string who = world.options->is_bridge
                              ? card.description
                              : fmt::format("rank {} ({})", rank, card.description);
  const bool has_ended = error_number == 0 || error_number == ECONNRESET ||
                         error_number == ECONNREFUSED || error_number == EPIPE;
  if (has_ended && world.watched_late.contains(rank))
    return {ErrorClass::communicator, who + " has gone", rank};
  const std::string fate =
      has_ended
          ? "has died"
          : fmt::format("does not answer {} ({}) at {} within TROUPE_SILENCE_LIMIT, which is {} s",
                        host_name(), std::strerror(error_number), card.whereabouts,
                        silence_limit_.count());
  return {ErrorClass::peer_lost,
          fmt::format("{} {}; {}", who, fate,
                      world.options->is_launched || world.options->is_bridge
                          ? "the others can shrink their communicators"
                          : "shrink the communicator, or close this world and form a new one"),
          rank};
}

std::vector<int> FailureDetector::absentees(WorldNumber number) const {
  const WatchedWorld& world = worlds_.at(number);
  const Options& options = world.options.value();
  std::vector<int> ranks;
  for (int distance = 1; distance < options.size; distance *= 2) {
    const int rank = (options.rank + options.size - distance) % options.size;
    if (!world.subscribers.contains(rank)) ranks.push_back(rank);
  }
  return ranks;
}

}  // namespace troupe
