// What a process keeps for spawning and connecting: its launcher, parents, ports and names.
#pragma once

#include <map>
#include <memory>

#include "runtime/dynamic/launcher_client.h"
#include "runtime/dynamic/names.h"
#include "runtime/dynamic/parentage.h"
#include "runtime/dynamic/port.h"

namespace troupe {

class Process;

class JoinedJobs {
 public:
  JoinedJobs(Process& process, Engine& engine) : launcher(engine), process_(process) {}

  void use_launcher(Bootstrap& bootstrap, std::optional<Parentage> parentage) {
    launcher.use(bootstrap);
    parentage_ = std::move(parentage);
  }
  const std::optional<Parentage>& parentage() const { return parentage_; }
  ErrorHandler::Action initial_error_action() const {
    return parentage_.value_or(Parentage()).on_error;
  }
  int universe_size() const;

  // Collective over a spawned job. Does nothing in another, or a second time.
  void attach_to_parents();
  // Of the intercommunicator to the parents. Nothing once the program has freed it.
  std::optional<std::uint32_t> parent_handle() const;

  // After the program has freed a communicator, window or file.
  void note_release();
  // After MPI_Comm_disconnect, as well. Requests that are left over then no longer count.
  void note_disconnection();
  // For MPI_Finalize.
  void finish();

  LauncherClient launcher;
  PublishedNames names;
  std::map<std::string, std::shared_ptr<Port>, std::less<>> ports;  // By name.

 private:
  void detach_from_parents();

  Process& process_;
  std::optional<Parentage> parentage_;
  std::uint32_t parent_handle_ = 0;
  std::shared_ptr<World> parents_world_;  // Until the launcher is told that we have left it.
};

}  // namespace troupe
