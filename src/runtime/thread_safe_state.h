// The state that is not under the engine's lock.
#pragma once

#include <mutex>

#include "runtime/error_log.h"
#include "runtime/handle_table.h"

namespace troupe {

// The standard lets any thread use info objects, error handlers and error codes at any time, even
// while another is in an engine that takes no lock. So they are kept apart, under a lock of their
// own. A thread that needs both locks takes the engine's first.
struct ThreadSafeState {
  // Holds the lock while it lasts.
  class Access {
   public:
    Access();
    ThreadSafeState* operator->() const { return &state_; }

   private:
    ThreadSafeState& state_;
    std::lock_guard<std::recursive_mutex> held_;
  };

  ThreadSafeHandleTable handles;
  ErrorLog errors;
  AddedErrors added_errors;

 private:
  std::recursive_mutex mutex_;
};

}  // namespace troupe
