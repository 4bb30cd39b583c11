// The engine's handling of faults: what a lost member or a failed world does to communicators,
// requests and messages.
//
// When a member is lost, every request with it fails, and so do the communicators that their
// records say. A communicator also fails when a member revokes it, and a whole world when this
// process can no longer take part. Its receives then fail, and whatever arrives for it is dropped,
// which lets its sends finish.
#pragma once

#include <functional>
#include <vector>

#include "engine/communicator_record.h"
#include "engine/revocations.h"

namespace troupe {

class FailureDetector;

class Faults final : ProgressSource {
 public:
  explicit Faults(Engine& engine);

  // The one way in for whatever has found a failure: the failure detector, a transport, another
  // member or the program. It tells the other members. A failure that names another rank as lost
  // does not fail the whole world, and of those that do the first is kept.
  void report(World& world, const Failure& failure);
  // The same from within a transport's callback, where the engine cannot act yet.
  void report_later(const World& world, Failure failure);
  // As Transport::Listener has them.
  void on_unreachable(PeerId peer, std::string reason);
  void on_exhausted(std::optional<PeerId> peer, std::string_view reason);
  // For Worlds.
  void close(World& world, const Failure& why);

  // Why a request with that member, in that context, has failed.
  const Failure& error_of(const Member& member, Context context) const;
  // Zero until a member is lost. It then changes with each loss, and each request that fails.
  std::uint64_t failure_epoch() const { return failure_epoch_; }
  void note_failed_request() { failure_epoch_ += failure_epoch_ > 0 ? 1 : 0; }

  // For a CommunicatorRecord.
  void add(CommunicatorRecord& record);
  void remove(CommunicatorRecord& record);
  const CommunicatorRecord* record_of(Context context) const {
    return records.find(family_of(context));
  }

  // Whether that member's loss means that a receive from it, which has no message, fails.
  bool fails_receives(const Member& source, Context context) const;
  // For a call that cannot end without that member; see deferred_losses.cpp.
  void apply_deferred_loss(const Member& member, Context context, bool has_any_source = false);

  FailureDetector* detector = nullptr;  // Null while there is no world, and in some tests.
  // Called when a world fails, or loses a member. It must not throw.
  std::function<void(World& world, const Failure& failure)> on_failure;
  // Called when a member is lost, before that fails any communicator or receive.
  std::function<void(const Member& member)> on_loss;
  CommunicatorRecords records;
  Revocations revocations;

 private:
  struct WorldFailure {
    static constexpr ControlKind kind = ControlKind::failure;
    Failure failure;
    auto fields() { return std::tie(failure); }
  };

  // A broken connection, whose cause the failure detector may yet tell.
  struct Suspicion {
    PeerId peer;
    std::string reason;
    Time due;
  };

  bool poll() override;
  bool poll_rarely(Time now) override;
  void tick(Time now) override;
  Sleep prepare_to_sleep() override;
  void stop_sleeping(bool is_readable) override;
  int descriptor() const override;
  bool is_idle() const override;
  void on_breakdown(const Error& cause) noexcept override;

  void poll_detector();
  bool confirm(const Suspicion& suspicion, Time now);
  void lose(Member& member, const Failure& failure);
  void apply_loss(CommunicatorRecord& record, const Member& member);
  void apply_deferred_loss_to_pending(const Member& member, bool has_cut_off_transfer);
  void cut_off_all(World& world, bool is_graceful);

  Engine& engine_;
  std::vector<std::pair<WorldNumber, Failure>> pending_;  // Reported, and not acted on yet.
  std::vector<Suspicion> suspicions_;
  std::uint64_t failure_epoch_ = 0;
  Time next_detector_poll_;
};

}  // namespace troupe
