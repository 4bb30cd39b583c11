#pragma once

#include "runtime/user_request.h"
#include "window/window.h"

namespace troupe {

struct UserWindow final : Subject, window::Window {
  static constexpr Kind own_kind = Kind::window;

  UserWindow(UserCommunicator& parent, const Plan& plan, ErrorHandler& error_handler)
      : Subject(own_kind, error_handler),
        Window(parent, plan, parent.terms_for_shared_object("a window")),
        session(parent.session),
        bytes(static_cast<std::int64_t>(plan.bytes)),
        unit(static_cast<int>(plan.unit)) {}

  const Communicator* fellows() const override { return &members(); }

  std::string name;
  Attributes attributes;
  Reference<Session> session;
  // The program gets pointers to these.
  std::int64_t bytes;
  int unit;
};

class UserAccess final : public UserRequest {
 public:
  UserAccess(UserWindow& window, window::Errands::Errand errand)
      : window_(window), errand_(std::move(errand)) {}

  Subject* subject() const override { return window_.get(); }
  bool is_done() const override { return !errand_ || errand_->is_done(); }
  void list_needs(Needs& needs) override {
    if (!is_done()) needs.push_back(window_->members().need_of(Need::Kind::window));
  }
  Outcome outcome() override { return {.failure = errand_ ? errand_->failure() : nullptr}; }

 private:
  Reference<UserWindow> window_;
  window::Errands::Errand errand_;
};

}  // namespace troupe
