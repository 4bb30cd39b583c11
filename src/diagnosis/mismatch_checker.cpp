#include "diagnosis/mismatch_checker.h"

#include <fmt/format.h>

namespace troupe {
namespace {

// The other side may have returned from its call, and not be back for hours.
constexpr std::chrono::seconds time_to_dispute{1};

// For each peer and communicator. Later calls get their turn as the earlier ones are agreed.
constexpr int most_open_questions = 64;

struct Side {
  const Member* member;
  CallArguments arguments;
};

// What `one` passed that `other` did not.
std::string difference(const CallArguments& one, const CallArguments& other) {
  std::vector<std::string> words;
  for (const auto field : {&CallArguments::data, &CallArguments::operation, &CallArguments::root}) {
    if (one.*field != other.*field && !(one.*field).empty()) words.push_back(one.*field);
  }
  return words.empty() ? "other arguments" : fmt::format("{}", fmt::join(words, " and "));
}

std::string describe_mismatch(const CommunicatorRecord& record, std::int32_t tag, Side first,
                              Side second) {
  if (!second.arguments.exception.empty()) std::swap(first, second);
  if (!first.arguments.exception.empty()) {
    return fmt::format("{}: {} took no part, because its call raised {}",
                       record.title_of_call(second.arguments.call, tag),
                       record.title_of(*first.member), first.arguments.exception);
  }
  if (first.member->rank < second.member->rank) std::swap(first, second);
  if (!first.arguments.setting.empty() && !second.arguments.setting.empty() &&
      first.arguments.setting != second.arguments.setting) {
    return fmt::format("{}: {} has {} but {} has {}; give every rank the same setting",
                       record.title_of_call(first.arguments.call, tag),
                       record.title_of(*first.member), first.arguments.setting,
                       record.title_of(*second.member), second.arguments.setting);
  }
  const bool is_one_call = first.arguments.call == second.arguments.call;
  const auto deed = [&](const CallArguments& own, const CallArguments& other) {
    return is_one_call ? "passed " + difference(own, other) : "called " + own.call;
  };
  return fmt::format(
      "{}: {} {} but {} {}; every rank must make the same call, with arguments that agree",
      record.title_of_call(is_one_call ? first.arguments.call : "mismatch", tag),
      record.title_of(*first.member), deed(first.arguments, second.arguments),
      record.title_of(*second.member), deed(second.arguments, first.arguments));
}

}  // namespace

MismatchChecker::MismatchChecker(Engine& engine) : engine_(engine) {
  engine.messaging.on_mismatch = [this](Member& sender, const Header& header) {
    dispute(Call::of(sender, header.envelope.context, header.envelope.tag), header);
    if (sender.loss != nullptr) settle_disputes_with(sender);
  };
  engine.faults.on_loss = [this](const Member& member) { settle_disputes_with(member); };
  engine.messaging.control.subscribe<Query>([this](Member& member, const Query& query) {
    hear(member, query);
    return true;
  });
}

void MismatchChecker::ask(const Call& call) {
  if (const World* world = engine_.worlds.find(call.world))
    engine_.messaging.control.send(world->member(call.peer), Query{call.context, call.tag});
}

void MismatchChecker::dispute(const Call& call, const Header& evidence) {
  if (disputes_.try_emplace(call, Dispute{evidence, engine_.progress.now()}).second) ask(call);
}

// A member leaves a bridge world without waiting for the others, and will then never answer. Its
// departure is about to fail the disputed calls, and would hide their real mistake.
void MismatchChecker::settle_disputes_with(const Member& member) {
  if (!member.world->options.is_bridge || !member.loss->is_departure()) return;
  for (const auto& [call, dispute] : std::map(disputes_)) {
    if (call.world == member.own_world && call.peer == member.peer &&
        dispute.evidence.signature != refusal_signature)
      report(call, guess_from(call, dispute.evidence));
  }
}

void MismatchChecker::check_unexpected(const Snapshot& snapshot) {
  std::vector<std::pair<Call, Header>> strays;  // Disputing one may let another go.
  for (const Message* message : snapshot.unexpected) {
    const Header& header = message->header;
    const auto [context, source, tag] = header.envelope;
    const CommunicatorRecord* record =
        call_in(header.signature) != 0 ? engine_.faults.record_of(context) : nullptr;
    if (record == nullptr) continue;
    const CollectiveHistory::Entry* own = record->history.find(tag);
    if (own != nullptr ? are_at_odds(own->signature, header.signature, header.bytes)
                       : record->history.has_ended(tag))
      strays.emplace_back(Call::of(*message->member, context, tag), header);
  }
  for (const auto& [call, header] : strays) dispute(call, header);
}

const CollectiveHistory::Entry* MismatchChecker::own_entry(Context context,
                                                           std::int32_t tag) const {
  const CommunicatorRecord* record = engine_.faults.record_of(context);
  return record == nullptr ? nullptr : record->history.find(tag);
}

std::set<MismatchChecker::Call> MismatchChecker::awaited_calls(const Snapshot& snapshot) {
  std::set<Call> calls;
  for (const Dependency& each : snapshot.pending) {
    if (call_in(each.request->signature) != 0)
      calls.insert(Call::of(*each.member, each.context, each.tag));
  }
  return calls;
}

std::set<PeerId> MismatchChecker::awaited_in(Context context) const {
  std::set<PeerId> peers;
  for (const Call& call : awaited_calls(Snapshot(engine_))) {
    if (call.context == context) peers.insert(call.peer);
  }
  return peers;
}

void MismatchChecker::tick(Time now) {
  using enum Question;
  const Snapshot snapshot(engine_);
  const std::set<Call> awaited = awaited_calls(snapshot);
  check_unexpected(snapshot);

  std::map<Call, Question> questions;
  std::map<std::pair<PeerId, Context>, int> open_counts;
  for (const Call& call : awaited) {
    const auto known = questions_.find(call);
    const bool is_agreed = known != questions_.end() && known->second == agreed;
    if (!is_agreed && ++open_counts[{call.peer, call.context}] > most_open_questions) continue;
    Question& question = questions[call] = known == questions_.end() ? fresh : known->second;
    if (question == due) ask(call);
    if (question < asked) question = question == fresh ? due : asked;
  }
  questions_ = std::move(questions);

  for (const auto& [call, dispute] : std::map(disputes_)) {
    const World* world = engine_.worlds.find(call.world);
    if (world == nullptr || engine_.faults.record_of(call.context) == nullptr) {
      disputes_.erase(call);
    } else if (dispute.evidence.signature == refusal_signature) {
      // A member that has refused its arguments has a thread that will say why, unless it is gone.
      if (world->failure_of(call.context) != nullptr) disputes_.erase(call);
    } else if (now - dispute.since > time_to_dispute) {
      report(call, guess_from(call, dispute.evidence));
    }
  }
}

void MismatchChecker::hear(Member& member, const Query& query) {
  const Call call = Call::of(member, query.context, query.tag);
  const CollectiveHistory::Entry* own = own_entry(call.context, call.tag);
  if (!query.is_answer) {
    Query answer{call.context, call.tag, true};
    if (own != nullptr) {
      answer.signature = own->signature;
      answer.arguments = own->arguments();
      answer.arguments.setting = engine_.forcing.text;
    }
    engine_.messaging.control.send(member, answer);
  } else if (const auto disputed = disputes_.find(call); disputed != disputes_.end()) {
    // This may answer an older question, from before the peer had made the call.
    if (query.signature == disputed->second.evidence.signature) report(call, query.arguments);
  } else if (own != nullptr && query.signature != 0 &&
             call_in(query.signature) != call_in(own->signature)) {
    report(call, query.arguments);
  } else if (const auto asked = questions_.find(call); asked != questions_.end()) {
    asked->second = query.signature != 0 ? Question::agreed : Question::fresh;
  }
}

// What one message says of a call whose maker does not answer.
CallArguments MismatchChecker::guess_from(const Call& call, const Header& evidence) const {
  const CollectiveHistory::Entry* own = own_entry(call.context, call.tag);
  const std::string data = describe_data(evidence.bytes, type_in(evidence.signature));
  if (own != nullptr && own->data.empty()) {
    const std::uint64_t own_sum = call_in(own->signature) + (own->bytes ? evidence.bytes : 0);
    const std::uint64_t their_sum = call_in(evidence.signature) + own->bytes.value_or(0);
    CallArguments arguments = own->arguments();
    arguments.data = data;
    if (own_sum % signature_modulus == their_sum % signature_modulus) return arguments;
  }
  return {"something else, and has left MPI without saying what"};
}

void MismatchChecker::report(const Call& call, const CallArguments& theirs) {
  disputes_.erase(call);
  const CommunicatorRecord* record = engine_.faults.record_of(call.context);
  World* world = engine_.worlds.find(call.world);
  if (record == nullptr || world != &record->world()) return;
  const CollectiveHistory::Entry* own = record->history.find(call.tag);
  Side ours{&world->self(), own != nullptr
                                ? own->arguments()
                                : CallArguments{"something else, too long ago to say what"}};
  ours.arguments.setting = engine_.forcing.text;
  latest_finding = describe_mismatch(*record, call.tag, ours, {&world->member(call.peer), theirs});
  engine_.faults.revocations.revoke(*world, record->members(), call.context,
                                    {ErrorClass::not_same, latest_finding});
}

}  // namespace troupe
