#include "runtime/thread_safe_state.h"

namespace troupe {
namespace {

// Never destroyed, so that it serves exit handlers.
ThreadSafeState& only_thread_safe_state() {
  static auto* const state = new ThreadSafeState;
  return *state;
}

}  // namespace

ThreadSafeState::Access::Access() : state_(only_thread_safe_state()), held_(state_.mutex_) {}

}  // namespace troupe
