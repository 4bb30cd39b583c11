// Carries the deadlock detector's messages. Those for a world that this process is not in are
// forwarded by members that are in two worlds, and answers come back the same way.
#pragma once

#include "diagnosis/probe_answer.h"

namespace troupe {

struct ProbeMessage {
  static constexpr ControlKind kind = ControlKind::deadlock;
  enum Action : std::uint8_t { question, reply, verdict };
  friend constexpr Action last_of(Action /*any*/) { return verdict; }
  // The members that a message goes to in turn. Each is in a world of the process before it.
  using Path = std::vector<MemberName>;

  Action action = question;
  std::uint64_t number = 0;  // Of the question; in a verdict, the episode.
  Path path;                 // What is left of it.
  RankSet counted;
  ProbeAnswer answer;
  std::string report;

  auto fields() { return std::tie(action, number, path, counted, answer, report); }
};

class ProbeRouter {
 public:
  struct Received {
    std::shared_ptr<Member> sender;  // It keeps its world, which may have been closed.
    ProbeMessage message;
  };

  explicit ProbeRouter(Engine& engine);

  // Returns the number that the reply will have. If a member on the path is lost, the reply is that
  // of a process that is moving.
  std::uint64_t ask(ProbeMessage::Path path, const RankSet& counted);
  // No reply will be given for this process's earlier questions.
  void forget_questions();
  void reply(const Received& question, ProbeAnswer answer);
  void send_verdict(ProbeMessage::Path path, std::uint64_t episode, const std::string& report);

  bool has_messages() const { return !inbox_.empty(); }
  // Forwards those that are for others, and returns the rest.
  std::vector<Received> take_messages();
  // Replies in place of the members that have been lost.
  void tick();

 private:
  struct Question {
    std::shared_ptr<Member> asked;  // Null if there is no such member.
    std::shared_ptr<Member> asker;  // Null if the question is this process's own.
    std::uint64_t askers_number = 0;
  };

  std::shared_ptr<Member> find(MemberName name) const;
  // Sends it to the first member of its path, and returns that.
  std::shared_ptr<Member> send_on(ProbeMessage message);
  std::uint64_t ask_for(std::shared_ptr<Member> asker, ProbeMessage question);

  Engine& engine_;
  std::vector<Received> inbox_;
  std::map<std::uint64_t, Question> unanswered_;  // By number.
  std::uint64_t question_count_ = 0;
};

}  // namespace troupe
