// Finding deadlocks.
//
// A rank that has waited a while asks those that could release it what they wait for, and then
// those that could release them. It gives up at one that is moving, or at a lower rank, which will
// make the same inquiry. If all are blocked it asks the rest of the world too, for the report.
// Last, it asks the blocked ranks twice what they have sent each other and received. If the two
// rounds are alike and the sums equal, there was a moment when all were waiting with nothing in
// flight.
#pragma once

#include <functional>
#include <map>
#include <set>

#include "engine/witness.h"

namespace troupe {

class Detective {
 public:
  using Clock = Witness::Clock;

  explicit Detective(Engine& engine) : engine_(engine) {}

  void make_round(Clock::time_point now);
  // Returns false if it makes no sense.
  bool hear(PeerId peer, std::string_view payload);
  // Letters are acted on only outside the transports, where the engine's state is whole.
  bool read_letters();
  bool has_letters() const { return !letters_.empty(); }

  // For a process that is exiting with a failure, and stays only to let the others finish. It is
  // called once one of them cannot.
  std::function<void()> on_being_awaited;

 private:
  struct Letter {
    enum Kind : std::uint8_t { question, answer, exiting, awaiting, verdict };
    friend constexpr Kind last_of(Kind /*any*/) { return verdict; }
    Kind kind = question;
    std::uint64_t number = 0;  // Of the round of asking; in a verdict, the episode.
    RankSet counted;
    Testimony testimony;
    std::string report;

    auto fields() { return std::tie(kind, number, counted, testimony, report); }
  };
  enum class Stage : std::uint8_t { following, widening, counting, recounting };
  struct Inquiry {
    WorldId world;
    std::uint64_t episode;
    std::size_t loss_count;
    Stage stage = Stage::following;
    Testimony::State least = Testimony::stuck;  // That all suspects are.
    std::map<int, Testimony> suspects;
    std::set<int> unanswered;
    int rounds_left = 0;  // Of widening.
  };

  void send(PeerId peer, const Letter& letter);
  void watch_exits();
  void watch_polling(Clock::time_point now);
  void ask(Inquiry& inquiry, const std::set<int>& ranks, const RankSet& counted = {});
  // These return whether the inquiry goes on.
  bool take_answer(Inquiry& inquiry, int rank, Testimony testimony);
  bool advance(Inquiry& inquiry);
  bool follow(Inquiry& inquiry);
  bool narrow(Inquiry& inquiry);
  void conclude(const Inquiry& inquiry);
  void fail_waiters(WorldId world, const std::string& report);

  Engine& engine_;
  std::vector<std::pair<PeerId, Letter>> letters_;
  std::set<PeerId> exiting_;  // Those that have said so, and this process once it has.
  struct {
    Clock::time_point since;
    Clock::time_point latest;
    std::uint64_t message_count = 0;
  } polling_;
  std::optional<Inquiry> inquiry_;
  std::uint64_t asking_count_ = 0;
  std::uint64_t warned_episode_ = 0;
  Clock::time_point next_inquiry_;
};

}  // namespace troupe
