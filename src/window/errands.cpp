#include "window/errands.h"

#include <cstring>

#include "base/error.h"
#include "window/regions.h"

namespace troupe::window {
namespace {

// An origin that outruns its targets waits, and so its memory stays bounded.
constexpr std::size_t most_errands = 1024;

// The coroutine's frame holds the layouts.
Task run_access(const Wire& wire, int target, Access access, Errands::Layouts /*kept*/) {
  const std::vector<Stretch> stretches = stretches_of(access.target);
  const Buffer description = std::as_bytes(std::span(stretches));
  const Command command{.action = access.action,
                        .stretch_bytes = description.size(),
                        .operand_bytes = access.operand.size()};
  const std::size_t inner_bytes =
      command.has_enclosures() ? 0 : description.size() + access.operand.size();
  const Scratch message(wire.pool(), sizeof command + inner_bytes);
  std::memcpy(message.bytes().data(), &command, sizeof command);
  if (!command.has_enclosures()) {
    description.read(0, message.bytes().subspan(sizeof command, description.size()));
    access.operand.read(0, message.bytes().last(access.operand.size()));
  }

  Flight flight(wire);
  if (access.action.fetches) flight.receive(target, reply_tag, access.result);
  flight.send(target, command_tag, message.bytes());
  if (command.has_enclosures()) {
    flight.send(target, enclosure_tag, description);
    if (!access.operand.empty()) flight.send(target, enclosure_tag, access.operand);
  }
  co_await flight;
  if (access.action.fetches && flight.received.sent_bytes == 0)
    refuse_stray(target, span_of(stretches));
}

Task run_command(const Wire& wire, int target, Command command) {
  Confirmation confirmation;
  Flight flight(wire);
  flight.receive(target, command.kind == Command::Kind::lock ? grant_tag : reply_tag,
                 Buffer(&confirmation, sizeof confirmation));
  flight.send(target, command_tag, Buffer(&command, sizeof command));
  co_await flight;
  if (confirmation.stray.extent() > 0) refuse_stray(target, confirmation.stray);
}

}  // namespace

Errands::Errand Errands::start(int target, const Access& access, Layouts layouts) {
  // A server keeps to the order of commands, so any reply vouches for the earlier ones.
  if (!access.action.fetches) {
    unconfirmed_.insert(target);
  } else if (!may_be_refused_) {
    unconfirmed_.erase(target);
  }
  Errand errand = add(target, run_access(wire_, target, access, std::move(layouts)));
  if (underway_.size() >= most_errands) wait_for(underway_.front().first);
  return errand;
}

void Errands::ask_for_lock(int target, LockKind kind) { ask(target, {Command::Kind::lock, kind}); }

void Errands::unlock(int target, LockKind kind) {
  unconfirmed_.erase(target);
  ask(target, {Command::Kind::unlock, kind});
}

void Errands::ask_for_confirmation(int target) {
  if (target == any) {
    for (const int each : std::exchange(unconfirmed_, {})) ask(each, {Command::Kind::confirm});
  } else if (unconfirmed_.erase(target) > 0) {
    ask(target, {Command::Kind::confirm});
  }
}

void Errands::finish(int target) {
  wait_for(target);
  if (failures_.empty()) return;
  if (target == any) std::rethrow_exception(std::exchange(failures_, {}).begin()->second);
  if (const auto found = failures_.extract(target)) std::rethrow_exception(found.mapped());
}

void Errands::ask(int target, const Command& command) {
  add(target, run_command(wire_, target, command));
}

Errands::Errand Errands::add(int target, Task task) {
  Errand errand = std::allocate_shared<Task>(Pool::Allocator<Task>(wire_.pool()), std::move(task));
  underway_.emplace_back(target, errand);
  clear_away();
  return errand;
}

// Other threads may add errands and clear them away meanwhile, so they are found by their numbers.
void Errands::wait_for(int target) {
  const std::uint64_t end = cleared_count_ + underway_.size();
  std::uint64_t next = 0;
  wire_.wait_until([&] {
    clear_away();
    for (next = std::max(next, cleared_count_); next < end; ++next) {
      auto& [its_target, errand] = underway_[next - cleared_count_];
      if (!errand || (target != any && its_target != target)) continue;
      if (!errand->is_done()) return false;
      note_end(its_target, *errand);
      errand = nullptr;
    }
    return true;
  });
}

void Errands::clear_away() {
  for (; !underway_.empty(); underway_.pop_front(), ++cleared_count_) {
    const auto& [target, errand] = underway_.front();
    if (errand && !errand->is_done()) return;
    if (errand) note_end(target, *errand);
  }
}

void Errands::note_end(int target, const Task& errand) {
  if (errand.failure()) failures_.try_emplace(target, errand.failure());
}

}  // namespace troupe::window
