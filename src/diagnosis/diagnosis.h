// Finding a program's mistakes. The hot path only writes: a collective's signature into its headers
// and its communicator's history, and a Waiter onto a list. At each tick of the engine these parts
// read them.
#pragma once

#include "diagnosis/deadlock_detector.h"
#include "diagnosis/exit_watcher.h"
#include "diagnosis/mismatch_checker.h"
#include "diagnosis/skip_checker.h"

namespace troupe {

class Diagnosis final : ProgressSource {
 public:
  explicit Diagnosis(Engine& engine)
      : mismatches(engine),
        skips(engine),
        waits(engine),
        exits(engine, waits),
        deadlocks(engine, waits, exits),
        engine_(engine) {
    engine.progress.add(*this, Progress::Polling::on_request);
  }
  Diagnosis(const Diagnosis&) = delete;
  Diagnosis& operator=(const Diagnosis&) = delete;
  ~Diagnosis() override { engine_.progress.remove(*this); }

  MismatchChecker mismatches;
  SkipChecker skips;
  WaitTracker waits;
  ExitWatcher exits;
  DeadlockDetector deadlocks;

 private:
  bool poll() override { return deadlocks.read_messages(); }

  void tick(Time now) override {
    skips.tick(now);
    mismatches.tick(now);
    const Duration waited = waits.tick(now);
    exits.tick(now, waited);
    deadlocks.tick(now, waited);
  }

  Sleep prepare_to_sleep() override {
    if (deadlocks.has_messages()) return Sleep::not_now;
    return mismatches.needs_tick() || skips.needs_tick() ? Sleep::until_tick : Sleep::until_woken;
  }

  bool is_idle() const override { return true; }

  Engine& engine_;
};

}  // namespace troupe
