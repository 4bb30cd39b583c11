#include "engine/auditor.h"

#include <fmt/format.h>

#include "base/archive.h"
#include "engine/engine.h"

namespace troupe {
namespace {

// The other side may have returned from its call, and not be back for hours.
constexpr std::chrono::seconds time_to_dispute{1};

// In the envelope's source, it marks the letters of the skip checker.
constexpr std::int32_t for_skip_checker = 1;

// For each peer and communicator. Later calls get their turn as the earlier ones are agreed.
constexpr int most_open_questions = 64;

struct Side {
  PeerId peer;
  Account account;
};

// What `one` passed that `other` did not.
std::string difference(const Account& one, const Account& other) {
  std::vector<std::string> words;
  for (const auto field : {&Account::data, &Account::operation, &Account::root}) {
    if (one.*field != other.*field && !(one.*field).empty()) words.push_back(one.*field);
  }
  return words.empty() ? "other arguments" : fmt::format("{}", fmt::join(words, " and "));
}

std::string describe_mismatch(const Ledger& ledger, std::int32_t tag, Side first, Side second) {
  if (!second.account.exception.empty()) std::swap(first, second);
  if (!first.account.exception.empty()) {
    return fmt::format("{}: {} took no part, because its call raised {}",
                       ledger.title_of_call(second.account.call, tag), ledger.title_of(first.peer),
                       first.account.exception);
  }
  if (first.peer < second.peer) std::swap(first, second);
  const bool is_one_call = first.account.call == second.account.call;
  const auto deed = [&](const Account& own, const Account& other) {
    return is_one_call ? "passed " + difference(own, other) : "called " + own.call;
  };
  return fmt::format(
      "{}: {} {} but {} {}; every rank must make the same call, with arguments that agree",
      ledger.title_of_call(is_one_call ? first.account.call : "mismatch", tag),
      ledger.title_of(first.peer), deed(first.account, second.account),
      ledger.title_of(second.peer), deed(second.account, first.account));
}

}  // namespace

// A question about a call, or its answer.
struct Auditor::Letter {
  bool is_answer = false;
  Signature signature = 0;  // Zero if the peer has no record of the call.
  Account account;

  auto fields() { return std::tie(is_answer, signature, account); }
};

Auditor::Auditor(Engine& engine)
    : skips(engine,
            [&engine](PeerId peer, Context context, std::string letter) {
              engine.notify(peer, Engine::audit_kind, {context, for_skip_checker},
                            std::move(letter));
            }),
      engine_(engine) {}

void Auditor::send(const Wait& wait, const Letter& letter) {
  const auto& [peer, context, tag] = wait;
  engine_.notify(peer, Engine::audit_kind, {.context = context, .tag = tag}, to_bytes(letter));
}

void Auditor::dispute(PeerId peer, const Header& header) {
  const Wait wait{peer, family_of(header.envelope.context), header.envelope.tag};
  if (disputes_.try_emplace(wait, Dispute{header, Clock::now()}).second) send(wait, {});
}

void Auditor::audit_held_messages() {
  std::vector<std::pair<PeerId, Header>> strays;  // Disputing one may let another go.
  for (const Message* message : engine_.matcher_.held_messages()) {
    const Header& header = message->header;
    if (call_in(header.signature) == 0) continue;
    const Ledger* ledger = engine_.ledger_of(header.envelope.context);
    const Ledger::Entry* own = ledger == nullptr ? nullptr : ledger->find(header.envelope.tag);
    if (own != nullptr ? are_at_odds(own->signature, header.signature, header.bytes)
                       : ledger != nullptr && ledger->has_ended(header.envelope.tag))
      strays.emplace_back(message->peer, header);
  }
  for (const auto& [peer, header] : strays) dispute(peer, header);
}

const Ledger::Entry* Auditor::own_entry(Context context, std::int32_t tag) const {
  const Ledger* ledger = engine_.ledger_of(context);
  return ledger == nullptr ? nullptr : ledger->find(tag);
}

std::set<Auditor::Wait> Auditor::list_waits() const {
  std::set<Wait> waits;
  for (const Need& need : engine_.pending_needs()) {
    if (call_in(need.request->signature) != 0)
      waits.insert({need.peer, family_of(need.context), need.tag});
  }
  return waits;
}

std::set<PeerId> Auditor::awaited_in(Context context) const {
  std::set<PeerId> peers;
  for (const Wait& wait : list_waits()) {
    if (wait.context == context) peers.insert(wait.peer);
  }
  return peers;
}

void Auditor::make_round(Clock::time_point now) {
  skips.make_round(now);
  audit_held_messages();
  std::map<Wait, Stage> waits;
  std::map<std::pair<PeerId, Context>, int> open_counts;
  for (const Wait& wait : list_waits()) {
    const auto known = waits_.find(wait);
    const bool is_agreed = known != waits_.end() && known->second == Stage::agreed;
    if (!is_agreed && ++open_counts[{wait.peer, wait.context}] > most_open_questions) continue;
    Stage& stage = waits[wait] = known == waits_.end() ? Stage::fresh : known->second;
    if (stage == Stage::due) send(wait, {});
    if (stage < Stage::asked) stage = stage == Stage::fresh ? Stage::due : Stage::asked;
  }
  waits_ = std::move(waits);
  needs_round_ = !waits_.empty() || !engine_.watches_.empty();

  for (const auto& [wait, dispute] : std::map(disputes_)) {
    // A member that has refused its arguments has a thread that will say why.
    if (now - dispute.since > time_to_dispute && dispute.evidence.signature != refusal_signature)
      convict(wait, guess_from(wait, dispute.evidence));
  }
}

bool Auditor::hear(PeerId peer, const Envelope& call, std::string_view payload) {
  if (call.source == for_skip_checker) return skips.hear(peer, call.context, payload);
  const Wait wait{peer, call.context, call.tag};
  const std::optional<Letter> letter = from_bytes<Letter>(payload);
  if (!letter) return false;
  const Ledger::Entry* own = own_entry(call.context, call.tag);
  if (!letter->is_answer) {
    send(wait, own != nullptr ? Letter{true, own->signature, own->account()} : Letter{true});
  } else if (const auto disputed = disputes_.find(wait); disputed != disputes_.end()) {
    const Header& evidence = disputed->second.evidence;
    // This may answer an older question, from before the peer had made the call.
    if (letter->signature == evidence.signature) convict(wait, letter->account);
  } else if (own != nullptr && letter->signature != 0 &&
             call_in(letter->signature) != call_in(own->signature)) {
    convict(wait, letter->account);
  } else if (const auto asked = waits_.find(wait); asked != waits_.end()) {
    asked->second = letter->signature != 0 ? Stage::agreed : Stage::fresh;
  }
  return true;
}

// What one message says of a call whose maker does not answer.
Account Auditor::guess_from(const Wait& wait, const Header& evidence) const {
  const Ledger::Entry* own = own_entry(wait.context, wait.tag);
  const std::string data = describe_data(evidence.bytes, type_in(evidence.signature));
  if (own != nullptr && own->data.empty()) {
    const std::uint64_t own_sum = call_in(own->signature) + (own->bytes ? evidence.bytes : 0);
    const std::uint64_t their_sum = call_in(evidence.signature) + own->bytes.value_or(0);
    Account account = own->account();
    account.data = data;
    if (own_sum % signature_modulus == their_sum % signature_modulus) return account;
  }
  return {"something else, and has left MPI without saying what"};
}

void Auditor::convict(const Wait& wait, const Account& theirs) {
  const auto [peer, context, tag] = wait;
  disputes_.erase(wait);
  const Ledger* ledger = engine_.ledger_of(context);
  if (ledger == nullptr) return;
  const Ledger::Entry* own = ledger->find(tag);
  const Side ours{
      engine_.self_in(world_of(peer)),
      own != nullptr ? own->account() : Account{"something else, too long ago to say what"}};
  latest_finding = describe_mismatch(*ledger, tag, ours, {peer, theirs});
  engine_.revoke(ledger->members(), context, {ErrorClass::not_same, latest_finding});
}

}  // namespace troupe
