// The objects behind an MPI_Win, and behind the request of MPI_Rput and the like.
#pragma once

#include "runtime/user_request.h"
#include "window/window.h"

namespace troupe {

struct UserWindow final : Subject, window::Window {
  static constexpr Kind own_kind = Kind::window;

  UserWindow(UserCommunicator& parent, const Arguments& arguments, ErrorHandler& error_handler)
      : Subject(own_kind, error_handler),
        Window(parent, arguments, parent.options_for_shared_object("a window")),
        session(parent.session),
        bytes(static_cast<std::int64_t>(arguments.bytes)),
        unit(static_cast<int>(arguments.unit)) {}

  const Communicator* communicator() const override { return &members(); }

  World::Use use{members().world()};
  std::string name;
  Attributes attributes;
  Reference<Session> session;
  // The attributes MPI_WIN_SIZE and MPI_WIN_DISP_UNIT point to these.
  std::int64_t bytes;
  int unit;
};

class UserAccess final : public UserRequest {
 public:
  UserAccess(UserWindow& window, window::PendingOperations::Handle pending)
      : window_(window), pending_(std::move(pending)) {}

  Subject* subject() const override { return window_.get(); }
  bool is_done() const override { return !pending_ || pending_->is_done(); }
  void list_dependencies(Dependencies& dependencies) override {
    if (!is_done())
      dependencies.push_back(window_->members().dependency_on(Dependency::Kind::window));
  }
  Outcome outcome() override { return {.failure = pending_ ? pending_->failure() : nullptr}; }

 private:
  Reference<UserWindow> window_;
  window::PendingOperations::Handle pending_;
};

}  // namespace troupe
