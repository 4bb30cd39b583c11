#include "runtime/membership.h"

#include <fmt/format.h>
#include <unistd.h>

#include <algorithm>
#include <charconv>
#include <set>

#include "base/archive.h"
#include "base/text.h"
#include "collectives/collectives.h"
#include "runtime/trace_delivery.h"

namespace troupe {
namespace {

using namespace std::chrono_literals;

// For the news from a member that has noticed what this one cannot.
constexpr auto time_for_news = 1s;

std::uint64_t node_on(std::uint64_t host, int rank, int node_size) {
  return hash_together(host, static_cast<std::uint64_t>(node_size > 0 ? rank / node_size : 0));
}

std::string to_text(const Card& card) {
  const std::string bytes = card.encode();
  return fmt::format("{:02x}", fmt::join(std::as_bytes(std::span(bytes)), ""));
}

Task start_barrier(Communicator& members, collectives::FirstError& first_error,
                   bool& anybody_stays) {
  const auto flag = std::as_writable_bytes(std::span(&anybody_stays, 1));
  return collectives::allreduce(collectives::Team(members, first_error), flag, flag,
                                predefined_reduction(ReduceOp::bitwise_or, Element::byte));
}

bool is_replaceable(CommWorldState state) {
  return state == CommWorldState::none || state == CommWorldState::unused;
}

// Not if some survivors of an earlier world would take the new one as MPI_COMM_WORLD, or newcomers
// would, while other survivors keep the old: a collective on it would wait for those for ever.
bool can_be_comm_world(const std::map<int, Card>& cards) {
  using enum CommWorldState;
  std::set<CommWorldState> states;
  for (const auto& [rank, card] : cards) states.insert(card.comm_world);
  return !states.contains(outdated) && !(states.contains(unused) && states.contains(current));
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

Membership::Membership(Process& process, Purpose purpose, const Membership* predecessor)
    : process_(process),
      purpose_(purpose),
      replaced_(predecessor != nullptr ? predecessor->world_ : nullptr),
      nodes_(std::make_shared<std::map<int, std::uint64_t>>()) {
  if (purpose == Purpose::program) process.become_actor();
  if (purpose != Purpose::bridge && !process.engine.progress.lock().is_enabled()) {
    fail(ErrorClass::other,
         "a launched process needs MPI_THREAD_MULTIPLE to join another world; ask MPI_Init_thread "
         "for it");
  }
  Network& network = process.network();
  network.find_place(std::ssize(process.engine.peers.own_card().cpus) <
                     sysconf(_SC_NPROCESSORS_ONLN));
  network.open_within_node();
  world_ = network.form_world(false);
  write_card();
}

Membership::~Membership() {
  try {
    if (world_->state == World::State::forming) process_.close_world(*world_, {});
  } catch (const std::exception&) {  // The engine has broken down, as every later call will say.
    return;
  }
}

void Membership::write_card() {
  Card card = process_.engine.peers.own_card();
  card.place.node = host_key();
  card.world_number = world_->number;
  card.world_secret = secret_;
  card.name_in_job = process_.name_in_job();
  card.comm_world = comm_world_on_card_ = process_.comm_world_state(replaced_.get());
  card_ = to_text(card);
}

Membership::Cards Membership::read(const std::map<int, std::string>& texts) const {
  Cards cards;
  std::map<std::uint64_t, int> ranks_by_identity;
  for (const auto& [rank, text] : texts) {
    try {
      cards[rank] = card_from_text(trimmed(text));
    } catch (const Error& error) {
      fail(ErrorClass::argument, "the card of rank {} is unreadable: {}", rank, error.what());
    }
    const auto [first, is_new] = ranks_by_identity.try_emplace(cards[rank].identity, rank);
    if (is_new) continue;
    if (cards[first->second].world_secret == cards[rank].world_secret)
      fail(ErrorClass::argument, "the card of rank {} is in the list twice", rank);
    fail(ErrorClass::argument,
         "the cards of ranks {} and {} are from one process, which can be only one member of a "
         "world",
         first->second, rank);
  }
  // In a partial world another connection may have renewed the card since this one took it.
  const auto own = std::ranges::find_if(texts, [&](const auto& each) {
    return world_->options.is_partial ? cards[each.first].world_secret == secret_
                                      : trimmed(each.second) == card_;
  });
  if (own == texts.end()) {
    fail(ErrorClass::argument,
         "this member's latest card is not among the {} given; pass every member the whole list",
         texts.size());
  }
  // Two ranks of a job know each other by their names in it only if both cards give those.
  if (!cards[own->first].name_in_job) {
    for (auto& [rank, card] : cards) card.name_in_job.reset();
  }
  return cards;
}

std::uint64_t Membership::node_of(int rank, const Card& card) const {
  return node_on(card.place.node, rank, process_.settings().node_size);
}

// Every member sees the same cards, and so decides alike.
bool Membership::can_reach(const Cards& cards) {
  std::set<std::uint64_t> hosts;
  std::set<std::uint64_t> nodes;
  for (const auto& [rank, card] : cards) {
    hosts.insert(card.place.node);
    nodes.insert(node_of(rank, card));
  }
  if (nodes.size() == 1) return true;
  process_.network().open_between_nodes(hosts.size() == 1);
  if (hosts.size() > 1 && process_.engine.peers.own_card().detector_addresses.empty()) {
    fail(ErrorClass::other, "{} has no IP address at which other hosts could reach it{}",
         host_name(),
         process_.settings().node_size > 0 ? ", or this process is in a world of one host that "
                                             "TROUPE_NODE_SIZE has kept to loopback"
                                           : "");
  }
  const auto stale = std::ranges::find_if(
      cards, [](const auto& each) { return !each.second.has_network_address(); });
  if (stale == cards.end()) return true;
  if (!world_->options.is_partial && std::exchange(has_asked_for_new_cards_, true)) {
    fail(ErrorClass::argument,
         "the card of rank {} has no network address; collect all cards anew for the second "
         "exchange, and give every member the same TROUPE_NODE_SIZE",
         stale->first);
  }
  write_card();
  return false;
}

void Membership::set_options(int size, const Cards& cards) {
  World::Options& options = world_->options;
  const auto own =
      std::ranges::find(cards, secret_, [](const auto& each) { return each.second.world_secret; });
  CpuSet host_cpus;
  std::vector<CpuSet> ranks_so_far;
  int host_count = 0;
  for (const auto& [rank, card] : cards) {
    if (card.place.node != own->second.place.node) continue;
    ++host_count;
    host_cpus.insert(card.cpus.begin(), card.cpus.end());
    if (rank <= own->first) ranks_so_far.push_back(card.cpus);
  }
  options.rank = own->first;
  options.size = size;
  options.node_of = [nodes = nodes_](int rank) { return nodes->at(rank); };
  options.unexpected_limit = process_.settings().unexpected_limit;
  options.wait_policy =
      wait_policy_for(host_count, host_cpus, static_cast<int>(ranks_so_far.size()) - 1);
  options.is_strict = process_.settings().strict && purpose_ != Purpose::library;
  options.is_for_mpi = purpose_ != Purpose::library;
  options.is_bridge = purpose_ == Purpose::bridge;
  if (own->second.cpus != host_cpus) options.wait_policy.home_cpu.reset();  // It is bound.
  if (purpose_ == Purpose::program && !process_.has_connected())
    process_.cpus_of_ranks_so_far = std::move(ranks_so_far);
}

Communicator Membership::add_members(int size, const Cards& cards, Context context) {
  Engine& engine = process_.engine;
  // What has become of an earlier world with these peers must not be taken for news of this one.
  engine.progress.catch_up();
  if (world_->state == World::State::forming) set_options(size, cards);
  std::vector<PeerId> peers;
  for (const auto& [rank, card] : cards) {
    peers.push_back(engine.peers.add(card));
    if (world_->find_rank(rank) != nullptr) continue;
    (*nodes_)[rank] = node_of(rank, card);
    world_->add_member(rank, peers.back(), card.world_number);
  }

  const auto contact_of = [&world = *world_, nodes = nodes_, host = host_key(),
                           node_size = process_.settings().node_size](
                              int rank) -> std::optional<FailureDetector::Contact> {
    const Member* member = world.find_rank(rank);
    if (member == nullptr) return std::nullopt;
    // The card that is kept for a rank of this process's job may be the launcher's, with no host.
    const bool is_here = nodes->at(rank) == node_on(host, rank, node_size);
    return FailureDetector::Contact{member->peer, member->their_world, is_here};
  };
  Network& network = process_.network();
  network.open_world(*world_, {.contact_of = contact_of, .answer = process_.answerer_for(*world_)});
  for (const auto& [rank, card] : cards) {
    if (world_->options.is_partial)
      network.detector().watch(world_->number, rank, engine.progress.now());
  }
  if (purpose_ != Purpose::bridge) process_.note_joined();

  const auto group = std::make_shared<const Group>(peers);
  Communicator members(*world_, group, internal_context(context, InternalUse::membership));
  members.open_record({"the world", world_->options.is_partial ? group : nullptr});
  for_barriers_.insert_or_assign(std::move(peers), std::move(members));
  return {*world_, group, context};
}

bool Membership::join(std::span<const std::string> texts) {
  if (world_->state != World::State::forming)
    fail(ErrorClass::other, "this member has joined already; make another");
  std::map<int, std::string> by_rank;
  for (const std::string& text : texts) by_rank.emplace_hint(by_rank.end(), by_rank.size(), text);
  const Cards cards = read(by_rank);
  if (!can_reach(cards)) return false;
  const Context context = derive_context(cards.at(0).world_secret, 0);
  world_->options.name = [context] { return context; };
  everyone_ = add_members(static_cast<int>(cards.size()), cards, context);
  can_be_comm_world_ = can_be_comm_world(cards);
  if (purpose_ == Purpose::program && !replaced_) offer_to_mpi();
  return true;
}

// MPI code may have stored its rank and size, so once MPI is initialised MPI_COMM_WORLD never
// changes. Until then it is the latest world that has found the place vacant.
void Membership::offer_to_mpi() {
  const Failure refusal{
      ErrorClass::communicator,
      "this world cannot be MPI_COMM_WORLD, because some of its members have an earlier world as "
      "theirs; use the world's own communicator on every rank, which in Python is "
      "troupe.world().mpi4py()"};
  if (is_replaceable(comm_world_on_card_)) {
    const CommWorldState state = process_.comm_world_state();
    if (is_replaceable(state)) {
      process_.adopt_as_mpi_world(can_be_comm_world_ ? everyone()
                                                     : failed_copy_of_everyone(refusal));
      if (!can_be_comm_world_) process_.refuse_mpi_world(refusal);
    } else if (can_be_comm_world_ && state == CommWorldState::outdated) {
      // The others have adopted this world on the word of a card that is no longer true.
      everyone().revoke({ErrorClass::communicator,
                         fmt::format("rank {} initialised MPI while this world was forming; form "
                                     "or reform it again",
                                     world_->options.rank)});
    }
  }
  process_.offer_for_self(*world_);
}

// It has a closed world of its own, since any failure in this one would slow all of its messages.
Communicator Membership::failed_copy_of_everyone(const Failure& why) {
  const std::shared_ptr<World> copy = process_.network().form_world(false);
  copy->options = world_->options;
  for (const auto& [rank, member] : world_->members())
    copy->add_member(rank, member.peer, member.their_world);
  process_.close_world(*copy, why);
  return {*copy, everyone().shared_group(), derive_context(random_number(), 0)};
}

bool Membership::can_connect(int rank, const std::string& card) const {
  if (world_->failure) return false;
  const Card given = card_from_text(card);
  if (const Member* known = world_->find_rank(rank))
    return known->loss == nullptr && known->their_world == given.world_number &&
           known->card().identity == given.identity;
  // The same process under another rank would be two members.
  const std::optional<PeerId> peer =
      process_.engine.peers.find(given.name_in_job.value_or(given.identity));
  return !peer || world_->find(*peer) == nullptr;
}

std::optional<Communicator> Membership::connect(int size, const std::map<int, std::string>& texts,
                                                std::uint64_t token) {
  if (world_->failure) throw world_->failure->error();
  world_->options.is_partial = true;
  const Cards cards = read(texts);
  Context context = token;
  for (const auto& [rank, card] : cards) {
    const Member* known = world_->find_rank(rank);
    if (known != nullptr && known->loss != nullptr) throw known->loss->error();
    if (!can_connect(rank, texts.at(rank)))
      fail(ErrorClass::peer_lost, "rank {} has been replaced by another process", rank);
    context = derive_context(context, card.world_secret);
  }
  if (!can_reach(cards)) return std::nullopt;
  return add_members(size, cards, context);
}

void Membership::await_others(Time deadline) {
  make_connections();
  Progress& progress = process_.engine.progress;
  Communicator& members = for_barriers_.begin()->second;
  collectives::FirstError first_error;
  bool unused = false;
  const Task barrier = start_barrier(members, first_error, unused);
  const auto has_ended = [&] { return barrier.is_done(); };
  if (!progress.wait_until(has_ended, deadline)) {
    const std::vector<int> absentees = process_.network().detector().absentees(world_->number);
    if (!absentees.empty() || !progress.wait_until(has_ended, progress.now() + time_for_news)) {
      const std::string who =
          absentees.empty() ? "a member"
                            : fmt::format("rank {} ({})", absentees.front(),
                                          world_->find_rank(absentees.front())->card().description);
      process_.engine.faults.report(
          *world_, {ErrorClass::pending,
                    who + " has not joined in time; give it the cards, or allow longer"});
    }
  }
  if (barrier.is_done() && !first_error) return barrier.rethrow_failure();
  const Error error = members.failure()->error();
  leave(progress.now());
  throw Error(error);
}

void Membership::leave(Time deadline) {
  if (std::exchange(has_left_, true)) return;
  if (world_->state == World::State::forming) return process_.close_world(*world_, {});
  Engine& engine = process_.engine;
  const auto wait_until = [&](auto is_met) { engine.progress.wait_until(is_met, deadline); };
  const bool may_wait = deadline > engine.progress.now();

  // These must last until the world is closed.
  collectives::FirstError first_error;
  std::deque<bool> stays;
  std::vector<Task> barriers;
  std::optional<TraceDelivery> trace;
  try {
    for (auto& [peers, members] : for_barriers_)
      barriers.push_back(start_barrier(members, first_error,
                                       stays.emplace_back(process_.uses_as_mpi_world(*world_))));
    const auto have_all_ended = [&] { return std::ranges::all_of(barriers, &Task::is_done); };
    wait_until(have_all_ended);
    const bool are_all_here = have_all_ended() && !first_error;
    if (first_error && everyone_ &&
        process_.agreements.has_any_in(world_->number)) {  // The survivors have gone on.
      const auto agreement = process_.agreements.start(for_barriers_.begin()->second);
      wait_until([&] { return agreement->is_reached(); });
    } else if (are_all_here && engine.tracer && !is_private()) {
      trace.emplace(everyone(), process_.settings().trace).finish();
    }
    if (are_all_here && stays.front() && (!trace || trace->is_done())) {
      if (process_.is_first_world(*world_)) process_.note_kept_for_mpi();
      return;
    }
    // Members that are not leaving yet may still want what this one has sent.
    if (may_wait) process_.network().flush(std::chrono::seconds(process_.settings().silence_limit));
    process_.network().flush();
  } catch (const Error& error) {
    log_line(fmt::format("while leaving a world: {}", error.what()));
  }
  const int rank = world_->options.rank;
  process_.close_world(
      *world_, {ErrorClass::communicator, fmt::format("rank {} has closed the world", rank), rank});
}

void Membership::abandon(const std::string& reason) {
  if (std::exchange(has_left_, true)) return;
  const Failure why{ErrorClass::communicator, reason, world_->options.rank};
  try {
    if (world_->state == World::State::open) process_.network().flush();
  } catch (const Error& error) {
    log_line(fmt::format("while leaving a world: {}", error.what()));
  }
  process_.close_world(*world_, why);
  world_->failure = why;  // In place of any earlier loss, which the program has dealt with.
}

void Membership::take_over(Membership& predecessor, const std::string& reason) {
  if (process_.is_first_world(*predecessor.world_)) {
    process_.refuse_mpi_world({ErrorClass::communicator,
                               "MPI_COMM_WORLD is the world as it was before its reform; use the "
                               "new communicator, which in Python is troupe.world().mpi4py()"});
  }
  predecessor.abandon(reason);
  replaced_.reset();
  offer_to_mpi();
}

Time deadline_after(double seconds) {
  if (!(seconds >= 0))
    fail(ErrorClass::argument, "the time-out is {}, but must be 0 or more seconds", seconds);
  if (seconds > 1e9) return never;
  return Clock::steady().now() +
         std::chrono::duration_cast<Duration>(std::chrono::duration<double>(seconds));
}

}  // namespace troupe
