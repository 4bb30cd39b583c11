#include "window/server.h"

#include <cstring>

#include "base/error.h"

namespace troupe::window {

void Server::stop() {
  should_stop_ = true;
  if (listening_ != nullptr) wire_.members().engine().cancel(*listening_);
}

Task Server::serve() {
  const Scratch room(pool(), Command::most_bytes);
  try {
    while (!should_stop_) {
      Flight arrival(wire_);
      arrival.receive(any, command_tag, room.bytes());
      listening_ = &arrival.received;
      co_await arrival;
      listening_ = nullptr;
      if (should_stop_) break;

      const int origin = arrival.received.matched.source;
      Command command;
      std::memcpy(&command, room.bytes().data(), sizeof command);
      if (command.kind == Command::Kind::access) {
        co_await carry_out(origin, command, room.bytes().subspan(sizeof command));
      } else if (command.kind == Command::Kind::lock) {
        applicants_.emplace_back(origin, command.lock);
        if (granting_.is_done()) granting_ = grant_locks();
      } else {
        if (command.kind == Command::Kind::unlock) guard_.unlock(wire_, command.lock);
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
  std::vector<Stretch> stretches(command.stretch_bytes / sizeof(Stretch));
  const Buffer description(stretches.data(), command.stretch_bytes);
  if (command.has_enclosures()) {
    co_await receive(wire_, origin, enclosure_tag, description);
  } else {
    description.write(0, rest.first(command.stretch_bytes));
  }
  const bool awaits_operand = command.has_enclosures() && command.operand_bytes > 0;
  if (const std::optional<Bounds> stray = regions_.find_stray(stretches)) {
    if (awaits_operand) co_await receive(wire_, origin, enclosure_tag);
    if (action.fetches) {
      co_await send(wire_, origin, reply_tag);
    } else {
      strays_.emplace(origin, *stray);
    }
    co_return;
  }

  const Layout layout = layout_of(stretches);
  Access access{action, Buffer(base_, 1, 0, layout)};
  if (!action.is_atomic && action.fetches) {
    co_await send(wire_, origin, reply_tag, access.target);
  } else if (!action.is_atomic && awaits_operand) {
    co_await receive(wire_, origin, enclosure_tag, access.target);
  } else {
    const Scratch operand(pool(), awaits_operand ? command.operand_bytes : 0);
    const Scratch result(pool(), action.fetches ? access.target.size() : 0);
    if (awaits_operand) co_await receive(wire_, origin, enclosure_tag, operand.bytes());
    access.operand = command.has_enclosures()
                         ? operand.bytes()
                         : rest.subspan(command.stretch_bytes, command.operand_bytes);
    access.result = result.bytes();
    apply(access, guard_, wire_.members());
    if (action.fetches) co_await send(wire_, origin, reply_tag, access.result);
  }
}

Task Server::confirm(int origin) {
  Confirmation confirmation;
  if (const auto stray = strays_.extract(origin)) confirmation.stray = stray.mapped();
  co_await send(wire_, origin, reply_tag, Buffer(&confirmation, sizeof confirmation));
}

// Apart from `serve`, because the holder that it waits for may need that to unlock.
Task Server::grant_locks() {
  for (; !applicants_.empty(); applicants_.pop_front()) {
    co_await guard_.lock(wire_, applicants_.front().second, guard_.server_seat(), server_wake_tag);
    wire_.signal(applicants_.front().first, grant_tag);
  }
}

}  // namespace troupe::window
