#include "runtime/membership.h"

#include <fmt/format.h>
#include <unistd.h>

#include <algorithm>
#include <charconv>
#include <set>

#include "base/text.h"
#include "collectives/collectives.h"
#include "runtime/trace_delivery.h"
#include "topology/caches.h"

namespace troupe {
namespace {

using namespace std::chrono_literals;

// For the news from a member that has noticed what this one cannot.
constexpr auto time_for_news = 1s;

// A list of cards, in place of a launcher.
class CardList final : public Bootstrap {
 public:
  CardList(std::vector<Card> cards, int rank) : cards_(std::move(cards)), rank_(rank) {}

  int rank() const override { return rank_; }
  int size() const override { return static_cast<int>(cards_.size()); }
  std::uint64_t host_of(int rank) override { return at(rank).place.node; }
  void publish(const std::string& /*card*/) override {}
  std::string look_up(int rank) override { return at(rank).encode(); }
  void start_barrier(std::function<void()> on_done) override { on_done(); }
  void leave() override {}
  void abort(int /*code*/, const std::string& /*reason*/) override {}

 private:
  const Card& at(int rank) const { return cards_.at(static_cast<std::size_t>(rank)); }

  std::vector<Card> cards_;
  int rank_;
};

std::string to_text(const Card& card) {
  const std::string bytes = card.encode();
  return fmt::format("{:02x}", fmt::join(std::as_bytes(std::span(bytes)), ""));
}

}  // namespace

Card card_from_text(std::string_view text) {
  std::string bytes;
  for (std::uint8_t byte = 0; text.size() >= 2; text.remove_prefix(2)) {
    const std::string_view digits = text.substr(0, 2);
    if (std::from_chars(digits.begin(), digits.end(), byte, 16).ptr != digits.end()) break;
    bytes += static_cast<char>(byte);
  }
  return Card::decode(text.empty() ? bytes : "");
}

Membership::Membership(Process& process, bool is_private)
    : process_(process), is_private_(is_private) {
  if (!is_private) process.become_actor();
  if (!process.engine.lock().is_enabled()) {
    fail(ErrorClass::other,
         "a launched process needs MPI_THREAD_MULTIPLE to join another world; ask MPI_Init_thread "
         "for it");
  }
  world_ = process.make_world();
  Card& card = world_->own_card();
  if (std::ssize(card.cpus) < sysconf(_SC_NPROCESSORS_ONLN))
    card.place = world_->topology().place_of(card.cpus);
  card.place.node = host_key();
  card.core_cache_bytes = core_cache_bytes().value_or(card.core_cache_bytes);
  world_->open_within_node();
  card_ = to_text(card);
}

std::vector<Card> Membership::read(std::span<const std::string> cards) const {
  std::vector<Card> list;
  std::set<std::uint64_t> identities;
  for (const std::string& text : cards) {
    try {
      list.push_back(card_from_text(trimmed(text)));
    } catch (const Error& error) {
      fail(ErrorClass::argument, "the card of rank {} is unreadable: {}", list.size(),
           error.what());
    }
    if (!identities.insert(list.back().identity).second)
      fail(ErrorClass::argument, "the card of rank {} is in the list twice", list.size() - 1);
  }
  if (std::ranges::count(cards, card_, trimmed) == 0) {
    fail(ErrorClass::argument,
         "this member's latest card is not among the {} given; pass every member the whole list",
         cards.size());
  }
  return list;
}

bool Membership::join(std::span<const std::string> texts) {
  if (!world_ || everyone_) fail(ErrorClass::other, "this member has joined already; make another");
  std::vector<Card> cards = read(texts);
  Card& own = world_->own_card();
  const Settings& settings = process_.settings();
  const bool is_one_host = std::ranges::all_of(
      cards, [&](const Card& card) { return card.place.node == own.place.node; });
  if (!is_one_host || (settings.node_size > 0 && settings.node_size < std::ssize(cards))) {
    if (own.network_address.empty()) {
      world_->open_between_nodes(is_one_host, static_cast<int>(cards.size()));
      if (!is_one_host && own.sentry_addresses.empty())
        fail(ErrorClass::other, "{} has no IP address at which other hosts could reach it",
             host_name());
      card_ = to_text(own);
      return false;
    }
    const auto stale = std::ranges::find(cards, "", &Card::network_address);
    if (stale != cards.end()) {
      fail(ErrorClass::argument,
           "the card of rank {} has no network address; collect all cards anew for the second "
           "exchange, and give every member the same TROUPE_NODE_SIZE",
           stale - cards.begin());
    }
  }

  const auto rank =
      static_cast<int>(std::ranges::find(cards, own.identity, &Card::identity) - cards.begin());
  world_->take_place(std::make_unique<CardList>(std::move(cards), rank));
  world_->connect(process_.router, false, !is_private_);
  everyone_ = world_->everyone();
  roll_.emplace(process_.engine, everyone_->shared_group(),
                aside_from(everyone_->context(), Aside::membership));
  roll_->open_ledger({"the world"});
  if (!is_private_) process_.offer_to_mpi(world_, *everyone_);
  process_.note_joined(world_);
  return true;
}

Task Membership::start_roll_call(collectives::Verdict& verdict, bool& anybody_stays) {
  const auto flag = std::as_writable_bytes(std::span(&anybody_stays, 1));
  return collectives::allreduce(collectives::Team(*roll_, verdict), flag, flag,
                                predefined_reduction(Operation::bitwise_or, Element::byte));
}

void Membership::await_others(Clock::time_point deadline) {
  make_connections();
  Engine& engine = process_.engine;
  collectives::Verdict verdict;
  bool unused = false;
  const Task roll_call = start_roll_call(verdict, unused);
  const auto has_ended = [&] { return roll_call.is_done(); };
  if (!engine.wait_until(has_ended, engine.patience(), deadline)) {
    const std::vector<int> absentees = world_->absentees();
    if (!absentees.empty() ||
        !engine.wait_until(has_ended, engine.patience(), Clock::now() + time_for_news)) {
      const std::string who =
          absentees.empty()
              ? "a member"
              : fmt::format("rank {} ({})", absentees.front(),
                            world_->card_of(peer_in(world_->id(), absentees.front())).description);
      engine.fail_world(world_->id(),
                        {ErrorClass::pending,
                         who + " has not joined in time; give it the cards, or allow longer"});
    }
  }
  if (roll_call.is_done() && !verdict) return roll_call.rethrow_failure();
  const Error error = roll_->failure()->error();
  leave(Clock::now());
  throw Error(error);
}

void Membership::leave(Clock::time_point deadline) {
  const std::shared_ptr<World> world = std::exchange(world_, nullptr);
  if (!world || !everyone_) return;
  Engine& engine = process_.engine;
  collectives::Verdict verdict;
  const bool may_wait = deadline > Clock::now();
  bool anybody_stays = process_.uses_as_mpi_world(world->id());
  const Task roll_call = start_roll_call(verdict, anybody_stays);
  std::optional<TraceDelivery> trace;
  try {
    const auto wait_until = [&](auto is_met) {
      engine.wait_until(is_met, engine.patience(), deadline);
    };
    wait_until([&] { return roll_call.is_done(); });
    if (verdict && process_.agreements.has_any_in(world->id())) {  // The survivors have gone on.
      const auto agreement = process_.agreements.start(*roll_);
      wait_until([&] { return agreement->is_reached(); });
    } else if (roll_call.is_done() && !verdict && engine.tracer && !is_private_) {
      trace.emplace(*everyone_, process_.settings().trace).finish();
    }
    if (roll_call.is_done() && !verdict && anybody_stays && (!trace || trace->is_done())) return;
    if (may_wait) {  // Members that are not leaving yet may still want what this one has sent.
      const std::chrono::seconds limit(process_.settings().silence_limit);
      engine.wait_until([&] { return engine.flush(world->id()); }, engine.patience(),
                        Clock::now() + limit);
    }
    world->flush();
  } catch (const Error& error) {
    log_line(fmt::format("while leaving a world: {}", error.what()));
  }
  engine.disconnect(world->id(),
                    {ErrorClass::communicator,
                     fmt::format("rank {} has closed the world", world->rank()), world->rank()});
  process_.agreements.forget(world->id());
  process_.note_left(world->id());
}

Engine::Clock::time_point deadline_after(double seconds) {
  if (!(seconds >= 0))
    fail(ErrorClass::argument, "the time-out is {}, but must be 0 or more seconds", seconds);
  if (seconds > 1e9) return Engine::never;
  return Engine::Clock::now() + std::chrono::duration_cast<Engine::Clock::duration>(
                                    std::chrono::duration<double>(seconds));
}

}  // namespace troupe
