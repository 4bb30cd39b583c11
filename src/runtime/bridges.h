// How bridge worlds end. A process leaves one once the program has no communicator, window or file
// in it, and waits for no other member, so a child can exit while its parents go on. The others see
// a departure, which fails only what could no longer succeed.
#pragma once

#include <functional>
#include <map>

#include "engine/engine.h"

namespace troupe {

class Process;

class Bridges final : ProgressSource {
 public:
  Bridges(Process& process, Engine& engine);

  bool empty() const { return origins_.empty(); }
  // `local` is the world of this process's group.
  void add(const World& bridge, const World& local);

  // For a call that has freed an object. A world that is still sending is left at a later tick.
  void leave_unused();
  // For MPI_Finalize. Waits only for what this process is sending.
  void leave_all();
  // For a world that is closing: those that were formed from it fail.
  void close_formed_from(const World& origin, const Failure& why);

  // Waits for the sends on that communicator, or with no context for all those in the world.
  void await_sends(const World& world, std::optional<Context> context = {});

 private:
  std::vector<SendRequest*> sends_in(const World& world, std::optional<Context> context = {}) const;
  bool leave_flushed();
  void leave(World& world, std::string_view deed);

  bool poll() override { return std::exchange(is_look_due_, false) && leave_flushed(); }
  void tick(Time now) override;
  bool is_idle() const override { return true; }

  Process& process_;
  Engine& engine_;
  // By bridge: the world, itself no bridge, from which it came in the first place.
  std::map<WorldNumber, WorldNumber> origins_;
  bool is_look_due_ = false;
};

}  // namespace troupe
