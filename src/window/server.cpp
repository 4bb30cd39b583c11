#include "window/server.h"

#include <cstring>

#include "base/error.h"

namespace troupe::window {

void Server::stop() {
  should_stop_ = true;
  if (listening_ != nullptr) wire_.members().engine().messaging.cancel(*listening_);
}

Task Server::serve() {
  const Scratch message(pool(), Command::most_bytes);
  try {
    while (!should_stop_) {
      RequestSet arrival(wire_);
      arrival.receive(any, command_tag, message.bytes());
      listening_ = &arrival.received;
      co_await arrival;
      listening_ = nullptr;
      if (should_stop_) break;

      const int origin = arrival.received.matched.source;
      Command command;
      std::memcpy(&command, message.bytes().data(), sizeof command);
      if (command.kind == Command::Kind::access) {
        co_await carry_out(origin, command, message.bytes().subspan(sizeof command));
      } else if (command.kind == Command::Kind::lock) {
        lock_requests_.emplace_back(origin, command.lock);
        if (granting_.is_done()) granting_ = grant_locks();
      } else {
        if (command.kind == Command::Kind::unlock) locks_.unlock(wire_, command.lock);
        co_await confirm(origin);
      }
    }
  } catch (...) {
    listening_ = nullptr;
    const Error error = as_error(std::current_exception());
    const Communicator& members = wire_.members();
    members.revoke({error.error_class(), fmt::format("rank {} cannot serve the window: {}",
                                                     members.rank(), error.what())});
  }
}

Task Server::carry_out(int origin, Command command, std::span<const std::byte> rest) {
  const Action& action = command.action;
  std::vector<DescribedPiece> pieces(command.description_bytes / sizeof(DescribedPiece));
  const Buffer description(pieces.data(), command.description_bytes);
  if (!command.has_separate_payload()) {
    description.write(0, rest.first(description.size()));
  } else if (!description.empty()) {
    co_await receive(wire_, origin, payload_tag, description);
  }
  const DescribedView target(command.target, std::exchange(pieces, {}));
  const bool awaits_operand = command.has_separate_payload() && command.operand_bytes > 0;
  if (const std::optional<Bounds> unattached = regions_.find_unattached(target.at(nullptr))) {
    if (awaits_operand) co_await receive(wire_, origin, payload_tag);
    if (action.fetches) {
      co_await send(wire_, origin, reply_tag);
    } else {
      refused_.emplace(origin, *unattached);
    }
    co_return;
  }

  Access access{action, target.at(base_)};
  if (!action.is_atomic && action.fetches) {
    co_await send(wire_, origin, reply_tag, access.target);
  } else if (!action.is_atomic && awaits_operand) {
    co_await receive(wire_, origin, payload_tag, access.target);
  } else {
    const Scratch operand(pool(), awaits_operand ? command.operand_bytes : 0);
    const Scratch result(pool(), action.fetches ? access.target.size() : 0);
    if (awaits_operand) co_await receive(wire_, origin, payload_tag, operand.bytes());
    access.operand = command.has_separate_payload()
                         ? operand.bytes()
                         : rest.subspan(command.description_bytes, command.operand_bytes);
    access.result = result.bytes();
    apply(access, locks_, wire_.members());
    if (action.fetches) co_await send(wire_, origin, reply_tag, access.result);
  }
}

Task Server::confirm(int origin) {
  Confirmation confirmation;
  if (const auto unattached = refused_.extract(origin))
    confirmation.unattached = unattached.mapped();
  co_await send(wire_, origin, reply_tag, Buffer(&confirmation, sizeof confirmation));
}

// A task apart from `serve`, which must stay free to handle the current holder's unlock.
Task Server::grant_locks() {
  for (; !lock_requests_.empty(); lock_requests_.pop_front()) {
    co_await locks_.lock(wire_, lock_requests_.front().second, locks_.server_entry(),
                         server_wake_tag);
    wire_.signal(lock_requests_.front().first, grant_tag);
  }
}

}  // namespace troupe::window
