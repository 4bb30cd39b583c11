#include "engine/ledger.h"

#include <algorithm>

#include "engine/engine.h"

namespace troupe {
namespace {

constexpr std::size_t most_entries = 256;

// Tags have 31 bits, and wrap.
bool is_before(std::int32_t tag, std::int32_t other) {
  const std::uint32_t lead = static_cast<std::uint32_t>(tag) - static_cast<std::uint32_t>(other);
  return static_cast<std::int32_t>(lead << 1) < 0;
}

}  // namespace

Account Ledger::Entry::account() const {
  if (signature == refusal_signature) return {.call = std::string(call), .exception = data};
  return {std::string(call.substr(0, call.size() - (call.ends_with("_c") ? 2 : 0))),
          data.empty() ? describe_data(bytes, type_in(signature), element) : data,
          std::string(operation), root ? fmt::format("root {}", *root) : ""};
}

Ledger::Ledger(Engine& engine, const Group& group, const Group* remote, Context context,
               Terms&& terms)
    : terms(std::move(terms)),
      maker(engine.caller.name),
      engine_(engine),
      group_(&group),
      remote_(remote),
      context_(context) {
  history = engine.auditor().skips.history_of(context, [this] { return members(); });
  engine_.enroll(*this);
}

Ledger::~Ledger() { engine_.strike_off(*this); }

std::vector<PeerId> Ledger::members() const {
  std::vector<PeerId> peers = group_->peers();
  if (remote_) peers.insert(peers.end(), remote_->peers().begin(), remote_->peers().end());
  return peers;
}

bool Ledger::has_member(PeerId peer) const {
  return group_->contains(peer) || (remote_ != nullptr && remote_->contains(peer));
}

std::string Ledger::title() const {
  if (!terms.name.empty()) return terms.name;
  return fmt::format("a communicator of {} from {}", members().size(), maker);
}

std::string Ledger::title_of(PeerId member) const {
  const int rank = remote_ ? Group::no_rank : group_->rank_of_peer(member);
  if (rank == Group::no_rank) return fmt::format("rank {} of the world", rank_of(member));
  if (rank == rank_of(member)) return fmt::format("rank {}", rank);
  return fmt::format("rank {} ({} of the world)", rank, rank_of(member));
}

std::string Ledger::title_of_call(std::string_view call, std::int32_t tag) const {
  return fmt::format("{} on {}, collective {}", call, title(), tag / 2 + 1);
}

void Ledger::add(Page& page, Signature signature, Entry&& entry) {
  entry.signature = page.signature = signature;
  entry.first_tag = page.last_tag;
  if (page.count < most_entries) page.entries.emplace_back();
  page.entries[page.count++ % most_entries] = std::move(entry);
}

bool Ledger::has_ended(std::int32_t tag) const {
  return tag % 2 == 0 && is_before(tag, pages_[0].last_tag);
}

bool Ledger::is_postponed(std::int32_t tag) const {
  return !unmatched_refusals.empty() && is_before(unmatched_refusals.front(), tag);
}

const Ledger::Entry* Ledger::find(std::int32_t tag) const {
  const Page& page = pages_[static_cast<std::size_t>(tag & 1)];
  if (is_before(page.last_tag, tag) || is_postponed(tag)) return nullptr;
  for (std::size_t age = 1; age <= page.entries.size(); ++age) {
    const Entry& entry = page.entries[(page.count - age) % most_entries];
    if (!is_before(tag, entry.first_tag)) return &entry;
  }
  return nullptr;
}

void Ledgers::remove(Ledger& ledger) {
  removed_[removed_count_++ % removed_.size()] = ledger.context();
  if (!recent_.empty() && recent_.back() == &ledger) return recent_.pop_back();
  all();
  by_context_.erase({ledger.context(), &ledger});
  if (ledger.terms.parent) by_parent_.erase({*ledger.terms.parent, &ledger});
}

const Ledgers::Index& Ledgers::all() const {
  for (Ledger* ledger : recent_) {
    by_context_.emplace(ledger->context(), ledger);
    if (ledger->terms.parent) by_parent_.emplace(*ledger->terms.parent, ledger);
  }
  recent_.clear();
  return by_context_;
}

const Ledger* Ledgers::find(Context context) const {
  const auto found = all().lower_bound({context, nullptr});
  return found != by_context_.end() && found->first == context ? found->second : nullptr;
}

std::vector<const Ledger*> Ledgers::dependants_of(Context context) const {
  all();
  std::vector<const Ledger*> dependants;
  for (auto each = by_parent_.lower_bound({context, nullptr});
       each != by_parent_.end() && each->first == context; ++each)
    dependants.push_back(each->second);
  return dependants;
}

bool Ledgers::was_recently_removed(Context context) const {
  return std::ranges::find(removed_, context) != removed_.end();
}

}  // namespace troupe
