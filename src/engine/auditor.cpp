#include "engine/auditor.h"

#include <algorithm>
#include <ranges>

#include "base/archive.h"
#include "engine/engine.h"

namespace troupe {
namespace {

constexpr std::chrono::milliseconds round_interval{200};
constexpr std::size_t most_entries = 1024;

// Tags have 31 bits, and wrap.
bool is_before(std::int32_t tag, std::int32_t other) {
  return static_cast<std::int32_t>(static_cast<std::uint32_t>(tag - other) << 1) < 0;
}

}  // namespace

// A question about a call, or its answer.
struct Auditor::Letter {
  bool is_disputed = false;  // The signatures are known to differ.
  bool is_answer = false;
  std::uint32_t signature = 0;  // Zero if the peer has no record of the call.
  std::string description;

  auto fields() { return std::tie(is_disputed, is_answer, signature, description); }
};

void Auditor::send(const Wait& wait, const Letter& letter) {
  const auto& [peer, context, tag] = wait;
  engine_.notify(peer, Engine::audit_kind, {.context = context, .tag = tag}, to_bytes(letter));
}

void Auditor::dispute(PeerId peer, const Envelope& envelope) {
  send({peer, family_of(envelope.context), envelope.tag}, {.is_disputed = true});
}

std::set<Auditor::Wait> Auditor::list_waits() const {
  std::set<Wait> waits;
  const auto note = [&](const Request& request, const Envelope& envelope) {
    waits.emplace(request.peer, family_of(envelope.context), envelope.tag);
  };
  for (const ReceiveRequest* receive : engine_.matcher_.posted_receives()) {
    if (receive->signature != 0) note(*receive, receive->link.key);
  }
  for (const Request* request : engine_.requests_underway()) {
    if (request->signature != 0)  // Then it is a send.
      note(*request, static_cast<const SendRequest*>(request)->header.envelope);
  }
  return waits;
}

std::set<PeerId> Auditor::awaited_in(Context context) const {
  std::set<PeerId> peers;
  for (const Wait& wait : list_waits()) {
    if (std::get<1>(wait) == context) peers.insert(std::get<0>(wait));
  }
  return peers;
}

void Auditor::make_round(Clock::time_point now) {
  std::set<Wait> waits = list_waits();
  // A call that has only just begun may not be waiting yet, so it gets a second look.
  const bool is_idle = waits.empty() && next_round_ != Clock::time_point();
  next_round_ = is_idle && engine_.watches_.empty() ? Engine::never : now + round_interval;
  std::erase_if(unanswered_, [&](const Wait& wait) { return !waits.contains(wait); });
  for (const Wait& wait : waits) {
    if (last_waits_.contains(wait) && unanswered_.insert(wait).second) send(wait, {});
  }
  last_waits_ = std::move(waits);
}

void Auditor::hear(PeerId peer, const Envelope& call, std::string_view payload) {
  const Wait wait{peer, call.context, call.tag};
  const Letter letter = from_bytes<Letter>(payload).value();
  const auto found = ledgers_.find(call.context);
  const Ledger* ledger = found == ledgers_.end() ? nullptr : found->second;
  const Ledger::Entry* own = ledger == nullptr ? nullptr : ledger->find(call.tag);
  const std::string own_words = own != nullptr ? own->description : "something else";
  if (!letter.is_answer)
    return send(wait, {letter.is_disputed, true, own != nullptr ? own->signature : 0, own_words});

  unanswered_.erase(wait);
  const bool differs =
      own != nullptr && letter.signature != 0 && letter.signature != own->signature;
  if (ledger == nullptr || !(differs || letter.is_disputed)) return;
  const std::vector<PeerId>& members = ledger->group_->peers();
  using Side = std::pair<std::ptrdiff_t, std::string>;
  const auto [first, second] =
      std::minmax({Side(ledger->group_->own_rank(), own_words),
                   Side(std::ranges::find(members, peer) - members.begin(), letter.description)});
  engine_.revoke(members, call.context,
                 {ErrorClass::not_same,
                  fmt::format("in collective {} on {}, rank {} called {} but rank {} called {}; "
                              "every rank must make the same call, with the same arguments",
                              call.tag / 2 + 1, ledger->name_, first.first, first.second,
                              second.first, second.second)});
}

Ledger::Ledger(Auditor& auditor, std::shared_ptr<const Group> group, Context context,
               std::string name)
    : auditor_(auditor), group_(std::move(group)), context_(context), name_(std::move(name)) {
  auditor_.ledgers_[context_] = this;
}

void Ledger::add(Entry entry) {
  if (entries_.size() == most_entries) entries_.pop_front();
  entries_.push_back(std::move(entry));
}

const Ledger::Entry* Ledger::find(std::int32_t tag) const {
  if (is_before(last_tag_, tag)) return nullptr;
  const auto found = std::find_if(entries_.rbegin(), entries_.rend(), [&](const Entry& entry) {
    return !is_before(tag, entry.first_tag);
  });
  return found == entries_.rend() ? nullptr : &*found;
}

}  // namespace troupe
