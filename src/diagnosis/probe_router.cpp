#include "diagnosis/probe_router.h"

namespace troupe {
namespace {

std::shared_ptr<Member> with_its_world(Member& member) {
  return {member.world->shared_from_this(), &member};
}

bool can_answer(const Member* member) {
  return member != nullptr && !member->is_cut_off && !member->world->failure;
}

}  // namespace

ProbeRouter::ProbeRouter(Engine& engine) : engine_(engine) {
  engine.messaging.control.subscribe<ProbeMessage>([this](Member& sender, ProbeMessage& message) {
    inbox_.push_back({with_its_world(sender), std::move(message)});
    engine_.progress.request_poll();
    return true;
  });
}

std::shared_ptr<Member> ProbeRouter::find(MemberName name) const {
  for (const std::shared_ptr<World>& world : engine_.worlds.all_open()) {
    if (world->options.is_partial || world->options.name() != name.world) continue;
    if (Member* member = world->find_rank(name.rank)) return with_its_world(*member);
  }
  return nullptr;
}

std::shared_ptr<Member> ProbeRouter::send_on(ProbeMessage message) {
  std::shared_ptr<Member> next = find(message.path.front());
  message.path.erase(message.path.begin());
  if (can_answer(next.get())) engine_.messaging.control.send(*next, message);
  return next;
}

std::uint64_t ProbeRouter::ask_for(std::shared_ptr<Member> asker, ProbeMessage question) {
  const std::uint64_t number = ++question_count_;
  const std::uint64_t askers_number = std::exchange(question.number, number);
  unanswered_[number] = {send_on(std::move(question)), std::move(asker), askers_number};
  return number;
}

std::uint64_t ProbeRouter::ask(ProbeMessage::Path path, const RankSet& counted) {
  return ask_for(nullptr, {.path = std::move(path), .counted = counted});
}

void ProbeRouter::forget_questions() {
  std::erase_if(unanswered_, [](const auto& each) { return !each.second.asker; });
}

void ProbeRouter::reply(const Received& question, ProbeAnswer answer) {
  engine_.messaging.control.send(*question.sender, ProbeMessage{.action = ProbeMessage::reply,
                                                                .number = question.message.number,
                                                                .answer = std::move(answer)});
}

void ProbeRouter::send_verdict(ProbeMessage::Path path, std::uint64_t episode,
                               const std::string& report) {
  send_on({.action = ProbeMessage::verdict,
           .number = episode,
           .path = std::move(path),
           .report = report});
}

std::vector<ProbeRouter::Received> ProbeRouter::take_messages() {
  std::vector<Received> own;
  for (Received& received : std::exchange(inbox_, {})) {
    ProbeMessage& message = received.message;
    if (message.action == ProbeMessage::reply) {
      const auto found = unanswered_.find(message.number);
      if (found == unanswered_.end() || found->second.asked != received.sender) continue;
      const Question question = std::move(unanswered_.extract(found).mapped());
      if (question.asker) {
        reply({question.asker, {.number = question.askers_number}}, std::move(message.answer));
      } else {
        own.push_back(std::move(received));
      }
    } else if (message.path.empty()) {
      own.push_back(std::move(received));
    } else if (message.action == ProbeMessage::question) {
      ask_for(std::move(received.sender), std::move(message));
    } else {
      send_on(std::move(message));
    }
  }
  return own;
}

void ProbeRouter::tick() {
  for (const auto& [number, question] : unanswered_) {
    if (can_answer(question.asked.get())) continue;
    inbox_.push_back({question.asked, {.action = ProbeMessage::reply, .number = number}});
    engine_.progress.request_poll();
  }
}

}  // namespace troupe
